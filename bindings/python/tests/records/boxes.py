"""Boxes: overlap, coding, suppression, matching, and the layers of SSD and Faster R-CNN."""

from dataclasses import replace

import mxnet as mx
import numpy as np

from harness import array, call, floats, record

HALF_SUMS = "the original computes in float16"


def drawn(*shape, generate, dtype="float32"):
    return replace(floats(*shape, dtype=dtype), generate=generate, is_generic=False)


def draw_corners(rng, shape):
    start = rng.uniform(0, 0.5, (*shape, 2))
    return np.concatenate([start, start + rng.uniform(0.15, 0.5, (*shape, 2))], -1)


def boxes(*shape, dtype="float32"):
    return drawn(*shape, 4, generate=lambda rng: draw_corners(rng, shape), dtype=dtype)


def detections(*shape, dtype="float32", shift=0.0):
    """Records (class, score, box), with ties among the scores."""

    def generate(rng):
        classes, scores = rng.integers(-1, 3, (*shape, 1)), rng.integers(-2, 16, (*shape, 1)) / 16
        return np.concatenate([classes, scores, draw_corners(rng, shape) + shift], -1)

    return drawn(*shape, 6, generate=generate, dtype=dtype)


record(
    "_contrib_box_iou",
    call(boxes(2, 5), boxes(7)),
    call(boxes(5, dtype="float64"), boxes(2, 3, dtype="float64"), format="center"),
    call(
        array([[0, 0, 0, 0], [2, 2, 1, 1], [0, 0, 1, 1]]), array([[0, 0, 0, 0], [0, 0, 3, 3], [1, 0, 2, 1]])
    ),
    call(boxes(5, dtype="float16"), boxes(3, dtype="float16")).widened(HALF_SUMS),
    call(floats(2, 5), boxes(3)).fails("input 'lhs' has shape (2, 5)"),
    call(boxes(3), floats(4)).fails("at least 2 axes"),
)

NORMALISATION = array([0, 0.5, 0, -1]), array([0.1, 0.1, 0.2, 0.2])
SAMPLES = array([[1, -1, 0], [1, 1, 0]])
record(
    "_contrib_box_encode",
    call(SAMPLES, array([[1, 0, 0], [0, 1, -1]]), boxes(2, 3), boxes(2, 2), *NORMALISATION),
    call(SAMPLES, array([[2, 0, 0], [0, 1, 0]]), boxes(2, 3), boxes(2, 2), *NORMALISATION).fails(
        "index 2 is out of bounds", IndexError, deferred=True
    ),
    call(SAMPLES, SAMPLES, boxes(2, 4), boxes(2, 2), *NORMALISATION).fails("input 'anchors' has shape"),
)
record(
    "_contrib_box_decode",
    call(floats(2, 5, 4), boxes(1, 5)),
    call(floats(2, 5, 4), boxes(1, 5), std0=0.1, std1=0.2, std2=0.5, std3=0.7, clip=0.4, format="corner"),
    call(floats(1, 3, 4, dtype="float64"), boxes(1, 3, dtype="float64"), std2=0.5),
    call(floats(1, 3, 4, dtype="float16"), boxes(1, 3, dtype="float16")).widened(HALF_SUMS),
    call(floats(2, 5, 4), boxes(1, 4)).fails("input 'anchors' has shape"),
)


def converted_afterwards(data, out_format, in_format="corner", **params):
    rows = mx.nd.contrib.box_nms(data, in_format=in_format, out_format=in_format, **params)
    first, second = rows[..., 2:4], rows[..., 4:6]
    if out_format == "center":
        first, second = (first + second) / 2, second - first
    else:
        first, second = first - second / 2, first + second / 2
    remains = (rows[..., 1:2] > 0).broadcast_like(rows)
    return mx.nd.where(remains, mx.nd.concat(rows[..., :2], first, second, dim=-1), rows)


CONVERSION = "the original's gradient ignores a change of format, and it leaves a negative x unconverted"
record(
    "_contrib_box_nms",
    call(detections(2, 3, 20)),
    call(detections(40), overlap_thresh=0.3, valid_thresh=0.25, id_index=0),
    call(detections(2, 30), overlap_thresh=0.2, topk=9, id_index=0, background_id=1),
    call(detections(2, 30), overlap_thresh=0.2, id_index=0, force_suppress=True),
    call(detections(2, 9), in_format="center", out_format="center"),
    call(detections(2, 9), valid_thresh=2),
    call(detections(2, 4), topk=0),
    call(array([[0, 0, 2, 2, 0.5], [0, 0, 2, 1, 0.6], [0, 0, 2, 1.5, 0.4]]), coord_start=0, score_index=4),
    call(detections(2, 9, dtype="float64"), topk=20),
    call(detections(2, 9, dtype="float16"), overlap_thresh=0.25).widened(HALF_SUMS),
    call(detections(2, 9, shift=-0.2), out_format="center").like(CONVERSION, converted_afterwards),
    call(detections(2, 9), in_format="center", out_format="corner").like(CONVERSION, converted_afterwards),
    call(floats(3, 5)).fails("coord_start is 2"),
    call(detections(3), score_index=3).fails("score_index is 3"),
    call(detections(3), id_index=1).fails("are both 1"),
    call(floats(6)).fails("at least 2 axes"),
)
record(
    "_contrib_bipartite_matching",
    call(floats(2, 3, 5, 4), threshold=0.5),
    call(floats(4, 7, dtype="float64"), threshold=-1, is_ascend=True),
    call(array([[0.3, 0.3], [0.3, 0.7], [0.7, 0.7]]), threshold=0.3),
    call(floats(3, 4, dtype="float16"), threshold=-9),
    call(floats(2, 5, 5), threshold=-9, topk=3).like(
        "the original makes one pair too many",
        lambda data, topk, **params: mx.nd.contrib.bipartite_matching(data, topk=topk - 1, **params),
    ),
    call(floats(6), threshold=0).fails("at least 2 axes"),
)

