"""Windows, and elements chosen by the values of another array."""

import numpy as np

from harness import array, call, floats, ints, record


def indices(*shape, below, dtype="float32"):
    return ints(*shape, low=0, high=below, dtype=dtype)


record(
    "slice",
    call(floats(5, 37), begin=(1, 2), end=(4, 35)),
    call(floats(4, 3, 2), begin=(1,), end=(3,)),
    call(floats(5, 6), begin=(None, -4), end=(-1, None)),
    call(floats(5, 6, dtype="float64"), begin=(None, 5), end=(None, 0), step=(2, -2)),
    call(floats(5, 6, dtype="float16"), begin=(None, None), end=(None, None), step=(-1, None)),
    call(ints(5, 6), begin=(0, 2), end=(99, 99)),
    call(floats(5, 6), begin=(3,), end=(3,)).in_numpy_shapes(),
    call(floats(5), begin=(0, 0), end=(1, 1)).fails("the input has 1 axes"),
    call(floats(5, 6), begin=(0, 0), end=(1,)).fails("but end has 1"),
    call(floats(5), begin=(0,), end=(3,), step=(0,)).fails("step must not be zero"),
)

record(
    "slice_axis",
    call(floats(5, 6), axis=0, begin=1, end=3),
    call(floats(2, 6, 3, dtype="float64"), axis=1, begin=-4, end=None),
    call(ints(5, 6), axis=-1, begin=0, end=-1),
    call(floats(5, 6), axis=0, begin=2, end=9).fails("is not a range within"),
    call(floats(5, 6), axis=0, begin=3, end=3).fails("is not a range within"),
    call(floats(5, 6), axis=2, begin=0, end=1).fails("axis"),
)

record(
    "slice_like",
    call(floats(4, 5), floats(2, 3)),
    call(floats(4, 5, 3), floats(2, 3, 9), axes=(0, -2)),
    call(floats(4, 5, 3), floats(2), axes=0),
    call(ints(4, 5), ints(4, 1)),
    call(floats(4, 5), floats(2, 6)).fails("cannot cut"),
    call(floats(4, 5), floats(2)).fails("axes"),
)

NO_GRADIENT = "the original has no gradient"

record(
    "_slice_assign",
    call(floats(4, 5), floats(2, 3), begin=(1, 1), end=(3, 4)).gradients_by_differences(NO_GRADIENT),
    call(
        floats(4, 5, dtype="float64"), floats(2, 5, dtype="float64"), begin=(None,), end=(None,), step=(-2,)
    ).gradients_by_differences(NO_GRADIENT),
    call(floats(5), floats(5), begin=(None,), end=(None,), step=(-1,)).gradients_by_differences(NO_GRADIENT),
    call(ints(4, 5), ints(4, 1), begin=(0, -1), end=(4, None)),
    call(floats(4, 5), floats(2, 2), begin=(1, 1), end=(3, 4)).fails("but must have"),
)

record(
    "_slice_assign_scalar",
    call(floats(4, 5), scalar=1.5, begin=(1, 1), end=(3, 4)).gradients_by_differences(NO_GRADIENT),
    call(ints(4, 5), scalar=9, begin=(None, 4), end=(None, None), step=(2, -3)),
    call(ints(4, dtype="int64"), begin=(1,), end=(2,)),
    call(floats(4), begin=(0, 0), end=(1, 1)).fails("the input has 1 axes"),
)

record(
    "take",
    call(floats(5, 37), indices(9, below=5)),
    call(floats(2, 5, 3), indices(2, 3, below=5, dtype="int32"), axis=1),
    call(floats(2, 5, dtype="float64"), indices(4, below=5, dtype="int64"), axis=-1),
    call(floats(5, 2, dtype="float16"), array([4, 0, 2])),
    call(floats(4, 2), array([-3, -1, 1.9, 4, 9])),
    call(floats(4, 2), array([-5, -1, 1, 4, 9]), mode="wrap"),
    call(floats(4, 2), array([0, 3, 3]), mode="raise"),
    call(floats(4, 2), indices(0, below=4)).gradients_by_differences("the original leaves them unwritten"),
    call(floats(4, 2), array([-1, 0]), mode="raise").fails("out of bounds", deferred=True),
    call(ints(5), indices(5, below=5, dtype="int32")),
    call(floats(4, 2), array([4]), mode="raise").fails("out of bounds", deferred=True),
    call(floats(4, 2), array([0]), axis=2).fails("axis"),
    call(floats(4, 2), array([0]), mode="fold").fails("mode"),
    differentiable=[0],
)

