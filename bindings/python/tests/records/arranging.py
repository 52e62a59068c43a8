"""Padding, splitting and rearranging arrays, and arrays made from shapes."""

import numpy as np

from harness import call, floats, ints, record

WIDTHS = (0, 0, 0, 0, 1, 2, 3, 0)

record(
    "Pad",
    *[
        call(data, mode=mode, pad_width=widths)
        for mode in ["constant", "edge", "reflect"]
        for data, widths in [
            (floats(2, 3, 4, 5), WIDTHS),
            (floats(1, 2, 3, 4, 2, dtype="float64"), (*WIDTHS, 1, 1)),
        ]
    ],
    call(floats(1, 2, 3, 4, dtype="float16"), mode="constant", pad_width=WIDTHS, constant_value=1.5),
    call(floats(3, 4), mode="reflect", pad_width=(2, 1, 0, 3)).like_numpy(
        "the original pads only the last axes of images", lambda x: np.pad(x, [(2, 1), (0, 3)], "reflect")
    ),
    call(floats(1, 1, 4, 3), mode="reflect", pad_width=WIDTHS).fails("too short for this mode"),
    call(floats(1, 1, 4, 4), mode="edge", pad_width=(1, 1)).fails("two for each axis"),
    call(floats(3), mode="constant", pad_width=(2**62, 2**62)).fails("too large"),
)

record(
    "depth_to_space",
    call(floats(2, 18, 2, 4), block_size=3),
    call(ints(1, 4, 1, 3), block_size=2),
    call(floats(1, 6, 2, 2), block_size=2).fails("must be a multiple of 4"),
    call(floats(4, 2, 2), block_size=2).fails("must have 4 axes"),
    call(floats(1, 4, 2, 2), block_size=0).fails("block_size must be positive"),
)

record(
    "space_to_depth",
    call(floats(2, 2, 6, 9), block_size=3),
    call(floats(1, 3, 2, 4, dtype="float16"), block_size=2),
    call(floats(1, 1, 4, 3), block_size=2).fails("must be a multiple of 2"),
)

record(
    "diag",
    *[call(data, k=k) for data in [floats(4), floats(4, 5)] for k in [0, 2, -3]],
    call(floats(2, 3, 4, 5, dtype="float64"), k=1, axis1=1, axis2=-1),
    call(floats(3, 2, 4), k=-1, axis1=2, axis2=0),
    call(ints(3, 3)),
    call(floats(3, 3), k=4).fails("no such diagonal"),
    call(floats(3, 3), axis1=1).fails("appears twice"),
)

record(
    "_split_v2",
    call(floats(3, 7), indices=(0, 2, 3)),
    call(floats(6, 2, dtype="float64"), indices=(), sections=3, axis=0),
    call(floats(2, 7), indices=(), sections=3),
    call(floats(2, 3, 4), indices=(0, 1, 2), axis=-2, squeeze_axis=True),
    call(ints(2, 3), indices=(0,)),
    call(floats(2, 3), indices=(0, 4)).fails("must ascend within an axis of length 3"),
    call(floats(2, 3), indices=(0, 1), squeeze_axis=True).fails("parts of length one"),
)

for name in ["shape_array", "size_array"]:
    record(name, call(floats(3, 1, 37)), call(ints(5)), call(floats(0, 3)), differentiable=[])

record(
    "_contrib_arange_like",
    call(floats(3, 37)),
    call(floats(3, 5, dtype="float64"), start=1, step=0.1, axis=-1),
    call(floats(7, 2, dtype="float16"), repeat=3, axis=0),
    call(ints(2, 3), start=4, step=-2),
    call(floats(3), axis=1).fails("axis 1 is out of range"),
    call(floats(3), repeat=0).fails("repeat must be positive"),
)

record(
    "_linspace",
    call(start=-1, stop=2, num=37, dtype="float32"),
    call(start=5, stop=0, num=7, endpoint=False, dtype="float64"),
    call(start=0, stop=10, num=4, dtype="int32"),
    call(start=3, stop=9, num=1, dtype="float16"),
    call(start=0, stop=1, num=-1, dtype="float32").fails("num"),
)

record(
    "_zeros_without_dtype",
    call(shape=(3, 2)).into(ints(3, 2)),
    call().into(floats(5, dtype="float16")),
    call(shape=(3, 2)).into(floats(2, 3)).fails("but must have"),
)
