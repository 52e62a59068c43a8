"""Hostile calls of an operator, made by spoiling its valid ones.

Everything comes from the library's own description of the operator and from its record, if it has one.
"""

import itertools
import math
import random
import re
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Optional

import mxnet as mx
import numpy as np

from . import registry
from .record import RECORDS
from .running import as_list
from .surviving import REFUSALS

WHOLE = [0, -1, 1, 2, -3, 7, 3000, 2**21, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63), 2**64 - 1]
REAL = [0, -1, 0.5, 1e-30, 1e10, 1e300, -1e300, "nan", "inf", "-inf"]
CONTENTS = [0, -1, 9, 2**31, -(2**31), 1e19, np.nan, np.inf, -np.inf]
DTYPES = ["float16", "float64", "uint8", "int8", "int32", "int64", "bool"]


def to_ndarray(values, storage=None):
    with mx.np_shape(True):
        array = mx.nd.empty(values.shape, dtype=values.dtype)
        if values.size:
            array._sync_copyfrom(values)
    return array.tostype(storage) if storage and values.size else array


@dataclass(frozen=True)
class Trial:
    """One call, and what was spoilt in it."""

    arrays: tuple
    params: dict
    changes: tuple = ()
    numpy_shapes: bool = False
    #: The input whose memory the first output shares, and by how many elements it is shifted.
    overlap: Optional[tuple] = None
    #: By position, the inputs that are not dense.
    storage: dict = field(default_factory=dict)

    def changed(self, change, **fields):
        return replace(self, changes=(*self.changes, change), **fields)

    def ndarrays(self):
        return [to_ndarray(values, self.storage.get(at)) for at, values in enumerate(self.arrays)]

    def __str__(self):
        arrays = ", ".join(f"{array.dtype}{list(array.shape)}" for array in self.arrays)
        return f"{' and '.join(self.changes) or 'unspoilt'}: ({arrays}) {self.params}"


def as_tuple(value):
    if isinstance(value, (tuple, list)) and value:
        return tuple(value)
    return (value,) if isinstance(value, (int, float)) else (1, 1)


def set_param(name, value, trial):
    return trial.changed(f"{name}={value}", params=trial.params | {name: value})


def change_tuple(name, change, trial):
    return set_param(name, change(as_tuple(trial.params.get(name))), trial)


def tuple_changes(numbers):
    yield from (lambda _: (), lambda old: old[1:], lambda old: old * 2, lambda old: old * 9)
    for number in numbers:
        yield lambda old, number=number: (number,) * len(old)
        yield lambda old, number=number: (*old[:-1], number)


def values_of(kind):
    """Single values for a parameter, by the text that describes its type."""
    if kind.startswith("{"):
        return re.findall(r"\w+", kind[: kind.index("}")])
    if kind.startswith("boolean"):
        return [True, False]
    if kind.startswith(("float", "double")):
        return [*REAL, 2**63 - 1]
    return ["", "x", *WHOLE] if kind.startswith("string") else WHOLE


def parameter_spoilers(name, kind):
    if kind.startswith(("Shape", "tuple")):
        numbers = REAL if "float" in kind or "double" in kind else WHOLE
        yield from (partial(change_tuple, name, change) for change in tuple_changes(numbers))
    else:
        yield from (partial(set_param, name, value) for value in values_of(kind))
    if "None" in kind:
        yield partial(set_param, name, None)


def with_lengths(array, lengths):
    """Changes the length of some axes, where the array has them."""
    shape = list(array.shape)
    for axis, length in lengths.items():
        if -array.ndim <= axis < array.ndim:
            shape[axis] = length
    if math.prod(shape) > 2**20:
        shape = [0, *shape]
    return np.resize(array, shape) if array.size and 0 not in shape else np.zeros(shape, array.dtype)


def filled(array, value, step):
    spoilt = array.astype("float64")
    spoilt.flat[::step] = value
    with np.errstate(all="ignore"):
        return spoilt.astype(array.dtype)


def array_changes():
    for lengths in [{0: 0}, {1: 0}, {2: 0}, {-1: 0}, {0: 1}, {1: 1}, {-1: 1}, {0: 11}, {-1: 11}]:
        yield f"has lengths {lengths}", partial(with_lengths, lengths=lengths)
    # Nothing to compute, but a loop over one axis would not end soon.
    for lengths in [{0: 0, -1: 2**31 - 1}, {-1: 0, 0: 2**31 - 1}]:
        yield f"has lengths {lengths}", partial(with_lengths, lengths=lengths)
    yield "has no axes", lambda array: np.ones((), array.dtype)
    yield "is flat", np.ravel
    yield "has one more axis", lambda array: array[np.newaxis]
    yield "has one axis fewer", lambda array: np.asarray(array[0]) if array.ndim and len(array) else array
    yield "has eight more axes", lambda array: array.reshape(array.shape + (1,) * 8)
    for dtype in DTYPES:
        yield f"is {dtype}", methodcaller("astype", dtype)
    for value in CONTENTS:
        yield f"is all {value}", partial(filled, value=value, step=1)
        yield f"has some {value}", partial(filled, value=value, step=3)


