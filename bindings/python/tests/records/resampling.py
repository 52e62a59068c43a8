"""Resizing, sampling, cropping and comparing images, and deformable convolutions."""

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, record

COORDINATES = "coordinates round differently, and the images are noise"
FLOAT_SCALE = "the original places its samples in float32"
HALF_SUMS = "the original computes in float16, or refuses it"


def sampling(*inputs, **params):
    return call(*inputs, **params).within(COORDINATES, 5e-5)


def half(*shapes, **params):
    return call(*(floats(*shape, dtype="float16") for shape in shapes), **params).widened(HALF_SUMS)


record(
    "_contrib_BilinearResize2D",
    sampling(floats(2, 3, 5, 4), height=9, width=11),
    sampling(floats(2, 3, 9, 8), height=4, width=13, align_corners=False),
    sampling(floats(1, 2, 3, 7), height=8, width=3, align_corners=False),
    call(floats(1, 2, 4, 5), height=4, width=5),
    call(floats(1, 2, 4, 5), align_corners=False),
    call(floats(1, 2, 1, 1), height=3, width=4),
    sampling(floats(1, 2, 10, 5), scale_height=0.7, scale_width=1.5),
    sampling(floats(1, 2, 5, 4), scale_height=2, scale_width=1.5, mode="odd_scale"),
    sampling(floats(2, 2, 3, 4), floats(2, 1, 7, 3), mode="like"),
    *(
        sampling(floats(1, 2, 5, 6), mode=mode)
        for mode in ["to_even_down", "to_even_up", "to_odd_down", "to_odd_up"]
    ),
    call(floats(1, 2, 4, 3), height=5, scale_width=2).like(
        "the original ignores a scale_width that comes alone",
        lambda data, **_: mx.nd.contrib.BilinearResize2D(data, height=5, width=6),
    ),
    call(floats(1, 2, 4, 5, dtype="float64"), height=7, width=6).within(FLOAT_SCALE, 1e-5),
    half((1, 2, 4, 5), height=7, width=9),
    call(floats(1, 2, 4, 5), height=0).fails("the new height is 0"),
    call(floats(1, 2, 4, 5), mode="odd_scale").fails("needs scale_height"),
    call(floats(2, 4, 5), height=2).fails("must have 4 axes"),
    call(ints(1, 2, 4, 5), height=2).fails("must be a float"),
)
record(
    "_contrib_AdaptiveAvgPooling2D",
    call(floats(2, 3, 5, 4)),
    call(floats(2, 3, 6, 8), output_size=(3, 2)),
    call(floats(2, 3, 10, 11), output_size=4),
    call(floats(1, 2, 3, 2), output_size=(5, 7)),
    call(floats(1, 2, 7, 5, dtype="float64"), output_size=(1, 5)),
    half((1, 2, 30, 31), output_size=2),
    call(floats(1, 2, 3, 2), output_size=(2, 0)).fails("output_size is 0"),
    call(floats(1, 2, 3, 2), output_size=(2, 2, 2)).fails("at most 2 entries"),
)

record(
    "BilinearSampler",
    sampling(floats(2, 3, 5, 6), floats(2, 2, 4, 7, low=-1.5, high=1.5)),
    call(floats(1, 2, 3, 4, dtype="float64"), floats(1, 2, 3, 3, low=-1, high=1, dtype="float64")),
    call(floats(1, 2, 3, 5), array([[[[-1, 0, 1, 1e6]], [[1, 0, -1, -1e6]]]])),
    half((1, 2, 4, 5), (1, 2, 3, 3)),
    call(floats(2, 3, 5, 6), floats(2, 3, 4, 7)).fails("input 'grid' has shape"),
    call(floats(1, 3, 0, 6), floats(1, 2, 4, 7)).fails("must have pixels"),
)
record(
    "GridGenerator",
    call(floats(2, 6), transform_type="affine", target_shape=(4, 5)),
    call(floats(2, 2, 4, 5), transform_type="warp"),
    half((1, 2, 3, 2), transform_type="warp"),
    call(array([[1, 0, 0, 0, 1, 0]]), transform_type="affine", target_shape=(1, 3)).like_numpy(
        "the original gives NaN for a grid of one row",
        lambda maps: (maps.reshape(2, 3) @ np.float32([[-1, 0, 1], [0, 0, 0], [1, 1, 1]])).reshape(
            1, 2, 1, 3
        ),
    ),
    half((2, 6), transform_type="affine", target_shape=(3, 4)),
    call(floats(2, 6), transform_type="affine").fails("target_shape is 0"),
    call(floats(2, 3, 4, 5), transform_type="warp").fails("input 'data' has shape"),
)
AFFINE = {"transform_type": "affine", "sampler_type": "bilinear"}
record(
    "SpatialTransformer",
    sampling(floats(2, 3, 5, 6), floats(2, 6, low=-1, high=1), target_shape=(4, 7), **AFFINE),
    call(floats(1, 2, 4, 4, dtype="float64"), floats(1, 6, dtype="float64"), target_shape=(5, 3), **AFFINE),
    half((1, 2, 4, 5), (1, 6), target_shape=(3, 4), **AFFINE),
    call(floats(2, 3, 5, 6), floats(1, 6), target_shape=(4, 7), **AFFINE).fails("input 'loc' has shape"),
)

