"""Ways to run a call on whichever library this process has loaded.

What a run leaves behind is a dictionary of NumPy arrays: "output 0", "input 0", "gradient 0" and so on.
"""

import mxnet as mx
import numpy as np

from .registry import compose_by_position, describe, eager_function, invoke_by_position, symbol_function

SEED = 7
#: What an array holds before it is overwritten, or added to.
STALE = 3


def ndarray(values):
    return mx.nd.array(values, dtype=values.dtype)


def as_list(result):
    return list(result) if isinstance(result, (list, tuple)) else [result]


def labelled(label, arrays):
    return {f"{label} {position}": array for position, array in enumerate(arrays)}


def only(label, observed):
    return {key: array for key, array in observed.items() if key.startswith(label)}


def heads_for(outputs):
    """Random head gradients, which every float dtype holds exactly."""
    rng = np.random.default_rng(SEED)
    return [np.asarray(rng.integers(-128, 129, output.shape) / 64).astype(output.dtype) for output in outputs]


def eagerly(call, inputs, out=None):
    if out is None and call.out is not None:
        out = ndarray(call.out.draw(len(inputs)))
    if call.skips_wrapper:
        return invoke_by_position(call.operator, inputs, call.params, out)
    return eager_function(call.operator)(*inputs, out=out, **call.params)


def as_equivalent(call, inputs):
    return call.equivalent(*inputs, **call.params)


def variables(call):
    return [mx.sym.var(f"in{position}") for position in range(len(call.inputs))]


def compose(call, inputs):
    if call.skips_wrapper:
        counter = describe(call.operator)[2]
        count = {counter: len(inputs)} if counter else {}
        return compose_by_position(call.operator, inputs, count | call.params, "op")
    return symbol_function(call.operator)(*inputs, name="op", **call.params)


def as_graph(call, inputs):
    symbol = compose(call, variables(call))
    if not inputs:
        # A CachedOp takes its context from its inputs.
        grouped = mx.sym.Group([symbol, mx.sym.var("anchor") + 1])
        return mx.nd.CachedOp(grouped)(mx.nd.zeros(1))[:-1]
    return mx.nd.CachedOp(symbol)(*(inputs[int(name.removeprefix("in"))] for name in symbol.list_inputs()))


def seed(call):
    if call.is_random:
        mx.random.seed(SEED)


def observe(call, arrays, *, training=False, grad_req=None, run=eagerly):
    """Runs the call, and with a `grad_req` its backward pass too."""
    with mx.np_shape(call.needs_numpy_shapes):
        inputs = [ndarray(array) for array in arrays]
        leaves = {position: inputs[position] for position in call.differentiable if grad_req}
        for leaf in leaves.values():
            leaf.attach_grad(grad_req)
            mx.nd.full(leaf.shape, STALE, dtype=leaf.dtype, out=leaf.grad)
        seed(call)
        with (mx.autograd.record if leaves else mx.autograd.pause)(train_mode=training):
            outputs = as_list(run(call, inputs))
        if leaves:
            mx.autograd.backward(outputs, [ndarray(head) for head in heads_for(outputs)], train_mode=training)
        # The original updates states in a race with their readers.
        mx.nd.waitall()
        gradients = {f"gradient {position}": leaf.grad for position, leaf in leaves.items()}
        left = labelled("output", outputs) | labelled("input", inputs) | gradients
        return {label: array.asnumpy() for label, array in left.items()}
