"""Pooling over regions of interest."""

import mxnet as mx
import numpy as np

from harness import array, call, distinct, floats, record

COORDINATES = "coordinates round differently, and the images are noise"
HALF_SUMS = "the original computes in float16"

#: Inside the image, across its edges, tiny, and wholly outside.
CORNERS = [[0, 1.25, 2.5, 12.75, 9], [1, -4, -3, 7.5, 20], [1, 5, 6, 5.25, 6.5], [0, 40, 40, 50, 45]]


def regions(rows=CORNERS, dtype="float32"):
    return array(rows, dtype)


def sampling(*inputs, **params):
    return call(*inputs, **params).within(COORDINATES, 5e-5)


def without_negative_images(data, rois, **params):
    exists = rois[:, :1] >= 0
    return mx.nd.contrib.ROIAlign(data, rois * exists, **params) * exists.reshape(-1, 1, 1, 1)


BINS = {"pooled_size": (2, 3), "spatial_scale": 0.5}
record(
    "_contrib_ROIAlign",
    sampling(floats(2, 3, 7, 8), regions(), **BINS),
    sampling(floats(2, 19, 7, 8), regions(), sample_ratio=2, aligned=True, **BINS),
    sampling(floats(2, 12, 7, 8), regions(), position_sensitive=True, **BINS),
    call(floats(2, 2, 7, 8, dtype="float64"), regions(dtype="float64"), aligned=True, **BINS),
    call(floats(2, 2, 7, 8, dtype="float16"), regions(dtype="float16"), **BINS).widened(HALF_SUMS),
    sampling(floats(1, 2, 7, 8), regions([[-1, 0, 0, 4, 4], [0, 0, 0, 4, 4]]), **BINS).like(
        "the original leaves the output of a negative image unset", without_negative_images
    ),
    call(floats(1, 2, 7, 8), regions([[0, 6, 2, 4, 1e30]]), aligned=True, **BINS).like_numpy(
        "the original aborts at an aligned region without area",
        lambda data, _: np.zeros((1, 2, 2, 3), data.dtype),
    ),
    call(floats(1, 2, 7, 8), regions(), **BINS).fails("a region is in image 1", deferred=True),
    call(floats(1, 2, 7, 8), regions([[0, 0, 0, 1e9, 1e9]]), **BINS).fails("samples", deferred=True),
    call(floats(2, 5, 7, 8), regions(), position_sensitive=True, **BINS).fails("5 channels"),
    call(floats(2, 3, 7, 8), floats(2, 4), **BINS).fails("input 'rois' has shape (2, 4)"),
    call(floats(2, 3, 7, 8), regions(), pooled_size=(2,), spatial_scale=1).fails("must have 2 entries"),
    differentiable=[0],
)

ROTATED = [[0, 7, 6, 9, 5, 30], [1, 2, 12, 6, 11, -100], [1, 8, 8, 0.5, 1, 0]]
record(
    "_contrib_RROIAlign",
    *(
        sampling(floats(2, 2, 7, 8), regions(ROTATED), sampling_ratio=ratio, **BINS).gradients_by_differences(
            "the original has no gradient"
        )
        for ratio in [-1, 2]
    ),
    call(floats(2, 3, 7, 8), regions(), **BINS).fails("input 'rois' has shape (4, 5)"),
    differentiable=[0],
)
record(
    "ROIPooling",
    call(distinct(2, 3, 7, 8), regions(), **BINS),
    call(distinct(2, 3, 15, 14), regions(), pooled_size=(7, 7), spatial_scale=1),
    call(distinct(1, 2, 7, 8), regions([[-1, 0, 0, 4, 4], [1, 0, 0, 4, 4], [0, 9, 9, 2, 2]]), **BINS),
    call(distinct(2, 2, 7, 8, dtype="float64"), regions(dtype="float64"), **BINS),
    call(distinct(2, 2, 7, 8, dtype="float16"), regions(dtype="float16"), **BINS).widened(HALF_SUMS),
    call(floats(2, 3, 7, 8), regions(), pooled_size=(2, 0), spatial_scale=1).fails("pooled_size is 0"),
    differentiable=[0],
)

SENSITIVE = {"spatial_scale": 0.5, "output_dim": 2}
record(
    "_contrib_PSROIPooling",
    call(floats(2, 18, 7, 8), regions(), pooled_size=3, **SENSITIVE),
    call(floats(2, 9, 7, 8), regions(), pooled_size=5, group_size=2, **SENSITIVE),
    call(floats(2, 8, 7, 8, dtype="float64"), regions(dtype="float64"), pooled_size=2, **SENSITIVE),
    call(floats(2, 8, 7, 8), regions(), pooled_size=3, **SENSITIVE).fails("the data has 8 channels"),
    differentiable=[0],
)

MOVING = {"spatial_scale": 0.5, "output_dim": 4, "group_size": 2, "trans_std": 0.125}
record(
    "_contrib_DeformablePSROIPooling",
    sampling(floats(2, 16, 7, 8), regions(), floats(4, 2, 2, 2), pooled_size=2, **MOVING),
    sampling(
        floats(2, 16, 7, 8),
        regions(),
        floats(4, 4, 2, 2),
        pooled_size=4,
        part_size=2,
        sample_per_part=3,
        **MOVING,
    ),
    sampling(floats(2, 16, 7, 8), regions(), pooled_size=3, sample_per_part=2, no_trans=True, **MOVING),
    call(floats(2, 16, 7, 8), regions(), floats(4, 6, 2, 2), pooled_size=2, **MOVING).fails("6 channels"),
    call(floats(1, 16, 7, 8), regions(), pooled_size=2, no_trans=True, **MOVING).fails(
        "not in the batch", deferred=True
    ),
    differentiable=[0, 2],
)
