"""Every operator answers hostile calls with a result or an error: never a crash, a hang or a panic.

`SWEEP_ROUNDS` says how many times each way of spoiling a call is tried.
"""

import ctypes
import os
import signal
from functools import partial

import mxnet as mx
import numpy as np
import pytest

import records  # noqa: F401 (declares the calls to spoil)
from harness import registry
from harness.hostile import to_ndarray, trials
from harness.running import SEED, as_list
from harness.sampling import mostly_slow
from harness.surviving import faults_of_independent, refusal_allowed
from libraries import OURS, Process

ROUNDS = int(os.environ.get("SWEEP_ROUNDS", "1"))
OPERATORS = sorted({registry.describe(name)[0] for name in registry.names()})


def invoke(operator, inputs, trial, out=None):
    mx.random.seed(SEED)
    return as_list(registry.invoke_by_position(operator, inputs, trial.params, out))


def forward_and_backward(operator, trial):
    inputs = trial.ndarrays()
    with refusal_allowed():
        for output in invoke(operator, inputs, trial):
            output.wait_to_read()
        if inputs:
            mx.autograd.mark_variables(inputs, [to_ndarray(values) for values in trial.arrays])
        with mx.autograd.record():
            outputs = invoke(operator, inputs, trial)
        mx.autograd.backward(outputs)


def infer_as_symbol(operator, trial):
    """With the first input's shape alone, inference must work the others out from the parameters."""
    variables = [mx.sym.var(f"in{at}") for at in range(len(trial.arrays))]
    symbol = registry.compose_by_position(operator, variables, trial.params, "op")
    # The frontend takes seconds to list the shapes of a huge number of arguments.
    if len(symbol.get_internals()) < 1000:
        symbol.infer_shape_partial(**({"in0": trial.arrays[0].shape} if variables else {}))


def overlap_input(operator, trial):
    position, shift = trial.overlap
    inputs = [to_ndarray(values) for values in trial.arrays]
    apart = invoke(operator, inputs, trial)
    wanted, values = apart[0].asnumpy(), trial.arrays[position]
    updates_inputs = any(x.asnumpy().tobytes() != y.tobytes() for x, y in zip(inputs, trial.arrays))
    if wanted.dtype != values.dtype or not (wanted.size and values.size):
        return
    memory = to_ndarray(np.resize(values, shift + max(wanted.size, values.size)))
    inputs = [to_ndarray(values) for values in trial.arrays]
    inputs[position] = memory[: values.size].reshape(values.shape)
    out = memory[shift : shift + wanted.size].reshape(wanted.shape)
    separate = out.copy()
    invoke(operator, inputs, trial, [out, *apart[1:]])
    if not updates_inputs:
        invoke(operator, [to_ndarray(values) for values in trial.arrays], trial, [separate, *apart[1:]])
        np.testing.assert_array_equal(out.asnumpy(), separate.asnumpy())


def attempt(operator, make_trial):
    trial = make_trial()
    steps = [overlap_input] if trial.overlap else [forward_and_backward, infer_as_symbol]
    with mx.np_shape(trial.numpy_shapes):
        for step in steps:
            with refusal_allowed():
                step(operator, trial)
            with refusal_allowed():
                mx.nd.waitall()


def sweep(operator, rounds):
    makers = trials(operator, rounds)
    faults = faults_of_independent([partial(attempt, operator, maker) for maker in makers])
    return [f"{fault}\n    when {makers[index]()}" for index, fault in faults]


@pytest.fixture(scope="module")
def confined():
    """A process that refuses a result too large to fill quickly, and does not wait long for peers."""
    with Process(
        OURS, MXNET_CPU_MEMORY_LIMIT_MB="24", MXNET_WAIT_TIMEOUT="0.02", OMP_NUM_THREADS="1"
    ) as process:
        yield process


@pytest.mark.parametrize("operator", mostly_slow(OPERATORS, quick_one_in=3))
def test_hostile_calls(operator, confined):
    faults = confined(sweep, operator, ROUNDS)
    assert not faults, "\n".join(faults)


def test_the_sweep_notices_crashes_hangs_and_panics():
    def panic():
        with refusal_allowed():
            raise mx.error.InternalError("on purpose")

    attempts = [int, partial(ctypes.string_at, 8), panic, partial(signal.raise_signal, signal.SIGPROF), int]
    faults = dict(faults_of_independent(attempts))
    assert faults.keys() == {1, 2, 3}
    assert ("crash" in faults[1], "on purpose" in faults[2], faults[3]) == (True, True, "a hang")
