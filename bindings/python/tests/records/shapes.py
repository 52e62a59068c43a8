"""Operators that rearrange, repeat, join or split, and compute nothing."""

from harness import call, floats, ints, record

record(
    "Reshape",
    call(floats(2, 3, 4), shape=(4, 6)),
    call(floats(2, 3, 4), shape=(0, -1)),
    call(floats(2, 3, 4), shape=(-1,)),
    call(floats(2, 3, 4), shape=(2, -2, 1)),
    call(floats(2, 3, 4, 5), shape=(-3, -3)),
    call(floats(6, 3, 4), shape=(-4, -1, 2, -2)),
    call(floats(10, 5, 4), shape=(-1, 0), reverse=True),
    call(floats(2, 3, 4), target_shape=(4, 0)),
    call(floats(2, 3, 4), target_shape=(7, 6, 0), keep_highest=True),
    call(ints(2, 3, dtype="int8"), shape=(3, 2)),
    call(floats(2, 3, dtype="float16"), shape=6),
    call(floats(2, 3), shape=(4, 2)).fails("elements"),
    call(floats(2, 3), shape=(-1, -1)).fails("-1"),
    call(floats(2, 3), shape=(4, -1)).fails("elements"),
)

record(
    "Flatten",
    call(floats(2, 3, 4)),
    call(floats(5, dtype="float64")),
    call(ints(2, 1, 1, 3)),
    call(floats(0, 3, 2)),
    call(floats()).fails("at least one axis"),
)

record(
    "expand_dims",
    call(floats(2, 3), axis=0),
    call(floats(2, 3), axis=2),
    call(floats(2, 3, dtype="float16"), axis=-1),
    call(ints(2, 3), axis=-3),
    call(floats(), axis=0),
    call(floats(2, 3), axis=3).fails("axis"),
)

record(
    "squeeze",
    call(floats(1, 3, 1, 2)),
    call(floats(1, 3, 1, 2), axis=2),
    call(ints(1, 3, 1), axis=(0, -1)),
    call(floats(1, 1, dtype="float64")),
    call(floats(1, 3), axis=1).fails("cannot remove axis 1"),
    call(floats(1, 3), axis=2).fails("axis"),
)

record(
    "reshape_like",
    call(floats(2, 6), floats(3, 4)),
    call(floats(30, 7), floats(15, 2, 4), lhs_begin=0, lhs_end=1, rhs_begin=0, rhs_end=2),
    call(floats(3, 2, 6), floats(4, 3), lhs_begin=-2, rhs_begin=-2),
    call(ints(6), ints(2, 3)),
    call(floats(2, 6), floats(5)).fails("elements"),
    call(floats(2, 6), floats(12), lhs_begin=3).fails("are not among 2 axes"),
)

record(
    "transpose",
    call(floats(37, 19)),
    call(floats(5, 5)),
    call(floats(7)),
    call(floats(2, 3, 4, dtype="float64")),
    call(floats(2, 17, 5, 9), axes=(0, 2, 3, 1)),
    call(floats(2, 3, 1, 2, 3, 2), axes=(5, 0, 3, 1, 4, 2)),
    call(floats(3, 4, 2, dtype="float16"), axes=(1, 0, 2)),
    call(ints(33, 18, low=0, dtype="uint8")),
    call(floats(0, 3)),
    call(floats(2, 3), axes=(0,)).fails("the input has 2 axes"),
    call(floats(2, 3), axes=(0, 0)).fails("axis"),
    call(floats(2, 3), axes=(0, 2)).fails("axis"),
)

record(
    "SwapAxis",
    call(floats(2, 3, 4), dim1=0, dim2=2),
    call(floats(3, 3, 3, dtype="float64"), dim1=-1, dim2=1),
    call(ints(2, 3), dim1=1),
    call(floats(2, 3)),
    call(floats(2, 3), dim1=2).fails("axis"),
)

record(
    "reverse",
    call(floats(3, 37), axis=1),
    call(floats(2, 3, 4, dtype="float64"), axis=(0, 2)),
    call(ints(5), axis=0),
    call(floats(2, 3), axis=2).fails("axis"),
)

record(
    "broadcast_to",
    call(floats(1, 3), shape=(4, 3)),
    call(floats(2, 1, 3, 1), shape=(0, 5, 0, 19)),
    call(floats(2, 3, dtype="float64"), shape=(2, 3)),
    call(floats(1, 3, dtype="float16"), shape=(2, 3)),
    call(ints(1, 1), shape=(2, 3)),
    call(floats(2, 3), shape=(4, 3)).fails("cannot broadcast"),
    call(floats(3), shape=(2, 3)).fails("cannot broadcast"),
)

