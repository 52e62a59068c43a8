"""Sorting, and statistics of an array."""

import numpy as np

from harness import array, call, distinct, floats, ints, record

TIES = array([[2, 1, 2, 1, 3], [0, 0, 0, 0, 0]])


def sort_in_float32(x, axis):
    return x.astype("float32").sort(axis).astype(x.dtype)


def argsort_in_float32(x, axis):
    return x.astype("float32").argsort(axis)


for name, through_float32 in [("sort", sort_in_float32), ("argsort", argsort_in_float32)]:
    record(
        name,
        call(distinct(3, 37), axis=-1),
        call(distinct(4, 3, 2, dtype="float64"), axis=0, is_ascend=False),
        call(distinct(4, 3, 2), axis=None),
        call(distinct(2, 19, dtype="float16"), axis=-2).like("the original refuses float16", through_float32),
        call(array([2**53 + 1, 2**53, -1], "int64")),
        call(distinct(1)).gradients_by_differences("the original's sort has none for the default axis"),
        call(floats(3, 2), axis=2).fails("axis 2 is out of range"),
        *([call(distinct(9), dtype="int64"), call(TIES)] if name == "argsort" else [call(ints(3, 9))]),
    )

record(
    "topk",
    call(distinct(3, 37)),
    call(distinct(3, 37), k=5, dtype="int32"),
    call(distinct(4, 5, 2), axis=1, k=2, ret_typ="value", is_ascend=True),
    call(distinct(4, 5, 2, dtype="float64"), axis=0, k=3, ret_typ="both"),
    call(distinct(4, 5), axis=None, k=7, ret_typ="value"),
    call(distinct(4, 5), k=0, ret_typ="both"),
    call(distinct(4, 5, 2), axis=1, k=2, ret_typ="mask"),
    call(distinct(4, 5), axis=None, k=3, ret_typ="mask"),
    call(distinct(2, 19, dtype="float16"), k=2, ret_typ="value"),
    call(ints(3, 9), k=4, ret_typ="value"),
    call(floats(3, 2), k=3).fails("k is 3, but there are only 2"),
)

record(
    "argmax_channel",
    call(distinct(3, 37)),
    call(distinct(2, 5, 3, dtype="float64")),
    call(TIES),
    call(floats(4)).fails("axis 1 is out of range"),
    differentiable=[],
)

record(
    "moments",
    call(floats(3, 37), axes=1),
    call(floats(2, 3, 4, dtype="float64"), axes=(0, 2), keepdims=True),
    call(floats(2, 3), axes=(0, 1)),
    call(floats(3, 19, dtype="float16"), axes=0).widened("the original rounds each step to float16"),
    call(floats(2, 3)).like_numpy("the original needs axes", lambda x: [x.mean()[None], x.var()[None]]),
    call(floats(2, 3), axes=2).fails("axis 2 is out of range"),
)

record(
    "_histogram",
    call(floats(30, 37), bin_cnt=7, range=(-1.5, 1)),
    call(floats(99, dtype="float64"), bin_cnt=1, range=(0, 1)),
    call(array([0, 1, 2, 3, 4, 5, np.nan]), bin_cnt=4, range=(0, 4)),
    call(array([1, 1, 2]), bin_cnt=2, range=(1, 1)),
    call(ints(99), bin_cnt=4, range=(-4, 4)),
    call(floats(99), array([-1, -0.5, 0, 0.1, 0.2, 1.5])),
    call(floats(9), bin_cnt=3).fails("must be given together"),
    call(floats(9), bin_cnt=0, range=(0, 1)).fails("bin_cnt must be positive"),
    call(floats(9), bin_cnt=3, range=(1, 0)).fails("two finite numbers in order"),
    call(floats(9), array([1])).fails("at least two edges"),
    differentiable=[],
)
