"""`mx.np`: functions of each element, or of each pair. The classic twins' records try more of their input."""

import numpy as np

from harness import array, floats, ints, nonzero, positive, record
from harness.record import np_call as call

SPECIAL = array([-np.inf, -1, -0.0, 0, 2, np.inf, np.nan])
FLAGS, OTHER_FLAGS = array([0, 0, 1, 1], "bool"), array([0, 1, 0, 1], "bool")
WRONG = "the original's gradient is wrong, or fails"
MIXED = "the original refuses two dtypes"

TWINS = """absolute arccos arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp expm1 fix floor log
log10 log1p log2 negative radians reciprocal rint sign sin sinh sqrt square tan tanh trunc"""

for name in TWINS.split():
    record(f"_npi_{name}", call(floats(5, low=0.1, high=0.9)))
record("_npi_arccosh", call(floats(5, low=1.5)))
for name in ["_np_copy", "_npx_relu", "_npx_sigmoid"]:
    record(name, call(floats(5)))
for name in ["add", "subtract", "rsubtract", "multiply", "mod", "rmod", "power", "rpower"]:
    record(f"_npi_{name}_scalar", call(positive(5), scalar=1.5))

for name in ["logical_not", "isnan", "isinf", "isposinf", "isneginf", "isfinite"]:
    record(f"_npi_{name}", call(SPECIAL), differentiable=[])
record("_npi_bitwise_not", call(ints(5)), call(FLAGS), call(floats(2)).fails("integers"))
record(
    "_npi_around",
    call(array([-2.5, -0.5, 0.5, 1.5, 2.4])),
    call(floats(5, dtype="float64"), decimals=2),
    call(array([14, 15, 25, -36], "int32"), decimals=-1).like_numpy(
        "the original truncates", lambda x: x.round(-1)
    ),
)
record("_npi_nan_to_num", call(SPECIAL), call(SPECIAL, nan=3, posinf=4, neginf=-5))

for name in ["add", "subtract", "multiply", "mod", "power", "true_divide"]:
    record(
        f"_npi_{name}",
        call(positive(2, 1), positive(3)),
        call(ints(3, low=1), ints(3, low=1, high=4)),
        call(positive(3), positive(2)).fails("broadcast"),
        *[call(ints(3, low=1), positive(dtype="float64")), call(FLAGS, OTHER_FLAGS)] * (name == "add"),
    )
for name in ["hypot", "arctan2", "copysign", "ldexp"]:
    record(f"_npi_{name}", call(nonzero(2, 3), nonzero(3)))
for name in ["true_divide", "arctan2", "copysign", "ldexp"]:
    for side in ["", "r"]:
        plain = call(nonzero(5), scalar=-1.5)
        is_wrong = name == "copysign" or side + name == "rarctan2"
        record(f"_npi_{side}{name}_scalar", plain.gradients_by_differences(WRONG) if is_wrong else plain)

for name in ["lcm", "bitwise_and", "bitwise_or", "bitwise_xor"]:
    on_flags = call(FLAGS, OTHER_FLAGS)
    record(f"_npi_{name}", call(ints(4, 1, low=-20, high=20), ints(5)), *[on_flags] * (name != "lcm"))
    record(f"_npi_{name}_scalar", call(ints(7), scalar=6.0), call(floats(2), scalar=1).fails("integers"))

for name in ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]:
    compare = getattr(np, name)
    record(
        f"_npi_{name}",
        call(SPECIAL, array([[0], [2]])),
        call(ints(6), floats(6)).like_numpy(MIXED, compare),
        differentiable=[],
    )
    record(
        f"_npi_{name}_scalar",
        call(array([0, 0.1, 1]), scalar=0.1),
        call(array([0, 1], "int32"), scalar=0.5).like_numpy(
            "the original drops the number's fraction", lambda x, compare=compare: compare(x, 0.5)
        ),
        differentiable=[],
    )

record("_npi_where", call(array([[0], [1]], "bool"), floats(3), floats(2, 3)))
record("_npi_where_lscalar", call(FLAGS, floats(2, 4), scalar=7).gradients_by_differences(WRONG))
record("_npi_where_rscalar", call(FLAGS, floats(2, 4), scalar=7).gradients_by_differences(WRONG))
record("_npi_where_scalar2", call(FLAGS, x=2, y=3))
record(
    "_npx_constraint_check",
    call(array([1, 1], "bool")),
    call(FLAGS, msg="it broke").fails("it broke", ValueError, deferred=True),
)


def assigned(data, mask, value):
    data = data.copy()
    data[:, mask] = value
    return data


IN_PLACE = "the original works only in place"
record(
    "_npi_boolean_mask_assign_scalar",
    call(floats(2, 4, 2), FLAGS, value=9, start_axis=1).like_numpy(
        IN_PLACE, lambda x, mask: assigned(x, mask, 9)
    ),
    call(floats(3), FLAGS, value=9, start_axis=0).fails("mask"),
)
record(
    "_npi_boolean_mask_assign_tensor",
    call(floats(2, 4, 3), OTHER_FLAGS, floats(2, 2, 3), start_axis=1).like_numpy(IN_PLACE, assigned),
    call(floats(2, 4, 3), OTHER_FLAGS, floats(3), start_axis=1).like_numpy(IN_PLACE, assigned),
    call(floats(4), FLAGS, floats(3), start_axis=0).fails("one element for each", deferred=True),
)
