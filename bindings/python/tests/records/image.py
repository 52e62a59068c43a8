"""Operators on images. `test_images.py` covers decoding, and resizing at the sizes of photos."""

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, record

UNDIFFERENTIATED = "the original passes the head gradient on as it is"
LUMA = np.array([0.299, 0.587, 0.114])


def pixels(*shape):
    return ints(*shape, low=0, high=256, dtype="uint8")


def levels(*shape, dtype="float32"):
    """Whole numbers, so that no derivative is checked by differences: colour changes pass gradients on."""
    return ints(*shape, low=0, high=256, dtype=dtype)


record(
    "_image_to_tensor",
    call(pixels(5, 7, 3)),
    call(pixels(2, 5, 7, 1)),
    call(ints(3, 4, 4, dtype="float32")).gradients_like_numpy(
        UNDIFFERENTIATED, lambda head, _: head.transpose(1, 2, 0) / 255
    ),
    call(pixels(5, 7)).fails("three axes"),
)

record(
    "_image_normalize",
    call(floats(3, 5, 7), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    call(floats(2, 3, 5, 7), mean=0.5, std=(1, 2, 4)),
    call(floats(1, 5, 7, dtype="float64"), mean=0.5, std=2),
    call(ints(3, 2, 2, low=-90, high=90), mean=(1, 2, 3), std=4),
    call(floats(3, 2, 2)).like_numpy("the original refuses its own defaults", lambda x: x),
    call(floats(5, 7, 3), mean=(1, 2, 3), std=1).fails("mean has 3 entries"),
)

record(
    "_image_crop",
    call(pixels(6, 8, 3), x=2, y=1, width=6, height=3),
    call(floats(2, 6, 8, 1), x=0, y=3, width=2, height=3),
    call(pixels(6, 8, 3), x=3, y=0, width=6, height=3).fails("do not lie inside"),
    call(pixels(6, 8, 3), x=0, y=0, width=0, height=3).fails("must be positive"),
)


def in_place(name):
    def flip(image):
        copy = image.copy()
        return getattr(mx.nd.image, name)(copy, out=copy)

    return flip


for name in ["flip_left_right", "flip_top_bottom", "random_flip_left_right", "random_flip_top_bottom"]:
    record(
        f"_image_{name}",
        call(pixels(4, 6, 3)),
        call(pixels(5, 7, 1)).like(
            "the original leaves the middle of an odd length unwritten", in_place(name)
        ),
        call(floats(4, 6, 3)).gradients_by_differences(UNDIFFERENTIATED),
        call(pixels(4, 6)).fails("data"),
        random=name.startswith("random"),
    )

record(
    "_image_resize",
    *(call(levels(9, 12, 3), size=(7, 5), interp=interp) for interp in range(5)),
    *(call(levels(5, 6, 1), size=11, keep_ratio=True, interp=interp) for interp in range(5)),
    call(pixels(2, 9, 12, 3), size=5),
    call(pixels(12, 9, 3), size=6, keep_ratio=True),
    call(levels(4, 4, 2, dtype="float64"), size=(8, 2)),
    call(pixels(4, 4, 3), size=(1, 2, 3)).fails("must have 1 or 2"),
    call(pixels(4, 4, 3), size=0).fails("must be positive"),
    call(pixels(4, 4, 3), size=2, interp=9).fails("interpolation is 9"),
    differentiable=[],
)

record(
    "_cvimresize",
    call(pixels(9, 12, 3), w=7, h=5),
    call(pixels(9, 12, 4), w=6, h=3, interp=0),
    call(ints(4, 6, 1), w=9, h=9, interp=0),
    call(levels(6, 9, 5), w=3, h=2, interp=3),
    call(array([[[0], [8]]], "float16"), w=4, h=1).like_numpy(
        "the original refuses float16", lambda _: np.float16([[[0], [2], [6], [8]]])
    ),
    differentiable=[],
    eager=True,
)

MARGINS = {"top": 1, "bot": 9, "left": 11, "right": 2}
record(
    "_cvcopyMakeBorder",
    *(call(pixels(4, 5, 3), **MARGINS, type=kind) for kind in range(5)),
    call(pixels(1, 1, 1), **MARGINS, type=4),
    call(pixels(2, 3, 4), **MARGINS, value=7.6),
    call(pixels(2, 3, 3), **MARGINS, values=(300, -4, 9)),
    call(floats(2, 3, 3, dtype="float64"), **MARGINS, values=(0.1, 0.2, 0.3)),
    call(pixels(2, 3, 3), **MARGINS, type=5).fails("type is 5"),
    differentiable=[],
    eager=True,
)

for name, low, high in [("brightness", 0.5, 3), ("contrast", 0.5, 3), ("hue", 0.1, 1.9)]:
    factors = {"min_factor": low, "max_factor": high}
    record(
        f"_image_random_{name}",
        call(levels(4, 5, 3), **factors),
        # The original leaves a grey image's result unwritten when it has no hue to turn.
        *([] if name == "hue" else [call(pixels(4, 5, 3), **factors), call(pixels(4, 5, 1), **factors)]),
        call(pixels(4, 5, 2), **factors).fails("1 or 3 channels"),
        call(pixels(4, 5, 3), min_factor=-1, max_factor=1).fails("must not be negative"),
        random=True,
    )

record(
    "_image_random_saturation",
    call(levels(4, 5, 3), min_factor=0.25, max_factor=0.25).like_numpy(
        "the original's grey is the blue channel's share alone",
        lambda x: np.float32(0.25 * x + 0.75 * (x @ LUMA)[..., None]),
        gradients=lambda head, _: head,
    ),
    call(pixels(4, 5, 1), min_factor=0, max_factor=2),
    random=True,
)

record(
    "_image_random_color_jitter",
    call(pixels(4, 5, 3), brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1).with_own_draws(
        "the original's order comes from libstdc++'s shuffle"
    ),
    call(levels(4, 5, 3), brightness=0, contrast=0, saturation=0, hue=0).like_numpy(
        "the original leaves the result unwritten", lambda x: x, gradients=lambda head, _: head
    ),
    random=True,
)

record(
    "_image_adjust_lighting",
    call(pixels(4, 5, 3), alpha=(0.5, -1, 2)),
    call(levels(4, 5, 3), alpha=(0.05, 0.06, 0.07)),
    call(pixels(4, 5, 1), alpha=(1, 1, 1)).like(
        "the original leaves it unwritten", lambda x, **_: mx.nd.identity(x)
    ),
    call(pixels(4, 5, 3), alpha=(1, 2)).fails("must have 3"),
)

record(
    "_image_random_lighting",
    call(levels(4, 5, 3)).with_own_draws("the original draws normal numbers in pairs here"),
    call(pixels(4, 5, 3), alpha_std=0),
    random=True,
)
