"""Coordinates, and reading or writing at them."""

import numpy as np

from harness import array, call, floats, ints, record

record(
    "batch_take",
    call(floats(5, 4), ints(5, low=-2, high=7)).gradients_by_differences("the original has no gradient"),
    call(ints(3, 4, dtype="int64"), ints(3, low=0, high=4)),
    call(floats(5, 4), ints(4)).fails("one index for each row"),
)

record(
    "scatter_nd",
    call(floats(3), array([[1, 0, 2], [0, 3, 3]]), shape=(3, 4)),
    call(floats(2, 2, 3, dtype="float64"), array([[[4, 0], [1, 2]]], "int32"), shape=(5, 3)),
    call(ints(2), array([[1, 1]], "int64"), shape=3),
    call(floats(2), array([[0, 3]]), shape=3).fails("out of bounds", IndexError, deferred=True),
    call(floats(3), array([[0, 1]]), shape=3).fails("but must have"),
    differentiable=[0],
)

record(
    "_contrib_index_copy",
    call(floats(5, 3), array([4, 0], "int64"), floats(2, 3)),
    call(floats(4, dtype="float64"), array([2], "int32"), floats(1, dtype="float64")),
    call(floats(5, 3), array([5]), floats(1, 3)).fails("5", IndexError, deferred=True),
    call(floats(5, 3), array([1]), floats(1, 2)).fails("but must have"),
    differentiable=[0, 2],
)


record(
    "fill_element_0index",
    call(floats(3, 4), floats(3), array([3, 0, 1])).gradients_by_differences("the original has none"),
    call(floats(3, 4), floats(3), array([3, 0, 1])).into(floats(3, 4)),
    call(floats(1, 4), floats(1), array([4])).fails("4", IndexError, deferred=True),
    call(floats(3, 4), floats(2), floats(3)).fails("but must have"),
    differentiable=[0, 1],
    eager=True,
)

record(
    "_onehot_encode",
    call(array([3, 0, 1]), floats(3, 4)).into(floats(3, 4)),
    call(array([3, 0]), floats(3, 4)).fails("but must have"),
    eager=True,
)

record(
    "_contrib_index_array",
    call(floats(3, 2, 4)),
    call(ints(3, 2, 4), axes=(-1, 0, 0)),
    call(floats(0, 2)),
    call(floats(3), axes=1).fails("axis 1 is out of range"),
    differentiable=[],
)

record(
    "_ravel_multi_index",
    call(ints(3, 37, low=0, high=4), shape=(4, 5, 6)),
    call(array([[3, 6], [4, 1]]), shape=(-1, 6)),
    call(ints(2, 3), shape=(4, 5, 6)).fails("but must have"),
    call(ints(2, 3)).fails("at least one length"),
    differentiable=[],
)

record(
    "_unravel_index",
    call(ints(37, low=0, high=120), shape=(4, 5, 6)),
    call(array([22, 41]), shape=(-1, 6)),
    call(ints(3, low=0, dtype="int64"), shape=9),
    call(ints(3), shape=(2, 0)).fails("positive ones"),
    differentiable=[],
)


def sketched(data, positions, signs):
    return (data * signs[0]) @ (positions[0][:, None] == np.arange(3)).astype(data.dtype)


HASHES = array([[2, 0, 2, 1, 0]]), array([[1, -1, -1, 1, 1]])

record(
    "_contrib_count_sketch",
    *[
        call(data, *HASHES, out_dim=3).like_numpy("the original needs a GPU", sketched)
        for data in [floats(4, 5), floats(2, 1, 2, 5)]
    ],
    call(floats(4, 5), *HASHES, out_dim=2).fails("2", IndexError, deferred=True),
    call(floats(4, 6), *HASHES, out_dim=3).fails("but must have"),
    differentiable=[0],
    eager=True,
)
