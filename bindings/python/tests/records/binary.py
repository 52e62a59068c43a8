"""Arithmetic on arrays of one shape, on arrays that broadcast, and on an array and a number."""

import numpy as np

from harness import array, call, floats, ints, nonzero, positive, record


def small_ints(*shape, dtype="int32"):
    return ints(*shape, low=1, high=6, dtype=dtype)


def tied(*shape, dtype="float32"):
    """Few values, zero among them, so that many pairs are equal."""
    return ints(*shape, low=-1, high=2, dtype=dtype)


def same_shape(operator, *more, lhs=floats, rhs=floats):
    record(
        operator,
        call(lhs(3, 37), rhs(3, 37)),
        call(lhs(2, 1, 3, dtype="float64"), rhs(2, 1, 3, dtype="float64")),
        call(lhs(19, dtype="float16"), rhs(19, dtype="float16")),
        call(small_ints(19), small_ints(19)),
        call(lhs(0, 3), rhs(0, 3)),
        call(lhs(2, 3), rhs(3, 2)).fails("but must have"),
        call(lhs(2), rhs(2, dtype="float64")).fails("dtype"),
        *more,
    )


def broadcasting(operator, *more, lhs=floats, rhs=floats):
    record(
        operator,
        call(lhs(3, 37), rhs(3, 37)),
        call(lhs(3, 1), rhs(1, 37)),
        call(lhs(2, 3, 4, 5), rhs(3, 1, 1)),
        call(lhs(1), rhs(4, 5)),
        call(lhs(2, 1, 3, dtype="float64"), rhs(4, 1, dtype="float64")),
        call(lhs(2, 9, dtype="float16"), rhs(9, dtype="float16")),
        call(small_ints(4, 1, dtype="int64"), small_ints(5, dtype="int64")),
        call(lhs(), rhs(3)),
        call(lhs(2, 3), rhs(2)).fails("could not be broadcast"),
        call(lhs(2), small_ints(2)).fails("dtype"),
        *more,
    )


def with_scalar(operator, *more, data=floats):
    record(
        operator,
        call(data(3, 37), scalar=1.5, is_int=False),
        call(data(5), scalar=2, is_int=True),
        call(data(2, 1, 3, dtype="float64"), scalar=0.7, is_int=False),
        call(data(19, dtype="float16"), scalar=1.5, is_int=False),
        call(small_ints(19), scalar=3, is_int=True),
        call(data(0, 3), scalar=2),
        call(data(2), scalar="two").fails("scalar"),
        *more,
    )


def all_forms(names, lhs=floats, rhs=floats):
    same_shape(names[0], lhs=lhs, rhs=rhs)
    broadcasting(names[1], lhs=lhs, rhs=rhs)
    with_scalar(names[2], data=lhs)


WRAPS = call(array([200, 100], "uint8"), array([200, 101], "uint8"))
PROMOTES = call(ints(7), scalar=2.5, is_int=False)
EMPTY = call(floats(0, 3), floats(1, 3)).gradients_by_differences(
    "the original crashes, or leaves them unwritten"
)
LARGE = call(floats(3, 20011), floats(20011))

for plain, broadcast, scalar in [
    ("elemwise_add", "broadcast_add", "_plus_scalar"),
    ("elemwise_sub", "broadcast_sub", "_minus_scalar"),
    ("elemwise_mul", "broadcast_mul", "_mul_scalar"),
]:
    same_shape(plain, WRAPS)
    broadcasting(broadcast, WRAPS, EMPTY, LARGE)
    with_scalar(
        scalar, PROMOTES, call(array([200, 3], "uint8"), scalar=100), call(array([1, 0], "bool"), scalar=2)
    )

record("_grad_add", call(floats(3, 37), floats(3, 37)), call(ints(3), ints(3)), differentiable=[])
with_scalar("_rminus_scalar", PROMOTES)

SIGNED = call(array([7, -7, 7, -7, 0], "int32"), array([2, 2, -2, -2, 3], "int32"))
BY_ZERO = call(array([1, -1, 0], "int32"), array([0, 0, 0], "int32"))
same_shape(
    "elemwise_div",
    SIGNED,
    BY_ZERO.like_numpy("the original crashes", np.floor_divide),
    call(array([1, -1, 0]), array([0, 0, 0])),
    rhs=nonzero,
)
broadcasting("broadcast_div", SIGNED, rhs=nonzero)
with_scalar("_div_scalar", PROMOTES)
with_scalar("_rdiv_scalar", data=nonzero)

same_shape("_mod", SIGNED, BY_ZERO, rhs=nonzero)
broadcasting("broadcast_mod", SIGNED, rhs=nonzero)
with_scalar("_mod_scalar", call(floats(9), scalar=-0.75))
with_scalar("_rmod_scalar", data=nonzero)

NAN_AT_ZERO = "the original gives NaN for a base of zero"
same_shape(
    "_power",
    call(array([-2, 2]), array([3, 0])),
    call(array([0, 0]), array([2, 1])).gradients_like_numpy(
        NAN_AT_ZERO, lambda head, *_: [head * [0, 1], head * 0]
    ),
    lhs=positive,
)
broadcasting("broadcast_power", lhs=positive)
with_scalar(
    "_power_scalar",
    call(floats(9), scalar=3),
    call(array([0, 1]), scalar=2),
    call(array([0, 1]), scalar=0).gradients_by_differences(NAN_AT_ZERO),
    call(nonzero(9), scalar=-2),
    data=positive,
)
with_scalar("_rpower_scalar")

all_forms(["_hypot", "broadcast_hypot", "_hypot_scalar"])

for name in ["maximum", "minimum"]:
    same_shape(f"_{name}", call(tied(30), tied(30)), call(array([np.nan, 1]), array([1, np.nan])))
    broadcasting(f"broadcast_{name}", call(tied(6, 1), tied(5)))
    with_scalar(f"_{name}_scalar", call(tied(30), scalar=0))

for name in [
    *["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"],
    *["logical_and", "logical_or", "logical_xor"],
]:
    with_nan = call(array([np.nan, np.nan, 1, 0]), array([np.nan, 0, np.nan, np.nan]))
    same_shape(f"_{name}", with_nan, lhs=tied, rhs=tied)
    broadcasting(f"broadcast_{name}", lhs=tied, rhs=tied)
    with_scalar(f"_{name}_scalar", call(tied(30), scalar=0), call(tied(30), scalar=1), data=tied)

record(
    "add_n",
    call(floats(3, 5)),
    call(floats(3, 37), floats(3, 37), floats(3, 37)),
    call(*[floats(4, dtype="float64")] * 23),
    call(*[floats(9, dtype="float16")] * 3),
    call(ints(5), ints(5)),
    call(floats(0, 2), floats(0, 2)),
    call(floats(2), floats(3)).fails("but must have"),
    call(floats(2), ints(2)).fails("dtype"),
)
