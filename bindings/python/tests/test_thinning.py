"""Convolutions whose results are read only at a stride, and so are computed only there."""

import random

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

CHANNELS = 5


def residual_network(dice, rank):
    def conv(x, size, stride=None, pad=None):
        geometry = {"kernel": (size,) * rank, "pad": (size // 2 if pad is None else pad,) * rank}
        return mx.sym.Convolution(x, num_filter=CHANNELS, stride=stride or (1,) * rank, **geometry)

    x, outputs = mx.sym.var("x"), []
    for _ in range(5):
        stride = tuple(dice.choice([1, 2, 2, 3]) for _ in range(rank)) if dice.random() < 0.5 else None
        shortcut = conv(x, dice.choice([1, 1, 1, 3]), stride) if stride else x
        body = conv(mx.sym.relu(conv(conv(x, 1, stride), 3)), 1)
        if dice.random() < 0.2:
            outputs.append(dice.choice([x, conv(x, 1, (4,) * rank), conv(x, 1, stride, pad=1)]))
        x = mx.sym.relu(body + shortcut)
    return mx.sym.Group([*outputs, x])


@pytest.mark.parametrize("seed", range(40))
def test_residual_networks_agree_with_one_operator_at_a_time(seed):
    dice, rng = random.Random(seed), np.random.default_rng(seed)
    rank = dice.choice([1, 2, 2, 3])
    network = residual_network(dice, rank)
    shapes = network.infer_shape(x=(2, CHANNELS, *rng.integers(5, 14, rank).tolist()))[0]
    arguments = [nd.array(rng.uniform(-0.4, 0.4, shape)) for shape in shapes]
    fused, single = (network.bind(mx.cpu(), arguments) for _ in range(2))
    single.set_monitor_callback(lambda *_: None)
    for found, expected in zip(fused.forward(), single.forward()):
        np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-4)
