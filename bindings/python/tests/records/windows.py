"""Convolution and pooling."""

import mxnet as mx
import numpy as np

from harness import array, call, distinct, floats, ints, positive, record

NO_CHANNELS_LAST = "the original has no channels-last convolution on the CPU"


def convolution(batch, channels, *image, filters, kernel, groups=1, bias=True, dtype="float32", **params):
    shapes = [(batch, channels, *image), (filters, channels // groups, *kernel)]
    if params.get("layout", "").endswith("C"):
        shapes = [(shape[0], *shape[2:], shape[1]) for shape in shapes]
    inputs = [floats(*shape, dtype=dtype) for shape in shapes + [(filters,)] * bias]
    return call(*inputs, kernel=kernel, num_filter=filters, num_group=groups, no_bias=not bias, **params)


def with_channels_first(data, weight, bias, layout, **params):
    last = len(layout) - 1
    result = mx.nd.Convolution(mx.nd.moveaxis(data, last, 1), mx.nd.moveaxis(weight, last, 1), bias, **params)
    return mx.nd.moveaxis(result, 1, last)


record(
    "Convolution",
    convolution(2, 3, 11, filters=4, kernel=(3,)),
    convolution(2, 4, 40, filters=6, kernel=(4,), stride=(3,), pad=(2,), dilate=(2,), groups=2),
    convolution(1, 5, 19, filters=5, kernel=(3,), pad=(1,), groups=5, layout="NCW"),
    # The layers of LeNet, ResNet and MobileNet, with channels that do not fill a vector.
    convolution(2, 1, 12, 12, filters=20, kernel=(5, 5)),
    convolution(1, 3, 23, 21, filters=17, kernel=(7, 7), stride=(2, 2), pad=(3, 3), bias=False),
    convolution(2, 19, 9, 10, filters=35, kernel=(3, 3), pad=(1, 1)),
    convolution(2, 32, 14, 14, filters=32, kernel=(3, 3), pad=(1, 1), bias=False).within(
        "our Winograd transforms cost half a digit", 3e-5
    ),
    convolution(1, 64, 7, 7, filters=80, kernel=(3, 3), stride=(2, 2), pad=(1, 1)),
    convolution(3, 37, 5, 7, filters=70, kernel=(1, 1)),
    convolution(2, 18, 7, 8, filters=33, kernel=(1, 1), stride=(2, 2), bias=False),
    convolution(2, 19, 9, 20, filters=19, kernel=(3, 3), pad=(1, 1), groups=19),
    convolution(2, 32, 9, 10, filters=32, kernel=(3, 3), stride=(2, 2), pad=(1, 1), groups=32, bias=False),
    convolution(0, 3, 5, 5, filters=4, kernel=(3, 3)).like_numpy(
        "the original leaves the gradients of an empty batch unwritten",
        lambda *_: np.zeros((0, 4, 3, 3), "float32"),
    ),
    convolution(2, 16, 6, 9, filters=24, kernel=(3, 3), stride=(1, 2), pad=(1, 1)).with_onednn(
        "the original's users run oneDNN's kernel"
    ),
    # Groups, odd geometry, and images that are smaller than the kernel.
    convolution(2, 3, 8, 8, filters=6, kernel=(5, 5), pad=(2, 2), dilate=(2, 1), groups=3),
    convolution(2, 12, 6, 7, filters=9, kernel=(3, 2), groups=3),
    convolution(2, 3, 13, 11, filters=4, kernel=(2, 3), stride=(3, 1), pad=(0, 2), dilate=(2, 3)),
    convolution(1, 2, 9, 9, filters=3, kernel=(2, 2), stride=(4, 4)),
    convolution(1, 2, 4, 4, filters=3, kernel=(1, 1), pad=(2, 1)),
    convolution(2, 4, 6, 9, filters=5, kernel=(1, 7), pad=(0, 3)),
    convolution(4, 20, 1, 1, filters=20, kernel=(3, 3), pad=(1, 1)),
    convolution(2, 3, 4, 5, filters=1, kernel=(4, 5)),
    convolution(2, 3, 5, 6, 7, filters=4, kernel=(3, 3, 3), pad=(1, 1, 1)),
    convolution(1, 4, 7, 6, 8, filters=6, kernel=(2, 1, 3), stride=(2, 1, 3), dilate=(2, 1, 1), groups=2),
    convolution(1, 3, 4, 4, 5, filters=3, kernel=(3, 3, 3), pad=(1, 0, 1), groups=3),
    convolution(2, 4, 6, 5, filters=6, kernel=(3, 3), stride=(2, 1), pad=(1, 1), groups=2, dtype="float64"),
    convolution(2, 3, 6, 5, filters=4, kernel=(3, 3), dtype="float16").widened(
        "the original has no float16 convolution on the CPU"
    ),
    *[
        sample.like(NO_CHANNELS_LAST, with_channels_first)
        for sample in [
            convolution(2, 3, 9, filters=4, kernel=(3,), layout="NWC"),
            convolution(2, 6, 7, 5, filters=4, kernel=(3, 2), pad=(1, 0), groups=2, layout="NHWC"),
            convolution(1, 2, 4, 5, 6, filters=3, kernel=(2, 2, 3), stride=(1, 2, 1), layout="NDHWC"),
        ]
    ],
    convolution(1, 2, 4, 4, filters=2, kernel=(5, 5)).fails("the kernel covers 5 positions"),
    convolution(1, 2, 4, 4, filters=2, kernel=(3,)).fails("must have 3 axes"),
    convolution(1, 2, 4, 4, filters=2, kernel=(3, 3), stride=(0, 1)).fails("stride is [0, 1]"),
    convolution(1, 2, 4, 4, filters=2, kernel=(3, 3), pad=(1,)).fails("pad is [1]"),
    convolution(1, 4, 4, 4, filters=3, kernel=(3, 3), groups=2).fails("2 groups cannot share evenly"),
    convolution(1, 3, 4, 4, filters=2, kernel=(3, 3), groups=2).fails("the data has 3 channels"),
    convolution(1, 2, 4, 4, filters=2, kernel=(3, 3), layout="NCW").fails("the layout has 3 axes"),
    convolution(1, 2, 4, 4, filters=2, kernel=(3, 3), dtype="int32").fails("must be a float"),
    call(floats(1, 2, 4), floats(2, 3, 3), floats(2), kernel=3, num_filter=2).fails(
        "input 'weight' has shape"
    ),
)

GEOMETRIES = [
    ((2, 3, 11), {"kernel": (3,), "stride": (2,), "pad": (1,)}),
    ((2, 3, 12), {"kernel": (3,), "stride": (2,), "pooling_convention": "full"}),
    ((2, 3, 8, 38), {"kernel": (2, 2), "stride": (2, 2)}),
    ((1, 19, 9, 10), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
    ((2, 2, 7, 9), {"kernel": (2, 4), "pad": (0, 1)}),
    ((1, 2, 9, 9), {"kernel": (2, 2), "stride": (3, 4)}),
    ((2, 2, 8, 10), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}),
    ((1, 2, 5, 6, 7), {"kernel": (2, 3, 3), "stride": (2, 1, 2), "pad": (0, 1, 1)}),
    ((2, 19, 7, 7), {"global_pool": True}),
    ((2, 3, 9), {"global_pool": True, "kernel": (1,)}),
    ((1, 2, 3, 4, 5), {"global_pool": True}),
    ((2, 7, 6, 3), {"kernel": (3, 2), "stride": (2, 2), "layout": "NHWC"}),
    ((2, 7, 3), {"kernel": (3,), "layout": "NWC"}),
    ((2, 4, 5, 3), {"global_pool": True, "layout": "NHWC"}),
]
HALVING = {"kernel": (2, 2), "stride": (2, 2)}
PADDED = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}

record(
    "Pooling",
    *[
        call(distinct(*shape), pool_type=kind, **geometry)
        for kind in ["max", "avg", "sum"]
        for shape, geometry in GEOMETRIES
    ],
    *[call(positive(2, 2, 5, 6), pool_type="lp", p_value=power, **PADDED) for power in [1, 2, 3]],
    call(floats(2, 3, 9), pool_type="lp", p_value=2, global_pool=True),
    call(floats(2, 2, 7, 8), pool_type="avg", count_include_pad=False, **PADDED),
    call(floats(2, 2, 8, 8), pool_type="avg", count_include_pad=False, pooling_convention="full", **PADDED),
    call(distinct(2, 3, 10), kernel=(3,), stride=(3,), pad=(0, 0, 0), pooling_convention="same"),
    call(distinct(2, 3, 6, 7), kernel=(3, 3), stride=(1, 2, 3), pad=(1, 0, 2, 2)),
    call(floats(1, 1, 4, 4), kernel=(3, 3), pad=(1,)).fails("pad is [1], but kernel has 2 entries"),
    call(ints(2, 3, 6, 6, low=0, high=2, dtype="float32"), **PADDED),
    call(floats(1, 2, 5, 5, low=-9, high=-1), **PADDED),
    call(floats(2, 3, 4, 6, dtype="float64"), **HALVING),
    call(floats(2, 3, 4, 6, dtype="float64"), pool_type="avg", **PADDED),
    call(distinct(2, 3, 4, 6, dtype="float16"), **HALVING),
    call(floats(2, 3, 4, 6, dtype="float16"), pool_type="avg", **PADDED),
    call(ints(2, 3, 4, 6), **HALVING).widened("the original pools floats alone"),
    call(floats(0, 3, 4, 6), **HALVING),
    call(floats(1, 2, 4), kernel=1, stride=2, pooling_convention="full").like_numpy(
        "the original gives the lowest float for a window outside the image",
        lambda x: np.pad(x[..., ::2], [(0, 0), (0, 0), (0, 1)]),
    ),
    call(floats(1, 2, 4, 4), kernel=(1, 1), stride=(2, 2), pooling_convention="full", pool_type="avg"),
    call(array([[[1, np.nan, -np.inf, -np.inf]]]), kernel=2, stride=2).like_numpy(
        "the original hides NaN and -inf",
        lambda x: x.reshape(1, 1, 2, 2).max(axis=-1),
        gradients=lambda head, _: [head.repeat(2, axis=-1) * [0, 1, 1, 0]],
    ),
    *[call(array([[[0, 0, 3, 4]]]), kernel=2, stride=2, pool_type="lp", p_value=power) for power in [2, 3]],
    call(floats(1, 1, 2, 2), kernel=(3, 3)).fails("the kernel covers 3 positions"),
    call(floats(1, 1, 4, 4)).fails("kernel is []"),
    call(floats(4, 4), global_pool=True).fails("3, 4 or 5 axes"),
    call(floats(1, 1, 4, 4), pool_type="lp", **HALVING).fails("positive p_value"),
    call(floats(1, 1, 4), kernel=3, pad=1, pooling_convention="same").fails("takes no pad"),
    call(ints(1, 1, 4, 4), pool_type="avg", **HALVING).fails("must be a float"),
)