def change_inputs(which, what, change, trial):
    """`which` is a position, or None for all."""
    with np.errstate(all="ignore"):
        arrays = tuple(change(x) if which in (None, at) else x for at, x in enumerate(trial.arrays))
    return trial.changed(f"{'every input' if which is None else f'input {which}'} {what}", arrays=arrays)


def store_inputs(which, storage, trial):
    positions = range(len(trial.arrays)) if which is None else [which]
    return trial.changed(
        f"{list(positions)} are {storage}", storage=trial.storage | dict.fromkeys(positions, storage)
    )


def overlap_output(position, shift, trial):
    return trial.changed(f"the output is {shift} past input {position}", overlap=(position, shift))


def input_spoilers(count):
    yield lambda trial: trial.changed("the last input is missing", arrays=trial.arrays[:-1])
    yield lambda trial: trial.changed("there are no inputs", arrays=())
    yield lambda trial: trial.changed("the inputs come twice", arrays=trial.arrays * 2)
    yield lambda trial: trial.changed("the inputs are reversed", arrays=trial.arrays[::-1])
    yield lambda trial: trial.changed("the other shape mode", numpy_shapes=not trial.numpy_shapes)
    for which in [*range(count), *[None] * (count > 1)]:
        yield from (partial(change_inputs, which, what, change) for what, change in array_changes())
        yield from (partial(store_inputs, which, storage) for storage in ("row_sparse", "csr"))
    yield from (partial(overlap_output, position, shift) for position in range(count) for shift in (0, 1))


def guessed_calls(operator, arguments, counter):
    """For an operator without a record: the plausible calls that it accepts, or else all of them."""
    required = {
        name: (2, 2) if kind.startswith(("Shape", "tuple")) else values_of(kind)[0] if kind[0] == "{" else 1
        for name, kind in arguments
        if kind.endswith("required") and name != counter
    }
    graph, vertices, weights = np.arange(9).reshape(3, 3), np.arange(3), np.ones(3, "float32")
    matrix = graph.astype("float32")
    firsts = [(weights, None), (matrix, None), (matrix, "row_sparse"), (matrix, "csr"), (graph, "csr")]
    rests = [[vertices], [weights], [matrix], [weights, vertices]]
    guesses = [
        Trial((first, *(rest * 4)[:count]), required, storage={0: storage} if storage else {})
        for (first, storage), rest, count in itertools.product(firsts, rests, range(5))
    ]
    return [guess for guess in guesses if is_accepted(operator, guess)] or guesses


def is_accepted(operator, trial):
    try:
        for output in as_list(registry.invoke_by_position(operator, trial.ndarrays(), trial.params, None)):
            output.wait_to_read()
    except REFUSALS:
        return False
    return True


def starting_points(operator, arguments, counter):
    valid = [call for call in RECORDS.get(operator, []) if call.failure is None]
    # Large inputs only cost time.
    small = [call for call in valid if all(math.prod(x.shape) <= 2000 for x in call.inputs)] or valid[:1]
    recorded = [
        Trial(tuple(call.arrays()), call.params, numpy_shapes=call.needs_numpy_shapes) for call in small
    ]
    return recorded or guessed_calls(operator, arguments, counter)


def trials(operator, rounds):
    """Functions that make trials. A round applies each spoiler to a valid call.

    The rounds take turns: the spoiler alone, with sparse inputs, and with any other spoiler.
    """
    _, arguments, counter = registry.describe(operator)
    starts = starting_points(operator, arguments, counter)
    spoilers = list(input_spoilers(min(5, max(len(start.arrays) for start in starts))))
    for name, kind in arguments:
        if not kind.startswith(registry.TENSORS):
            spoilers += parameter_spoilers(name, kind)

    def spoil(trial, chosen):
        for spoiler in chosen:
            trial = spoiler(trial)
        return trial

    rng = random.Random(operator)
    sparse = [spoiler for spoiler in spoilers if getattr(spoiler, "func", None) is store_inputs]
    made = []
    for number in range(rounds):
        for spoiler in spoilers:
            companions = [[], sparse, spoilers][number % 3]
            others = [rng.choice(companions)] if companions else []
            made.append(partial(spoil, rng.choice(starts), [*others, spoiler]))
    return made
