"""`mx.np`: products, linear systems and norms. `test_numpy.py` checks the factors that are not unique."""

import numpy as np

from harness import array, floats, ints, record
from harness.record import np_call as call

SQUARE = [[4, 1, 0.5], [1, 3, -1], [0.5, -1, 5]]
GENERAL = array([[4, 1, 2], [0, 3, -1], [1, -1, 5]], "float64")
FLOATS_ONLY = "the original multiplies floats alone"
WRONG = "the original's gradient is wrong, or fails"
FLAT = "the original's gradient is zero"


def doubles(*shape):
    return floats(*shape, dtype="float64")


def solved(*inputs, **params):
    return call(*inputs, **params).within("factorisations round differently", 1e-9)


record(
    "_np_dot",
    call(floats(2, 3), floats(2, 3, 4)),
    call(floats(3), floats(3)),
    call(floats(), floats(3)),
    call(ints(2, 3), ints(3, 2)).like_numpy(FLOATS_ONLY, np.dot),
    call(floats(2, 3), floats(2)).fails("cannot multiply"),
)
record(
    "_npi_matmul",
    call(floats(2, 1, 2, 3), floats(3, 3, 2)).gradients_by_differences(WRONG),
    call(floats(3), floats(2, 3, 2)),
    call(floats(2, 0), floats(0, 3)),
    call(floats(2, 2, 2), floats(3, 2, 2)).fails("broadcast"),
)
record("_npi_tensordot", call(floats(2, 3, 4), floats(4, 1, 2), a_axes_summed=(0, -1), b_axes_summed=(2, 0)))
record(
    "_npi_tensordot_int_axes", call(floats(2, 3, 2), floats(3, 2), axes=2), call(floats(2), floats(3), axes=0)
)
record(
    "_npi_einsum",
    call(floats(2, 2, 3), floats(2, 3, 2), subscripts="...ij, ...jk -> ...ik"),
    call(floats(3, 2, 3), subscripts="iji->ji").gradients_by_differences(WRONG),
    call(floats(2, 3), floats(3, 4), floats(4, 2), subscripts="kj,jl,la"),
    call(ints(1, 3), ints(2, 3), subscripts="ij,ij->i"),
    call(floats(2, 3), subscripts="i->i").fails("do not fit"),
)

record("_npi_cholesky", solved(array(SQUARE, "float64")))
record(
    "_npi_solve",
    solved(doubles(2, 3, 3), doubles(2, 3, 2)),
    solved(GENERAL, doubles(3)).gradients_by_differences(WRONG),
    call(array([[1, 2], [2, 4]]), floats(2)).fails("singular", deferred=True),
)
record("_npi_tensorinv", solved(doubles(4, 2, 2), ind=1))
record("_npi_tensorsolve", solved(doubles(2, 4, 2), doubles(4), a_axes=(0, 2)))
record(
    "_npi_pinv",
    solved(doubles(2, 3, 2), array([0, 0.9], "float64")).gradients_by_differences(FLAT),
    differentiable=[0],
)
record("_npi_pinv_scalar_rcond", solved(doubles(2, 3)).gradients_by_differences(FLAT))
record("_npi_eigvalsh", solved(doubles(2, 3, 3), UPLO="U").gradients_by_differences(FLAT))

UNIQUE_TO_SIGN = "signs and orders are free"
record(
    "_npi_svd",
    call(doubles(2, 3)).with_own_draws(UNIQUE_TO_SIGN),
    call(floats(3, 2)).fails("rows"),
    differentiable=[],
)
record("_npi_eigh", call(GENERAL).with_own_draws(UNIQUE_TO_SIGN), differentiable=[])
for name in ["_npi_eig", "_npi_eigvals"]:
    record(
        name,
        call(array(SQUARE)).with_own_draws(UNIQUE_TO_SIGN),
        call(array([[0, -1], [1, 0]])).fails("real eigenvalues", deferred=True),
        differentiable=[],
    )

record(
    "_npi_norm",
    call(floats(2, 3, 2), ord=2, flag=-2),
    call(floats(2, 3), ord=3, axis=(1,), keepdims=True),
    *[
        solved(doubles(3, 2, 2), ord=order, axis=(0, 2), flag=flag).like_numpy(
            "the original's gradient mostly fails, or is wrong",
            lambda x, name=name: np.linalg.norm(x, name, (0, 2)),
        )
        for order, flag, name in [(2, 1, "fro"), (2, 2, "nuc"), (-2, 0, -2), (1, -1, 1), (np.inf, -1, np.inf)]
    ],
    call(floats(2, 2), ord=3).fails("no norm of order 3"),
)
