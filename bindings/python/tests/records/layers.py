"""Layers without windows: dense, activation, softmax, normalisation and dropout."""

import math

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, positive, record


def dense(*shape, hidden, dtype="float32", flatten=True, bias=True):
    features = math.prod(shape[1:]) if flatten else shape[-1]
    inputs = [floats(*shape, dtype=dtype), floats(hidden, features, dtype=dtype), floats(hidden, dtype=dtype)]
    return call(*inputs[: 3 if bias else 2], num_hidden=hidden, flatten=flatten, no_bias=not bias)


record(
    "FullyConnected",
    call(floats(4, 5), floats(3, 5), floats(3), num_hidden=3),
    dense(33, 130, hidden=70),
    dense(1, 300, hidden=50),
    dense(6, 6, hidden=6, bias=False),
    dense(5, 9, hidden=1),
    dense(0, 9, hidden=2),
    call(floats(4), floats(3, 1), floats(3), num_hidden=3),
    call(floats(4, 5), floats(3, 5), floats(3, 1), num_hidden=3).gradients_by_differences(
        "the original has none for a column of biases"
    ),
    dense(2, 3, 4, 5, hidden=7),
    dense(2, 3, 4, hidden=7, flatten=False),
    dense(4, 5, hidden=3, dtype="float64"),
    dense(4, 9, hidden=3, dtype="float16").widened("the original has no float16 products on the CPU"),
    call(floats(4, 5), floats(3, 6), floats(3), num_hidden=3).fails("input 'weight' has shape"),
    call(floats(4, 5), floats(3, 5), floats(4), num_hidden=3).fails("input 'bias' has shape"),
    call(floats(4, 5), floats(3, 5), num_hidden=3).fails("inputs"),
    call(floats(4, 5), floats(3, 5), floats(3), num_hidden=0).fails("num_hidden must be positive"),
    dense(4, 5, hidden=3, dtype="int32").fails("must be a float"),
)

record(
    "Embedding",
    call(ints(4, 6, low=0, high=9, dtype="float32"), floats(9, 37), input_dim=9, output_dim=37),
    call(ints(7, low=0, high=3), floats(3, 2, dtype="float64"), input_dim=3, output_dim=2, dtype="float64"),
    call(array([2, 0]), floats(3, 2, dtype="float16"), input_dim=3, output_dim=2, dtype="float16"),
    call(array([-2, 1, 7]), floats(3, 2), input_dim=3, output_dim=2),
    call(array([0]), floats(3, 2), input_dim=4, output_dim=2).fails("input 'weight' has shape"),
    differentiable=[1],
)

record(
    "Activation",
    *[
        sample
        for kind in ["relu", "sigmoid", "softrelu", "softsign", "tanh"]
        for sample in [
            call(floats(2, 3, 37), act_type=kind),
            call(floats(9, dtype="float64"), act_type=kind),
            call(floats(9, dtype="float16"), act_type=kind),
            call(array([-200, -1, 0, 1, 200]), act_type=kind),
        ]
    ],
    call(array([np.nan, -np.inf, np.inf]), act_type="relu"),
    call(floats(3), act_type="gelu").fails("act_type"),
    call(floats(3)).fails("act_type"),
)


def softmax(operator, *more):
    record(
        operator,
        call(floats(5, 37)),
        call(floats(2, 1000, low=-3, high=3)),
        call(floats(3, 5, 19), axis=1),
        call(floats(7), axis=0, temperature=2.5),
        call(floats(4, 1)),
        call(floats(3, 4, dtype="float64"), axis=-2),
        call(floats(3, 9, dtype="float16")),
        call(floats(3, 9), dtype="float64").within("the original computes in the input's dtype", 1e-6),
        call(array([[1000, 1001, 999], [-1000, -1001, -999]])),
        call(floats(0, 3)),
        call(array([[0, -np.inf, 1], [np.nan, 0, 1]])),
        call(floats(2, 3), axis=2).fails("axis"),
        call(ints(2, 3)).fails("must be a float"),
        *more,
        differentiable=[0],
    )


softmax("softmin")
softmax("log_softmax")
softmax(
    "softmax",
    call(floats(4, 5), array([5, 1, 3, 0], "int32"), use_length=True),
    call(floats(2, 5, 3), ints(2, 3, low=1, high=6), axis=1, use_length=True),
    call(floats(4, 5), ints(3), use_length=True).fails("input 'length' has shape"),
)


def batch_norm(*shape, dtype="float32", **params):
    channels, wide = shape[params.get("axis", 1)], "float64" if dtype == "float64" else "float32"
    scale, shift = positive(channels, dtype=wide), floats(channels, dtype=wide)
    return call(floats(*shape, dtype=dtype), scale, shift, shift, scale, **params)


def with_gamma_copied(data, gamma, *others):
    return mx.nd.BatchNorm(data, gamma * 1, *others)


record(
    "BatchNorm",
    batch_norm(4, 3, 5, 7).like("the original overwrites a fixed gamma with ones", with_gamma_copied),
    batch_norm(4, 19, 5, 7, fix_gamma=False, eps=1e-5),
    batch_norm(1, 3, fix_gamma=False),
    batch_norm(8, 3, 40, 40, fix_gamma=False),
    batch_norm(9, 37, fix_gamma=False, momentum=0.5),
    batch_norm(3, 4, 6, fix_gamma=False, axis=-1),
    batch_norm(3, 4, 6, fix_gamma=False, axis=0),
    batch_norm(2, 3, 2, 3, 4, fix_gamma=False),
    batch_norm(4, 3, 5, fix_gamma=False, use_global_stats=True),
    batch_norm(4, 3, 5, fix_gamma=False, output_mean_var=True),
    batch_norm(4, 3, 5, fix_gamma=False, dtype="float64", eps=2**-10, momentum=0.75),
    batch_norm(4, 3, 5, fix_gamma=False, dtype="float16").widened(
        "the original rounds terms of its sums to float16"
    ),
    call(floats(4, 3), *[positive(2)] * 4).fails("input 'gamma' has shape"),
    call(floats(4, 3), *[positive(3)] * 4, axis=2).fails("axis"),
    call(ints(4, 3), *[positive(3)] * 4).fails("must be a float"),
    differentiable=[0, 1, 2],
    modal=True,
)

record(
    "Dropout",
    call(floats(3, 37)),
    call(floats(70001), p=0.2),
    call(floats(4, 5, 6), p=0.3, axes=(1,)),
    call(floats(99), p=0.4, mode="always"),
    call(floats(9), p=0),
    call(floats(9), p=1, mode="always"),
    call(floats(99, dtype="float64")),
    call(floats(99, dtype="float16")),
    call(floats(3), p=1.5).fails("between 0 and 1"),
    call(floats(3), axes=(1,)).fails("axis"),
    random=True,
    modal=True,
)