record(
    "_contrib_MultiBoxPrior",
    call(floats(2, 3, 4, 5)),
    call(floats(1, 1, 3, 5), sizes=(0.2, 0.7), ratios=(2, 1, 0.5), clip=True),
    call(floats(1, 1, 3, 2), sizes=(0.3,), ratios=(1, 3), steps=(0.1, 0.3), offsets=(0, 0.75)),
    call(floats(1, 1, 3, 2, dtype="float16"), sizes=(0.3, 0.4)).widened("the original takes float32 alone"),
    call(floats(1, 1, 3, 2), sizes=()).fails("each need an entry"),
    call(floats(1, 1, 3, 2), offsets=(0, 2)).fails("from 0 to 1"),
)


def labels(*counts, room=4):
    """For each image, so many objects and then padding."""

    def generate(rng):
        shape = (len(counts), room)
        rows = np.concatenate([rng.integers(0, 3, (*shape, 1)), draw_corners(rng, shape)], -1)
        return np.where((np.arange(room) < np.array(counts)[:, None])[..., None], rows, -1)

    return drawn(len(counts), room, 5, generate=generate)


def targets(*counts, **params):
    return call(boxes(1, 40), labels(*counts), floats(len(counts), 4, 40), **params)


def with_ratio_for_minimum(*inputs, minimum_negative_samples, **params):
    # With one positive anchor, the ratio is the number of negative ones.
    return mx.nd.contrib.MultiBoxTarget(
        *inputs, **params | {"negative_mining_ratio": minimum_negative_samples}
    )


record(
    "_contrib_MultiBoxTarget",
    targets(4, 0, 2),
    targets(3, 1, overlap_threshold=0, variances=(1, 0.5, 0.25, 2)),
    targets(
        2, 0, 1, overlap_threshold=0.6, negative_mining_ratio=2.5, negative_mining_thresh=0.4, ignore_label=-7
    ),
    targets(1, overlap_threshold=0, negative_mining_ratio=1, minimum_negative_samples=6).like(
        "the original ignores minimum_negative_samples on the CPU", with_ratio_for_minimum
    ),
    targets(1, variances=(1, 1)).fails("must have 4 entries"),
    call(boxes(1, 40), boxes(1, 2), floats(1, 4, 40)).fails("input 'label' has shape"),
    differentiable=[2],
)


def detecting(**params):
    return call(floats(2, 4, 30, low=0, high=1), floats(2, 120), boxes(1, 30), **params)


record(
    "_contrib_MultiBoxDetection",
    detecting(),
    detecting(threshold=0.7, nms_threshold=0.2, clip=False, variances=(0.2, 0.1, 0.3, 0.4)),
    detecting(threshold=0.6, nms_threshold=0.3, nms_topk=8, force_suppress=True),
    detecting(threshold=0.7, nms_threshold=0),
    detecting(threshold=2),
    call(floats(1, 1, 3), floats(1, 12), boxes(1, 3)),
    call(floats(2, 4, 30), floats(2, 100), boxes(1, 30)).fails("input 'loc_pred' has shape"),
)


def proposing(*image_info, **params):
    batch, params = len(image_info), {"scales": (2, 3), "ratios": (0.5, 1, 2), "feature_stride": 8} | params
    scores, offsets = floats(batch, 12, 5, 6, low=0, high=1), floats(batch, 24, 5, 6, low=-0.5, high=0.5)
    return call(scores, offsets, array(image_info), **params)


WHOLE, PART = (40, 48, 1), (33, 30, 1.5)
for name, images in [("_contrib_Proposal", [PART]), ("_contrib_MultiProposal", [WHOLE, PART])]:
    record(
        name,
        proposing(*images, rpn_post_nms_top_n=20, rpn_min_size=4, output_score=True),
        proposing(*images, threshold=0.4, rpn_min_size=9, output_score=True),
        proposing(*images, rpn_pre_nms_top_n=12, rpn_post_nms_top_n=15, rpn_min_size=2, iou_loss=True),
        proposing(*images, scales=(2,)).fails("input 'cls_prob' has shape"),
        proposing(*images, feature_stride=0).fails("feature_stride is 0"),
    )
