"""`mx.np`: reductions, statistics and running sums."""

import numpy as np

from harness import array, distinct, floats, ints, positive, record
from harness.record import np_call as call

FLAGS = array([[0, 1, 1], [0, 0, 0], [1, 1, 1]], "bool")
FLAT = "the original's gradient is zero"

for name in ["_np_sum", "_np_prod", "_npi_mean", "_np_max", "_np_min"]:
    more = {
        "_np_sum": [
            call(FLAGS),
            call(floats(2, 0), axis=1),
            call(floats(), axis=-1),
            call(floats(3), axis=()),
        ],
        "_np_prod": [
            call(ints(4), initial=3).like_numpy(
                "the original has no initial", lambda x: x.prod(dtype="int32") * np.int32(3)
            )
        ],
        "_npi_mean": [call(ints(2, 4), axis=1), call(floats(5), dtype="float64")],
        "_np_max": [call(floats(2, 0), axis=1).fails("no extreme")],
        "_np_min": [call(floats(2), axis=1).fails("axis")],
    }
    record(name, call(distinct(2, 3)), call(distinct(2, 3, 2), axis=(0, -1), keepdims=True), *more[name])
for name in ["_np_all", "_np_any"]:
    record(name, call(FLAGS, axis=1), call(ints(0)))
for name in ["_npi_argmax", "_npi_argmin"]:
    record(
        name,
        call(floats(3, 4)),
        call(floats(3, 4), axis=0),
        call(floats(0)).fails("no extreme"),
        differentiable=[],
    )

for name in ["var", "std"]:
    record(
        f"_npi_{name}",
        call(floats(3, 4), axis=1, ddof=1).gradients_by_differences(FLAT),
        call(ints(5)).like_numpy(
            "the original truncates", lambda x, name=name: np.float32(getattr(np, name)(x))
        ),
    )
record(
    "_npi_average",
    call(floats(2, 3), positive(3), axis=1),
    call(floats(2, 3), positive(2, 3), axis=0, returned=True),
    call(floats(2, 3), weighted=False),
    call(floats(2, 3), positive(2), axis=1).fails("weights"),
    differentiable=[0],
)
record(
    "_npi_percentile",
    call(distinct(2, 3, 2), array([0, 35, 100]), axis=(0, 2), keepdims=True).gradients_by_differences(FLAT),
    *[call(ints(8), q_scalar=40, interpolation=way) for way in ["lower", "higher", "midpoint", "nearest"]],
    call(floats(3), q_scalar=101).fails("from 0 to 100", deferred=True),
    differentiable=[0],
)

record(
    "_np_cumsum",
    call(floats(2, 3)),
    call(floats(2, 3, 2), axis=1),
    call(floats(40, dtype="float16"), axis=0),
    call(array([100, 100], "int8"), dtype="int32"),
)
record("_npi_diff", call(floats(4, 2), n=2, axis=0), call(floats(3), n=-1).fails("'n'"))
record(
    "_npi_ediff1d",
    call(floats(2, 2), floats(2), floats(1), to_begin_arr_given=True, to_end_arr_given=True),
    call(floats(3), to_begin_scalar=1, to_end_scalar=2),
)
record("_npi_polyval", call(floats(3), floats(2, 2)), call(ints(3), ints(4)))
