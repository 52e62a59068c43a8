"""Elementwise formulas with parameters or their own gradients, and comparisons of whole arrays."""

import numpy as np

from harness import array, call, floats, ints, record

HALF, DOUBLE = floats(19, dtype="float16"), floats(2, 1, 3, dtype="float64")

record(
    "hard_sigmoid",
    call(floats(3, 37, low=-4, high=4)),
    call(DOUBLE, alpha=0.75, beta=0.25),
    call(HALF),
    call(array([-3, -2, 0, 2, 3]), alpha=0.25),
    call(floats(0, 3)),
)

record(
    "_contrib_quadratic",
    call(floats(3, 37), a=0.5, b=-2, c=3),
    call(DOUBLE, a=0.25),
    call(HALF, b=2, c=1),
    call(ints(7), a=2, b=1, c=-3),
)

record(
    "_contrib_div_sqrt_dim",
    call(floats(3, 37)),
    call(floats(2, 16, dtype="float64")),
    call(HALF),
)

record(
    "_contrib_gradientmultiplier",
    call(floats(3, 37), scalar=-0.5),
    call(DOUBLE, scalar=3),
    call(HALF, scalar=2),
    loss=True,
)

for name in ["_contrib_round_ste", "_contrib_sign_ste"]:
    record(name, call(floats(3, 37)), call(DOUBLE), call(HALF), call(array([-1.5, 0, 0.5])), loss=True)

record(
    "_identity_with_attr_like_rhs",
    call(floats(3, 4), floats(3, 4)),
    call(ints(5), ints(5)),
    call(floats(3), floats(4)).fails("but must have"),
    differentiable=[0],
)

record(
    "amp_multicast",
    call(floats(3, 4), HALF, num_outputs=2),
    call(floats(3, 4), HALF, ints(3), num_outputs=3, cast_narrow=True),
    call(floats(3), DOUBLE, HALF, num_outputs=3),
    call(DOUBLE, HALF, num_outputs=2).like_numpy(
        "the original takes the first dtype for the widest", lambda *x: x, lambda g, h, *x: [g, h]
    ),
    call(HALF, num_outputs=2).fails("takes 2 inputs"),
    loss=True,
)

NEAR = array([1, 100, np.inf, np.nan]), array([1.001, 100.1, np.inf, np.nan])

record(
    "_contrib_allclose",
    call(*NEAR).in_numpy_shapes(),
    call(*NEAR, rtol=2e-3).in_numpy_shapes(),
    call(*NEAR, rtol=0, atol=0.2).in_numpy_shapes(),
    call(*NEAR, rtol=2e-3, equal_nan=False).in_numpy_shapes(),
    call(ints(3, 4), ints(3, 4), atol=20).in_numpy_shapes(),
    call(HALF, HALF, atol=1).in_numpy_shapes(),
    call(array([1]), array([np.inf]))
    .in_numpy_shapes()
    .like_numpy("the original finds everything close to infinity", lambda a, b: np.uint8(0)),
    call(floats(0), floats(0)).like_numpy("nothing differs", lambda a, b: np.uint8(1)),
    call(floats(3), floats(4)).fails("but must have"),
    differentiable=[],
)
