"""Whole graphs: fusion must change no result, and what is derived from weights must follow them."""

import random

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd
from mxnet.gluon import nn
from numpy.testing import assert_allclose

# Images are cubes, so that every step keeps the shape and any two values combine.
SIDE = 4
IMAGE = (2, SIDE, SIDE, SIDE)
INPUTS = {
    "x": IMAGE,
    "y": IMAGE,
    "filters": (SIDE, SIDE, 3, 3),
    "matrix": (SIDE, SIDE),
    "vector": (SIDE,),
}


def channel(p):
    return p["vector"].reshape((1, SIDE, 1, 1))


STEPS = [
    lambda f, a, b, p: a + b,
    lambda f, a, b, p: a * f.tanh(b),
    lambda f, a, b, p: f.relu(a),
    lambda f, a, b, p: f.clip(a, -0.5, 0.7),
    lambda f, a, b, p: a * 0.5 - 0.25,
    lambda f, a, b, p: f.broadcast_mul(a, channel(p)),
    lambda f, a, b, p: f.broadcast_sub(channel(p), a),
    lambda f, a, b, p: f.broadcast_sub(a, f.exp(channel(p))),
    lambda f, a, b, p: f.broadcast_sub(a, f.mean(b, axis=(0, 2), keepdims=True)),
    lambda f, a, b, p: f.Convolution(
        a, p["filters"], p["vector"], kernel=(3, 3), pad=(1, 1), num_filter=SIDE
    ),
    lambda f, a, b, p: f.Convolution(
        a, p["filters"] * 0.5, kernel=(3, 3), pad=(1, 1), num_filter=SIDE, no_bias=True
    ),
    lambda f, a, b, p: f.FullyConnected(a, p["matrix"], p["vector"], num_hidden=SIDE, flatten=False),
    lambda f, a, b, p: f.batch_dot(a, f.sigmoid(b), transpose_a=True),
    lambda f, a, b, p: f.Pooling(a, kernel=(3, 3), pad=(1, 1), pool_type="avg"),
    lambda f, a, b, p: f.BatchNorm(a, *[p["vector"]] * 2, p["mean"], p["var"], fix_gamma=False),
    lambda f, a, b, p: f.softmax(a, axis=1),
    lambda f, a, b, p: f.transpose(a, (0, 2, 3, 1)),
    lambda f, a, b, p: f.reshape(f.swapaxes(a, 0, 1), IMAGE),
    lambda f, a, b, p: f.reverse(a, axis=2),
    lambda f, a, b, p: f.concat(f.slice_axis(a, 1, 1, None), f.slice_axis(b, 1, 0, 1), dim=1),
    lambda f, a, b, p: f.take(a, f.abs(p["vector"]) * 4, axis=3),
    lambda f, a, b, p: f.where(f.sin(p["x"]) > 0, a, f.ones_like(b)),
    lambda f, a, b, p: f.stop_gradient(a) + b,
]


def random_outputs(f, inputs, seed):
    dice, values = random.Random(seed), [inputs["x"], inputs["y"]]
    for _ in range(12):
        latest_or_any = values[-1] if dice.random() < 0.7 else dice.choice(values)
        values.append(dice.choice(STEPS)(f, latest_or_any, dice.choice(values), inputs))
    return [values[-1], dice.choice(values), dice.choice(values)]


def run_random_graph(seed, hybrid):
    rng = np.random.RandomState(seed)
    inputs = {
        name: mx.nd.array(rng.uniform(-0.6, 0.6, shape), dtype="float64") for name, shape in INPUTS.items()
    }
    for array in inputs.values():
        array.attach_grad()
    inputs.update(mean=mx.nd.zeros(SIDE, dtype="float64"), var=mx.nd.ones(SIDE, dtype="float64"))
    if hybrid:
        graph = mx.sym.Group(random_outputs(mx.sym, {name: mx.sym.var(name) for name in inputs}, seed))
        names = graph.list_inputs()
        weights = [index for index, name in enumerate(names) if name not in ("x", "y")]
        cached = mx.nd.CachedOp(graph, [("param_indices", weights)])

    def forward():
        return cached(*(inputs[name] for name in names)) if hybrid else random_outputs(mx.nd, inputs, seed)

    results = [output.asnumpy() for output in forward()]
    with autograd.record():
        outputs = forward()
        loss = sum((output * mx.nd.array(rng.randn(*IMAGE), dtype="float64")).sum() for output in outputs)
    loss.backward()
    return results + [array.asnumpy() for array in [*outputs, *(inputs[name].grad for name in INPUTS)]]


