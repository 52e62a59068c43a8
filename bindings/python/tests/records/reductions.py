"""Reductions along axes, and matrix products."""

import numpy as np

from harness import array, call, distinct, floats, ints, nonzero, record

NO_FLOAT16 = "the original has no float16 products on the CPU"
WITH_NAN = array([[1, np.nan, 3], [4, 5, 6]])


def reduction(operator, *more, data=floats):
    record(
        operator,
        call(data(3, 7)),
        call(data(3, 37), axis=1),
        call(data(5, 37), axis=0, keepdims=True),
        call(data(2, 3, 4, 5), axis=(0, 2)),
        call(data(2, 3, 4), axis=-2, exclude=True),
        call(data(2, 3), axis=(0, 1), exclude=True),
        call(data(2, 3), axis=(), keepdims=True),
        call(data(2, 1, 3, dtype="float64"), axis=(1, -1)),
        call(data(3, 6, dtype="float16"), axis=1),
        call(ints(3, 4), axis=1),
        call(data(2, 3), axis=2).fails("axis"),
        call(data(2, 3), axis=(1, 1)).fails("axis"),
        *more,
    )


LONG = call(floats(3, 20011, low=0), axis=1)
reduction("sum", LONG, call(floats(20011, 3, low=0), axis=0), call(floats(0, 3), axis=0), call(WITH_NAN))
reduction(
    "mean",
    LONG,
    call(floats(50000, low=1, dtype="float16")).widened("the original overflows"),
    call(floats(0, 3), axis=0),
)
reduction("nansum", call(WITH_NAN, axis=1))
reduction("nanprod", call(WITH_NAN, axis=1), data=nonzero)
reduction(
    "prod",
    call(array([[2, 0, 3], [0, 0, 4]]), axis=1).gradients_by_differences("the original divides by zero"),
    data=nonzero,
)

for name in ["max", "min"]:
    reduction(
        name,
        call(distinct(3, 20011), axis=1),
        call(array([[1, 1, -1, -1], [0, 0, 0, 0]]), axis=1),
        call(WITH_NAN, axis=1),
        call(floats(0, 3), axis=0).fails("has no extreme"),
        data=distinct,
    )

record(
    "norm",
    call(floats(3, 37)),
    call(floats(3, 37), axis=1, keepdims=True),
    call(floats(2, 3, 4), ord=1, axis=(0, 2)),
    call(floats(4, 3, dtype="float64"), axis=0),
    call(floats(19, dtype="float16")),
    call(floats(3, 4), axis=1, out_dtype="float64").like_numpy(
        "the original fails on another out_dtype", lambda x: np.linalg.norm(x.astype("float64"), axis=1)
    ),
    call(array([[3e30, 4e30], [3e-30, 4e-30]]), axis=1),
    call(array([0, 0, 0])),
    call(array([0, -1, 2]), ord=1),
    call(floats(3), ord=3).fails("must be 1 or 2"),
)

for name in ["argmax", "argmin"]:
    record(
        name,
        call(floats(5, 37), axis=1),
        call(floats(37, 5), axis=0, keepdims=True),
        call(floats(2, 3, 4, dtype="float64"), axis=-2),
        call(floats(7), axis=0),
        call(ints(6, 40, low=0, high=3, dtype="float32"), axis=1),
        call(ints(3, 9), axis=1),
        call(WITH_NAN, axis=1),
        call(floats(3, 9)),
        call(floats(2, 3), axis=2).fails("axis"),
        call(floats(2, 0), axis=1).fails("has no extreme"),
    )

record(
    "dot",
    call(floats(3, 4), floats(4, 5)),
    call(floats(9, 9), floats(9, 9)),
    call(floats(67, 131), floats(131, 53)),
    call(floats(1, 300), floats(300, 70)),
    call(floats(70, 300), floats(300, 1)),
    call(floats(19, 7), floats(19, 35), transpose_a=True),
    call(floats(7, 19), floats(35, 19), transpose_b=True),
    call(floats(19, 7), floats(35, 19), transpose_a=True, transpose_b=True),
    call(floats(37), floats(37)),
    call(floats(3, 4), floats(4)),
    call(floats(4), floats(4, 3)),
    call(floats(2, 3, 4), floats(4, 2, 5)),
    call(floats(4, 2, 3), floats(2, 5, 4), transpose_a=True, transpose_b=True),
    call(floats(5, 9, dtype="float64"), floats(9, 6, dtype="float64")),
    call(floats(5, 9, dtype="float16"), floats(9, 6, dtype="float16")).widened(NO_FLOAT16),
    call(floats(2, 0), floats(0, 3)).like_numpy("the original cannot sum over nothing", np.dot),
    call(floats(3, 4), floats(5, 3)).fails("cannot multiply shapes"),
    call(ints(2, 2), ints(2, 2)).fails("must be a float"),
)

record(
    "batch_dot",
    call(floats(3, 4, 5), floats(3, 5, 19)),
    call(floats(2, 5, 4), floats(2, 5, 3), transpose_a=True),
    call(floats(2, 4, 5), floats(2, 3, 5), transpose_b=True),
    call(floats(2, 3, 4, 4), floats(2, 3, 4, 4), transpose_a=True, transpose_b=True),
    call(floats(2, 3, 4, dtype="float64"), floats(2, 4, 1, dtype="float64")),
    call(floats(2, 3, 4, dtype="float16"), floats(2, 4, 2, dtype="float16")).widened(NO_FLOAT16),
    call(floats(2, 3, 4), floats(3, 4, 5)).fails("cannot multiply shapes"),
    call(floats(3, 4), floats(4, 5)).fails("at least three axes"),
)