record(
    "Crop",
    call(floats(2, 3, 6, 7), h_w=(3, 4), offset=(1, 3), num_args=1),
    call(floats(2, 3, 6, 7), h_w=(3, 4), center_crop=True, num_args=1),
    call(floats(2, 3, 6, 7), floats(2, 1, 4, 2), offset=(2, 0), num_args=2),
    call(floats(1, 1, 4, 4, dtype="float64"), h_w=(2, 2), num_args=1).like_numpy(
        "the original crops float32 alone", lambda data: data[..., :2, :2]
    ),
    call(floats(2, 3, 6, 7), h_w=(3, 4), offset=(4, 0), num_args=1).fails("at offset 4 does not fit"),
    call(floats(2, 3, 6, 7), num_args=1).fails("h_w is 0"),
)


def correlation(*shape, dtype="float32", **params):
    return call(floats(*shape, dtype=dtype), floats(*shape, dtype=dtype), **params)


record(
    "Correlation",
    correlation(2, 3, 6, 7),
    correlation(1, 4, 7, 8, max_displacement=3, stride1=2, stride2=2, pad_size=3),
    correlation(2, 2, 9, 8, kernel_size=3, max_displacement=2, stride1=2, pad_size=1),
    correlation(1, 2, 6, 6, kernel_size=3, pad_size=2, is_multiply=False),
    correlation(1, 2, 4, 5, max_displacement=0, dtype="float64").within(
        "the original scales in float32", 1e-6
    ),
    correlation(1, 8, 4, 5, dtype="float16").widened(HALF_SUMS),
    correlation(1, 2, 6, 6, kernel_size=2).fails("must be odd"),
    correlation(1, 2, 6, 6, stride2=0).fails("stride2 is 0"),
    correlation(1, 2, 6, 6, max_displacement=3).fails("cover 7 positions"),
    correlation(1, 2, 6, 6, max_displacement=999, pad_size=999).fails("at most 64"),
)


def deformable(batch, channels, *image, modulated, filters, kernel, dtype="float32", **params):
    geometry = zip(
        image, kernel, *(params.get(*x) for x in [("stride", (1, 1)), ("dilate", (1, 1)), ("pad", (0, 0))])
    )
    windows = [
        (n + 2 * pad - (taps - 1) * dilate - 1) // stride + 1 for n, taps, stride, dilate, pad in geometry
    ]
    taps = params.get("num_deformable_group", 1) * kernel[0] * kernel[1]
    shapes = [
        (batch, channels, *image),
        (batch, 2 * taps, *windows),
        *[(batch, taps, *windows)] * modulated,
        (filters, channels // params.get("num_group", 1), *kernel),
        *[(filters,)] * (not params.get("no_bias")),
    ]
    result = sampling(
        *(floats(*shape, dtype=dtype) for shape in shapes), kernel=kernel, num_filter=filters, **params
    )
    return result.gradients_by_differences("the original has no gradient on the CPU") if modulated else result


for name, modulated in [("DeformableConvolution", False), ("ModulatedDeformableConvolution", True)]:
    GROUPED = {"num_group": 2, "num_deformable_group": 2, "no_bias": True}
    record(
        f"_contrib_{name}",
        deformable(1, 2, 4, 3, modulated=modulated, filters=3, kernel=(3, 3), pad=(1, 1)),
        deformable(
            2, 4, 5, 5, modulated=modulated, filters=6, kernel=(2, 3), stride=(2, 1), dilate=(1, 2), **GROUPED
        ),
        deformable(1, 2, 3, 3, modulated=modulated, filters=2, kernel=(1, 1), dtype="float64"),
        deformable(1, 3, 3, 3, modulated=modulated, filters=2, kernel=(1, 1), **GROUPED).fails("3 channels"),
        deformable(1, 2, 3, 3, modulated=modulated, filters=2, kernel=(1, 1), layout="NCW").fails(
            "must be NCHW"
        ),
    )
