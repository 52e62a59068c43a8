"""Derivatives by central differences in float64, and our own second derivatives to compare with them."""

from functools import reduce

import mxnet as mx
import numpy as np

from .running import SEED, as_list, eagerly, heads_for, ndarray, observe, only, seed

STEP = 1e-6


def in_float64(call):
    return [array.astype("float64") if array.dtype.kind == "f" else array for array in call.arrays()]


def moved(arrays, directions, distance):
    return [x + distance * directions[i] if i in directions else x for i, x in enumerate(arrays)]


def gradients_by_differences(call, training):
    """What `observe` should give as gradients. It takes two calls for each element."""
    arrays = in_float64(call)

    def loss(directions, distance):
        observed = observe(call, moved(arrays, directions, distance), training=training)
        outputs = only("output", observed).values()
        return sum((output * head).sum() for output, head in zip(outputs, heads_for(outputs)))

    def gradient(position):
        shape = arrays[position].shape
        units = ({position: unit.reshape(shape)} for unit in np.eye(arrays[position].size))
        slopes = [(loss(unit, STEP) - loss(unit, -STEP)) / (2 * STEP) for unit in units]
        return np.reshape(slopes, shape).astype(call.inputs[position].dtype)

    return {f"gradient {position}": gradient(position) for position in call.differentiable}


def _recorded_gradients(call, arrays, training):
    inputs = [ndarray(np.asarray(array)) for array in arrays]
    leaves = [inputs[position] for position in call.differentiable]
    for leaf in leaves:
        leaf.attach_grad()
    seed(call)
    with mx.autograd.record(train_mode=training):
        outputs = as_list(eagerly(call, inputs))
        # Squares make the head gradients depend on the inputs, so that linear operators are tested too.
        terms = [
            (y * y * ndarray(head)).sum().astype("float64") for y, head in zip(outputs, heads_for(outputs))
        ]
        terms += [(leaf * leaf).sum() for leaf in leaves]
        loss = reduce(mx.nd.broadcast_add, terms)
        return leaves, mx.autograd.grad(loss, leaves, create_graph=True, train_mode=training)


def curvatures(call, training):
    """A Hessian times a random vector: by differentiating twice, and by differences of gradients."""
    arrays, rng = in_float64(call), np.random.default_rng(SEED)
    directions = {i: np.asarray(rng.uniform(-1, 1, arrays[i].shape)) for i in call.differentiable}
    with mx.np_shape(call.needs_numpy_shapes):
        leaves, gradients = _recorded_gradients(call, arrays, training)
        mx.autograd.backward(gradients, [ndarray(x) for x in directions.values()], train_mode=training)
        _, ahead = _recorded_gradients(call, moved(arrays, directions, STEP), training)
        _, behind = _recorded_gradients(call, moved(arrays, directions, -STEP), training)
        differences = [(a.asnumpy() - b.asnumpy()) / (2 * STEP) for a, b in zip(ahead, behind)]
        labels = [f"second derivative {position}" for position in call.differentiable]
        return dict(zip(labels, (leaf.grad.asnumpy() for leaf in leaves))), dict(zip(labels, differences))