record(
    "broadcast_axis",
    call(floats(2, 1, 3), axis=1, size=4),
    call(floats(1, 2, 1, dtype="float64"), axis=(0, 2), size=(2, 3)),
    call(ints(2, 1), axis=1, size=3),
    call(floats(2, 3)),
    call(floats(2, 3), axis=0, size=4).fails("cannot broadcast"),
    call(floats(1, 1), axis=(0, 1), size=4).fails("same number of entries"),
)

record(
    "broadcast_like",
    call(floats(1, 3), floats(4, 3)),
    call(floats(2, 1, 1), floats(5, 4), lhs_axes=(1, -1), rhs_axes=(1, 0)),
    call(ints(1, 3), ints(2, 3)),
    call(floats(2, 3), floats(4, 3)).fails("cannot broadcast"),
    call(floats(1, 3), floats(4, 3), lhs_axes=0).fails("lhs_axes and rhs_axes"),
)

record(
    "tile",
    call(floats(2, 2), reps=(1, 0)).fails("must be positive"),
    call(floats(2, 3), reps=(2, 3)),
    call(floats(2, 3, dtype="float64"), reps=2),
    call(floats(3), reps=(2, 1, 2)),
    call(ints(2, 1), reps=(1, 4)),
    call(floats(2, 3), reps=(-1, 2)).fails("reps"),
)

record(
    "repeat",
    call(floats(2, 3), repeats=2),
    call(floats(2, 3, 4), repeats=3, axis=1),
    call(floats(2, 3, dtype="float64"), repeats=1, axis=-1),
    call(ints(4), repeats=2, axis=0),
    call(floats(2, 3), repeats=2, axis=2).fails("axis"),
    call(floats(2, 3), repeats=-1).fails("repeats"),
)

record(
    "Concat",
    call(floats(2, 3), floats(2, 37)),
    call(floats(2, 3, 4), floats(1, 3, 4), floats(3, 3, 4), dim=0),
    call(floats(2, 3, dtype="float64"), floats(2, 1, dtype="float64"), dim=-1),
    call(floats(2, 3, dtype="float16"), floats(2, 1, dtype="float16")),
    call(floats(2, 3)),
    call(ints(2), ints(3), dim=0),
    call(floats(2, 0), floats(2, 3)),
    call(floats(2, 3), floats(3, 3)).fails("but must have"),
    call(floats(2, 3), floats(2)).fails("axes"),
    call(floats(2), floats(2)).fails("axis"),
    call(floats(2, 3), ints(2, 3)).fails("dtype"),
)

record(
    "stack",
    call(floats(2, 3), floats(2, 3)),
    call(floats(2, 3), floats(2, 3), floats(2, 3), axis=-1),
    call(floats(4, dtype="float64"), axis=1),
    call(ints(2, 3), ints(2, 3), axis=1),
    call(floats(2, 3), floats(3, 2)).fails("but must have"),
    call(floats(2), floats(2), axis=2).fails("axis"),
)

record(
    "SliceChannel",
    call(floats(2, 6, 3), num_outputs=3),
    call(floats(4, 3, dtype="float64"), num_outputs=4, axis=0, squeeze_axis=True),
    call(floats(2, 4, dtype="float16"), num_outputs=2, axis=-1),
    call(floats(3), num_outputs=3, axis=0, squeeze_axis=True).in_numpy_shapes(),
    call(floats(3), num_outputs=3, axis=0, squeeze_axis=True).like_numpy(
        "the original gives arrays without axes, which legacy shapes do not have", lambda x: list(x[:, None])
    ),
    call(ints(2, 3), num_outputs=1),
    call(floats(2, 5), num_outputs=2).fails("cannot share evenly"),
    call(floats(2, 4), num_outputs=2, squeeze_axis=True).fails("parts of length one"),
)

record(
    "Cast",
    call(floats(3, 37), dtype="float16"),
    call(floats(9, dtype="float16"), dtype="float32"),
    call(floats(9), dtype="float64"),
    call(floats(9, dtype="float64"), dtype="float32"),
    call(floats(9), dtype="float32"),
    call(floats(19, low=-9, high=9), dtype="int32"),
    call(ints(9, low=-500, high=500), dtype="uint8"),
    call(ints(9, low=2**53, high=2**62, dtype="int64"), dtype="int32"),
    call(ints(9, low=0, high=256, dtype="uint8"), dtype="float32"),
    call(floats(0, 2), dtype="float64"),
)

record(
    "amp_cast",
    call(floats(3, 37), dtype="float16"),
    call(floats(9, dtype="float16"), dtype="float32"),
    call(floats(9, dtype="float64"), dtype="float16"),
    call(ints(9), dtype="float32"),
)

record(
    "_copyto",
    call(floats(3, 5)).like_numpy("the original needs out=", lambda x: x),
    call(floats(3, 5)).into(floats(3, 5, dtype="float16")),
    call(floats(3, 5)).into(ints(3, 5)),
    call(floats(3, 5)).into(floats(5, 3)).fails("but must have"),
)