record(
    "pick",
    call(floats(6, 10), indices(6, below=10)),
    call(floats(6, 10), indices(6, 1, below=10), keepdims=True),
    call(floats(2, 5, 3, dtype="float64"), indices(2, 3, below=5, dtype="int32"), axis=1),
    call(floats(4, 3, dtype="float16"), indices(3, below=4), axis=0, keepdims=True),
    call(floats(5), array([3])),
    call(floats(3, 4), array([-1, 2, 7])),
    call(floats(3, 4), array([-1, 2, 7]), mode="wrap"),
    call(ints(3, 4), indices(3, below=4)),
    call(floats(3, 4), array([0, 1])).fails("but must have"),
    call(floats(3, 4), array([0, 1, 2]), axis=None).fails("axis must not be None"),
    differentiable=[0],
)

record(
    "one_hot",
    call(indices(7, below=4), depth=4),
    call(indices(2, 3, below=4, dtype="int64"), depth=5, on_value=0.9, off_value=-1, dtype="float64"),
    call(array([-1, 0, 2.7, 3]), depth=3, dtype="int32"),
    call(indices(3, below=2), depth=-1).fails("depth"),
)

record(
    "gather_nd",
    call(floats(4, 4), indices(2, 7, below=4)),
    call(floats(3, 4, 5), indices(1, 2, 3, below=3, dtype="int32")),
    call(floats(3, 4, 2, dtype="float64"), array([[0, 2, 0], [3, 1, 3]], "int64")),
    call(floats(3, 4), array([[-1, 0], [1, -4]])).gradients_by_differences(
        "the original's gradient writes outside the array for negative indices"
    ),
    call(ints(3, 4), array([[1], [2]])),
    call(floats(3, 4), array([[1], [4]])).fails("out of bounds", IndexError, deferred=True),
    call(floats(3), array([[1], [2]])).fails("coordinates for 2 axes"),
    differentiable=[0],
)


def scattered(base, updates, coordinates):
    result = base.copy()
    result[tuple(coordinates.astype(int))] = updates
    return result


IN_PLACE_ONLY = "the original works only in place"

record(
    "_scatter_set_nd",
    *[
        sample.like_numpy(IN_PLACE_ONLY, scattered)
        for sample in [
            call(floats(3, 4), floats(2), array([[0, 2], [3, 1]]), shape=(3, 4)),
            call(floats(3, 4), floats(2, 4), array([[2, -3]], "int32"), shape=(3, 4)),
            call(ints(5), ints(3), array([[1, 4, 1]], "int64"), shape=(5,)),
        ]
    ],
    call(floats(3), floats(1), array([[3]]), shape=(3,)).fails("out of bounds", IndexError, deferred=True),
    call(floats(3), floats(2), array([[1]]), shape=(3,)).fails("but must have"),
    differentiable=[0, 1],
)

record(
    "where",
    call(indices(3, 37, below=2), floats(3, 37), floats(3, 37)),
    call(indices(5, below=2, dtype="int32"), floats(5, 2, dtype="float64"), floats(5, 2, dtype="float64")),
    call(array([0.5, 0, -2, np.nan]), ints(4), ints(4)),
    call(array([1, 0]), array([1, np.nan]), array([np.inf, 2])),
    call(indices(3, below=2), floats(2, 3), floats(2, 3)).fails("but must have"),
    call(indices(3, below=2), floats(3), floats(4)).fails("but must have"),
    differentiable=[1, 2],
)