@pytest.mark.parametrize("first_seed", range(0, 400, 50))
def test_random_graphs_agree_with_eager_calls(first_seed):
    for seed in range(first_seed, first_seed + 50):
        for fused, eager in zip(run_random_graph(seed, True), run_random_graph(seed, False)):
            assert_allclose(fused, eager, rtol=1e-7, atol=1e-8, err_msg=f"seed {seed}")


def test_fusion_keeps_integer_wrap_around():
    x = mx.sym.var("x")
    assert mx.nd.CachedOp((x + x) / 2)(mx.nd.array([200], dtype="uint8")).asscalar() == 72


@pytest.fixture
def nets():
    """A hybridized network, and an eager one with the same parameters."""
    eager, hybrid = nn.Sequential(), nn.HybridSequential()
    for net in (eager, hybrid):
        shared = [layer.params for layer in eager] or [None] * 3
        net.add(nn.Conv2D(8, 3, params=shared[0]), nn.BatchNorm(params=shared[1]))
        net.add(nn.Dense(5, flatten=False, params=shared[2]))
    eager.initialize(mx.init.Xavier())
    hybrid.hybridize()
    return hybrid, eager


def assert_agree(nets, height=9):
    x = mx.nd.random.uniform(shape=(2, 3, height, 9))
    hybrid, eager = (net(x).asnumpy() for net in nets)
    assert_allclose(hybrid, eager, rtol=1e-4, atol=1e-4 * np.abs(eager).max())


def train(net, _):
    with autograd.record():
        loss = net(mx.nd.random.uniform(shape=(2, 3, 9, 9))).square()
    loss.backward()
    mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01}).step(2)


def through_dlpack(_, array):
    mx.nd.from_dlpack(array.to_dlpack_for_write())[:] = 0.3


@pytest.mark.parametrize(
    "change",
    [
        train,
        through_dlpack,
        lambda _, array: array.__imul__(2),
        lambda _, array: array[1:2].__setitem__(slice(None), 3),
        lambda _, array: array.__setitem__(slice(None), np.full(array.shape, 0.2)),
    ],
)
def test_packed_and_folded_weights_follow_every_write(nets, change):
    assert_agree(nets)
    for parameter in nets[0].collect_params().values():
        change(nets[0], parameter.data())
        assert_agree(nets)


def test_weights_whose_address_was_handed_out_are_never_cached(nets):
    assert_agree(nets)
    twin = mx.nd.from_dlpack(nets[0][0].weight.data().to_dlpack_for_write())
    assert_agree(nets)
    twin *= -2
    assert_agree(nets)


def test_shapes_may_change_and_caches_may_be_emptied(nets):
    for height in (9, 40, 3, 9):
        assert_agree(nets, height)
        mx.cpu().empty_cache()
        assert_agree(nets, height)


def test_errors_name_the_node():
    x = mx.sym.var("x")
    cached = mx.nd.CachedOp(mx.sym.take(x, mx.sym.dot(x, x, name="square"), mode="raise", name="lookup"))
    with pytest.raises(
        mx.MXNetError, match=r"'square' \(dot\): cannot multiply shapes \(2, 3\) and \(2, 3\)"
    ):
        cached(mx.nd.ones((2, 3)))
    with pytest.raises(mx.MXNetError, match="has 1 inputs, but got 2"):
        cached(mx.nd.ones((2, 2)), mx.nd.ones((2, 2)))
    deferred = cached(mx.nd.ones((2, 2)))
    with pytest.raises((mx.MXNetError, IndexError), match=r"'lookup' \(take\).*out of bounds"):
        deferred.wait_to_read()
