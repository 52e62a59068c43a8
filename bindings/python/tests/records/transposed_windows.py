"""Windows that spread or rearrange an image, and the first versions of convolution and pooling."""

import mxnet as mx
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness import call, distinct, floats, ints, record

NO_FLOAT16 = "the original has no float16 products on the CPU"
ONEDNN_ONLY = "the original needs oneDNN for three spatial axes"


def deconvolution(*shape, kernel, filters, dtype="float32", bias=False, **params):
    weight = floats(shape[1], filters // params.get("num_group", 1), *kernel, dtype=dtype)
    inputs = [floats(*shape, dtype=dtype), weight, floats(filters, dtype=dtype)][: 3 if bias else 2]
    return call(*inputs, kernel=kernel, num_filter=filters, no_bias=not bias, **params)


def channels_last(data, weight, layout, **params):
    data, weight = (x.transpose((0, 3, 1, 2)) for x in (data, weight))
    return mx.nd.Deconvolution(data, weight, **params).transpose((0, 2, 3, 1))


record(
    "Deconvolution",
    deconvolution(2, 3, 5, 4, kernel=(3, 2), filters=4),
    deconvolution(2, 19, 6, 7, kernel=(4, 4), filters=21, stride=(2, 2), pad=(1, 1), bias=True),
    deconvolution(2, 32, 9, 9, kernel=(3, 3), filters=32, pad=(1, 1)),
    deconvolution(1, 4, 3, 4, kernel=(3, 3), filters=6, stride=(2, 3), adj=(1, 2), num_group=2),
    deconvolution(1, 3, 4, 4, kernel=(2, 3), filters=3, dilate=(2, 2), pad=(1, 0), num_group=3),
    deconvolution(1, 2, 3, 3, kernel=(1, 1), filters=2, stride=(3, 3)),
    deconvolution(1, 2, 4, 4, kernel=(3, 3), filters=2, stride=(2, 2), target_shape=(8, 7), pad=(9, 9)),
    deconvolution(2, 3, 6, kernel=(3,), filters=2, stride=(2,), pad=(1,), dtype="float64", bias=True),
    deconvolution(1, 2, 3, 2, 3, kernel=(2, 3, 2), filters=3, stride=(2, 1, 2)).with_onednn(ONEDNN_ONLY),
    deconvolution(1, 2, 3, 3, kernel=(2, 2), filters=2, dtype="float16").widened(NO_FLOAT16),
    call(floats(1, 4, 5, 2), floats(2, 3, 3, 6), kernel=(3, 3), num_filter=6, layout="NHWC").like(
        "the original has this layout on the GPU alone", channels_last
    ),
    deconvolution(1, 2, 3, kernel=(2,), filters=2, adj=(1,)).fails("less than the stride"),
    deconvolution(1, 2, 3, kernel=(2,), filters=2, pad=(2,)).fails("leaves nothing"),
    deconvolution(1, 2, 3, kernel=(2,), filters=2, target_shape=(5,)).fails("cover only 4"),
    call(floats(1, 2, 3), floats(3, 2, 2), kernel=(2,), num_filter=2).fails("input 'weight' has shape"),
)

record(
    "UpSampling",
    call(floats(2, 3, 4, 5), scale=2, sample_type="nearest"),
    call(floats(1, 2, 2, 3, dtype="float16"), scale=3, sample_type="nearest"),
    call(floats(2, 3, 2, 3), floats(2, 1, 4, 6), scale=2, sample_type="nearest"),
    call(floats(2, 3, 2, 3), floats(2, 3, 4, 6), scale=4, sample_type="nearest", multi_input_mode="sum"),
    call(floats(2, 3, 4, 5), floats(3, 1, 4, 4), scale=2, sample_type="bilinear", num_filter=3),
    call(floats(1, 2, 3, 3), floats(2, 1, 5, 5), scale=3, sample_type="bilinear", num_filter=2),
    call(floats(1, 1, 2, 2), floats(1, 1, 3, 3), scale=2, sample_type="nearest").fails("no whole factor"),
    call(floats(1, 2, 2), scale=2, sample_type="nearest").fails("4 axes"),
    call(floats(1, 1, 2, 2), scale=0, sample_type="nearest").fails("scale is 0"),
)

PLANAR = "the original works for two spatial axes alone"


def columns(x, kernel):
    windows = sliding_window_view(x, kernel, axis=tuple(range(2, x.ndim)))
    by_tap = windows.reshape(*x.shape[:2], -1, np.prod(kernel)).swapaxes(2, 3)
    return by_tap.reshape(len(x), -1, by_tap.shape[3])


def image(x, shape, kernel):
    places = columns(np.arange(np.prod(shape)).reshape(shape), kernel)
    return np.bincount(places.ravel(), x.ravel()).reshape(shape).astype(x.dtype)


record(
    "im2col",
    call(floats(2, 3, 5, 6), kernel=(3, 2)),
    call(floats(2, 3, 7, 6), kernel=(2, 3), stride=(2, 1), dilate=(3, 2), pad=(1, 2)),
    call(floats(2, 2, 7, dtype="float64"), kernel=(3,), stride=(2,), pad=(1,)).like_numpy(
        PLANAR, lambda x: columns(np.pad(x, [(0, 0), (0, 0), (1, 1)]), (3,))[..., ::2]
    ),
    call(floats(1, 2, 3, 4, 3), kernel=(2, 3, 2)).like_numpy(PLANAR, lambda x: columns(x, (2, 3, 2))),
    call(floats(1, 2, 4, 3, dtype="float16"), kernel=(2, 2), pad=(0, 1)).widened(
        "the original sums the gradient in float16"
    ),
    call(ints(1, 1, 2, 2), kernel=(3, 3)).fails("the kernel covers 3"),
    call(floats(1, 2, 3), kernel=(2, 2)).fails("4 axes"),
)

record(
    "col2im",
    call(floats(2, 18, 15), output_size=(5, 6), kernel=(3, 2)),
    call(floats(1, 12, 18), output_size=(7, 6), kernel=(2, 3), stride=(2, 1), dilate=(3, 2), pad=(1, 2)),
    call(floats(2, 6, 5, dtype="float64"), output_size=(7,), kernel=(3,)).like_numpy(
        PLANAR, lambda x: image(x, (2, 2, 7), (3,))
    ),
    call(floats(1, 8, 8), output_size=(3, 3, 3), kernel=(2, 2, 2)).like_numpy(
        PLANAR, lambda x: image(x, (1, 1, 3, 3, 3), (2, 2, 2))
    ),
    call(floats(1, 4, 5), output_size=(3, 3), kernel=(2, 2)).fails("input 'data' has shape"),
    call(floats(1, 5, 4), output_size=(3, 3), kernel=(2, 2)).fails("multiple of 4"),
)

record(
    "Convolution_v1",
    call(floats(2, 3, 6, 5), floats(4, 3, 3, 2), floats(4), kernel=(3, 2), num_filter=4, pad=(1, 0)),
    call(
        floats(2, 4, 7, 7),
        floats(6, 2, 3, 3),
        kernel=(3, 3),
        num_filter=6,
        num_group=2,
        stride=(2, 2),
        no_bias=True,
    ),
    call(floats(2, 3, 6, 5), floats(4, 2, 3, 2), floats(4), kernel=(3, 2), num_filter=4).fails("'weight'"),
)

record(
    "Pooling_v1",
    *[
        call(distinct(2, 3, 6, 7), pool_type=kind, **params)
        for kind in ["max", "avg", "sum"]
        for params in [
            {"kernel": (2, 3)},
            {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1)},
            {"kernel": (3, 2), "stride": (2, 2), "pooling_convention": "full"},
            {"global_pool": True},
        ]
    ],
    call(floats(1, 1, 2, 2), kernel=(3, 3)).fails("the kernel covers 3"),
)
