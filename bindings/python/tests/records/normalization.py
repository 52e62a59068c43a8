"""Normalisations of one sample at a time, and the relatives of ReLU and softmax."""

import math

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, positive, record
from harness.registry import invoke_by_position

FLOAT32_ONLY = "the original has float32 alone"
ROUNDS_SUMS = "the original rounds terms of its sums to float16"


def with_random_slopes(x, lower_bound, upper_bound, **_):
    slopes = x * 0 + (lower_bound + upper_bound) / 2
    if mx.autograd.is_training():
        slopes = x * 0 + mx.nd.random.uniform(lower_bound, upper_bound, x.shape)
    return mx.nd.where(x > 0, x, x * slopes), slopes


def selu_gradient(head, x):
    return head * 1.0507009873554805 * np.where(x > 0, 1, 1.6732632423543772 * np.exp(np.minimum(x, 0)))


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


record(
    "LeakyReLU",
    *[
        sample
        for kind in ["leaky", "elu", "gelu"]
        for sample in [
            call(floats(2, 3, 37), act_type=kind, slope=0.125),
            call(floats(9, dtype="float16"), act_type=kind),
            call(array([-200, -1, 1, 200]), act_type=kind),
        ]
    ],
    *[
        call(x, act_type="selu").gradients_like_numpy("the original's is not the derivative", selu_gradient)
        for x in [floats(3, 37), floats(9, dtype="float16"), array([-200, -1, 1, 200])]
    ],
    call(array([-1, 0, 1])),
    call(floats(9, dtype="float64"), act_type="elu"),
    call(floats(9, dtype="float64"), act_type="gelu").like_numpy("the original's erf is in float32", gelu),
    call(floats(2, 3, 4, 5), floats(3), act_type="prelu"),
    call(floats(2, 3, 4), floats(2, 3), act_type="prelu"),
    call(floats(2, 3), floats(1), act_type="prelu"),
    call(floats(3, 37), act_type="rrelu", lower_bound=0.25, upper_bound=0.5).like(
        "the original fails in training, and otherwise leaves the mask unset", with_random_slopes
    ),
    call(floats(2, 3), floats(4), act_type="prelu").fails("input 'gamma' has shape"),
    call(ints(3)).fails("must be a float"),
    random=True,
    modal=True,
)


def affine(*shape, length, dtype="float32", **params):
    return call(
        floats(*shape, dtype=dtype), positive(length, dtype=dtype), floats(length, dtype=dtype), **params
    )


record(
    "LayerNorm",
    affine(5, 37, length=37),
    affine(2, 3, 768, length=768, eps=1e-3),
    affine(3, 5, 4, length=5, axis=1),
    affine(7, length=7, axis=0),
    affine(3, 6, length=6, output_mean_var=True),
    affine(3, 6, length=6, dtype="float64", eps=2**-10),
    affine(3, 9, length=9, dtype="float16").widened(ROUNDS_SUMS),
    affine(3, 6, length=5).fails("input 'gamma' has shape"),
    affine(3, 6, length=6, axis=2).fails("axis"),
)

record(
    "GroupNorm",
    affine(2, 6, 3, 5, length=3, num_groups=3),
    affine(2, 4, 5, length=1),
    affine(2, 4, 5, length=2, num_groups=2, output_mean_var=True),
    affine(2, 4, 3, length=4, num_groups=4, dtype="float64", eps=2**-10),
    affine(2, 4, 5, length=2, num_groups=2, dtype="float16").widened(ROUNDS_SUMS),
    affine(2, 4, 5, length=3, num_groups=3).fails("cannot share evenly"),
    affine(2, 4, 5, length=1, num_groups=0).fails("num_groups must be positive"),
    affine(2, 4, length=1).fails("at least 3 axes"),
)

record(
    "InstanceNorm",
    affine(2, 3, 4, 5, length=3),
    affine(3, 2, 37, length=2, eps=1e-5),
    affine(2, 3, 9, length=3, dtype="float16").widened(FLOAT32_ONLY),
    affine(2, 3, 4, length=2).fails("input 'gamma' has shape"),
)

record(
    "L2Normalization",
    *[call(floats(2, 3, 4, 5), mode=mode) for mode in ["instance", "channel", "spatial"]],
    call(floats(3, 37), eps=0.5),
    call(floats(3, 4, dtype="float64"), eps=0.25),
    call(floats(2, 600, low=10, high=20, dtype="float16")).widened("the original's sum overflows float16"),
    call(floats(3, 4), mode="channel").fails("at least 3 axes"),
)

record(
    "LRN",
    call(floats(2, 7, 3, 4), nsize=5),
    call(floats(2, 7, 3, 4), nsize=3, alpha=0.5, beta=0.6, knorm=1),
    call(floats(1, 2, 3, 3), nsize=9, alpha=9).like_numpy(
        "the original refuses a window wider than the channels",
        lambda x: x * (2 + (x * x).sum(1, keepdims=True)) ** -0.75,
    ),
    call(floats(1, 4, 2, 2, dtype="float16"), nsize=1, alpha=0.5).widened(FLOAT32_ONLY),
    call(floats(1, 4, 2, 2), nsize=2).fails("must be odd"),
)

record(
    "SoftmaxActivation",
    call(floats(4, 37)),
    call(floats(2, 3, 4)).gradients_by_differences("the original's gradient normalises along axis 1"),
    call(floats(2, 3, 4, 5), mode="channel"),
    call(floats(3, 9, dtype="float16")).widened(FLOAT32_ONLY),
    call(floats(3), mode="channel").fails("at least 2 axes"),
)


def batch_norm_v1(*shape, **params):
    scale, shift = positive(shape[1]), floats(shape[1])
    return call(floats(*shape), scale, shift, shift, scale, fix_gamma=False, **params).by_position()


def with_moving_statistics(*inputs, **params):
    output, *statistics = invoke_by_position("BatchNorm_v1", inputs, params, None)
    return [output, *(statistics if mx.autograd.is_training() else map(mx.nd.BlockGrad, inputs[3:]))]


record(
    "BatchNorm_v1",
    batch_norm_v1(4, 3, 5, 7),
    batch_norm_v1(9, 5, momentum=0.5, eps=1e-5),
    batch_norm_v1(4, 3, 2, 2, use_global_stats=True),
    batch_norm_v1(4, 3, 2, 2, output_mean_var=True).like(
        "outside training the original leaves the statistics unset", with_moving_statistics
    ),
    call(floats(4, 3), *[positive(2)] * 4).by_position().fails("input 'gamma' has shape"),
    differentiable=[0, 1, 2],
    modal=True,
)
