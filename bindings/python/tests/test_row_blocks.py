"""Maps and reductions that run together on blocks of rows, at sizes where they do."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def drawn(*shape):
    return np.random.RandomState(0).uniform(-2, 2, shape).astype("float32")


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1001, 97), -1), ((3, 7, 53, 130), -1), ((67, 30, 41), 1), ((5, 40_000), 1), ((3000, 1500), 1)],
)
def test_softmax_and_its_gradient(shape, axis):
    values = drawn(*shape)
    x, expected = nd.array(values), softmax(values.astype("float64"), axis)
    x.attach_grad()
    with autograd.record():
        y = nd.softmax(x, axis=axis)
    y.backward(x)
    np.testing.assert_allclose(y.asnumpy(), expected, rtol=1e-5)
    gradient = expected * (values - (values * expected).sum(axis, keepdims=True))
    np.testing.assert_allclose(x.grad.asnumpy(), gradient, rtol=1e-4, atol=1e-7)


def test_a_result_may_overlap_its_input():
    values = drawn(1001, 97)
    x = nd.array(values)
    nd.softmax(x[:-1], out=x[1:])
    np.testing.assert_allclose(x[1:].asnumpy(), softmax(values[:-1]), rtol=1e-5)


def centred(x):
    return mx.sym.broadcast_sub(mx.sym.exp(x), mx.sym.mean(mx.sym.exp(x), axis=1, keepdims=True))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: centred(x) + centred(x).transpose(),
        lambda x: centred(mx.sym.reverse(centred(x), axis=0)),
        lambda x: mx.sym.broadcast_add(centred(x), mx.sym.sum(x, axis=1).reshape((1, -1))),
        lambda x: mx.sym.broadcast_mul(centred(x), mx.sym.slice_axis(centred(x * 2), axis=0, begin=0, end=1)),
        lambda x: mx.sym.Group(
            [mx.sym.concat(centred(x), mx.sym.exp(x), dim=1), mx.sym.max(centred(x), axis=1)]
        ),
        lambda x: mx.sym.concat(centred(x), centred(x * 2), dim=0),
        lambda x: centred(mx.sym.broadcast_add(x, mx.sym.arange(500).reshape((-1, 1)) / 500)),
        lambda x: centred(x.astype("float16")).astype("float64") + centred(x.astype("float64")),
    ],
)
def test_steps_that_mix_rows_agree_with_one_operator_at_a_time(build):
    fused, single = (build(mx.sym.var("x")).bind(mx.cpu(), [nd.array(drawn(500, 500) / 2)]) for _ in range(2))
    single.set_monitor_callback(lambda *_: None)
    for found, expected in zip(fused.forward(), single.forward()):
        tolerance = 1e-2 if found.dtype == np.float64 else 1e-4
        np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=tolerance, atol=tolerance)
