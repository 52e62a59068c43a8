"""What the loaded library can tell about a call from its symbol alone."""

import mxnet as mx
import numpy as np

from .running import compose, variables


def listings(call, count=None):
    """The symbol's names, when the library has to create all but the first `count` inputs."""
    symbol = compose(call, variables(call)[:count])
    return symbol.list_arguments(), symbol.list_outputs(), symbol.list_auxiliary_states()


def _graph(call, with_result):
    symbol = compose(call, variables(call))
    outputs = list(symbol)
    if with_result:
        # The only way to tell inference about an output is to tie it to a variable.
        outputs.append(mx.sym.elemwise_add(outputs[0], mx.sym.var("result")))
    return mx.sym.Group(outputs), len(symbol.list_outputs())


def _by_label(symbol, output_count, arguments, outputs, states):
    named = dict(zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states))
    inputs = {f"input {name[2:]}": fact for name, fact in named.items() if name != "result"}
    return inputs | {f"output {position}": fact for position, fact in enumerate(outputs[:output_count])}


def _by_variable(given):
    return {
        "result" if label == "output 0" else label.replace("input ", "in"): x for label, x in given.items()
    }


def infer_shapes(call, given):
    """The shape of each input and output, from those `given`. `None` is an unknown shape or length."""
    unknown = -1 if call.needs_numpy_shapes else 0

    def decoded(shape):
        if shape is None or (shape == () and not call.needs_numpy_shapes):
            return None
        return tuple(None if length == unknown else length for length in shape)

    encoded = {label: tuple(unknown if n is None else n for n in shape) for label, shape in given.items()}
    with mx.np_shape(call.needs_numpy_shapes):
        symbol, count = _graph(call, "output 0" in given)
        shapes = _by_label(symbol, count, *symbol.infer_shape_partial(**_by_variable(encoded)))
    return {label: decoded(shape) for label, shape in shapes.items()}


def infer_dtypes(call, given):
    """The dtype of each input and output, from those `given`. `None` is an unknown one."""
    symbol, count = _graph(call, "output 0" in given)
    dtypes = _by_label(symbol, count, *symbol.infer_type_partial(**_by_variable(given)))
    return {label: dtype and np.dtype(dtype) for label, dtype in dtypes.items()}
