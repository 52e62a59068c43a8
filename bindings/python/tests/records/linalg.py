"""Linear algebra."""

from dataclasses import replace
from itertools import product

import numpy as np

from harness import array, call, floats, ints, positive, record

NO_HALF = "the original has no float16 linear algebra"
DOUBLE_INSIDE = "the original factorises in float32, and we in float64"
NO_GRADIENT = "the original has no gradient"
BOTH = (False, True)


def regular(*shape, dtype="float32"):
    """Matrices that are far from singular, as are their triangles."""
    plain = floats(*shape, low=-1, high=1, dtype=dtype)
    signs = np.where(np.arange(shape[-1]) % 3 == 1, -1, 1)
    diagonal = np.eye(*shape[-2:]) * signs * (1 + shape[-1] ** 0.5)
    return replace(plain, generate=lambda rng: plain.generate(rng) + diagonal)


def shuffled(*shape, dtype="float32"):
    """Regular matrices that need pivoting."""
    plain = regular(*shape, dtype=dtype)
    return replace(plain, generate=lambda rng: np.roll(plain.generate(rng), 1, -2))


def symmetric(*shape, dtype="float32"):
    """Positive definite, with eigenvalues far apart. Not generic, since a step would break the symmetry."""

    def generate(rng):
        noise = rng.uniform(-0.5, 0.5, shape)
        return noise + np.swapaxes(noise, -1, -2) + np.diag(shape[-1] ** 0.5 + 2.0 * np.arange(shape[-1]))

    return replace(floats(*shape, dtype=dtype), generate=generate, is_generic=False)


def factorising(*inputs, **params):
    return call(*inputs, **params).within(DOUBLE_INSIDE, 5e-5)


def half(*inputs, **params):
    return call(*inputs, **params).widened(NO_HALF)


def factors(transpose_a, transpose_b):
    return floats(2, *((4, 3) if transpose_a else (3, 4))), floats(2, *((5, 4) if transpose_b else (4, 5)))


record(
    "_linalg_gemm",
    *(
        call(*factors(a, b), floats(2, 3, 5), transpose_a=a, transpose_b=b, alpha=1.5, beta=-0.5)
        for a, b in product(BOTH, BOTH)
    ),
    call(floats(3, 2, 4), floats(4, 2, 5), floats(3, 2, 5), axis=0),
    call(array([[1, 2]]), array([[3], [4]]), array([[np.nan]]), beta=0),
    half(*(floats(3, 3, dtype="float16") for _ in range(3)), alpha=2),
    call(floats(3, 4), floats(4, 5), floats(3, 4)).fails("shape"),
)
record(
    "_linalg_gemm2",
    *(call(*factors(a, b), transpose_a=a, transpose_b=b) for a, b in product(BOTH, BOTH)),
    call(floats(3, 4, dtype="float64"), floats(4, 2, dtype="float64"), alpha=0.3),
    call(floats(2, 4, 3, 5), floats(2, 6, 3, 4), axis=-3, transpose_a=True, transpose_b=True),
    half(floats(2, 3, 40, dtype="float16"), floats(2, 40, 2, dtype="float16")),
    call(floats(3, 4), floats(3, 4)).fails("cannot multiply shapes (3, 4) and (3, 4)"),
    call(floats(3, 4), floats(4, 3), axis=1).fails("axis is 1"),
    call(floats(3), floats(3)).fails("at least 2 axes"),
    call(ints(2, 2), ints(2, 2)).fails("must be a float"),
)
record(
    "_linalg_syrk",
    call(floats(2, 3, 4), alpha=0.5),
    call(floats(3, 4, dtype="float64"), transpose=True),
    half(floats(3, 4, dtype="float16")),
    call(floats(3)).fails("at least 2 axes"),
)
record(
    "khatri_rao",
    call(floats(3, 2)).gradients_by_differences(NO_GRADIENT),
    call(floats(3, 2), floats(2, 2), floats(4, 2)).gradients_by_differences(NO_GRADIENT),
    call(floats(3, 2), floats(2, 3)).fails("input 'arg1' has shape (2, 3)"),
)

for name in ["_linalg_trmm", "_linalg_trsm"]:
    record(
        name,
        *(
            factorising(
                regular(2, 4, 4),
                floats(2, *((3, 4) if right else (4, 3))),
                transpose=transpose,
                rightside=right,
                lower=lower,
                alpha=1.5,
            )
            for transpose, right, lower in product(BOTH, BOTH, BOTH)
        ),
        call(regular(70, 70, dtype="float64"), floats(70, 33, dtype="float64")),
        half(regular(3, 3, dtype="float16"), floats(3, 2, dtype="float16")),
        call(floats(3, 4), floats(4, 2)).fails("must hold square matrices"),
        call(floats(3, 3), floats(4, 2)).fails("input 'B' has shape (4, 2)"),
    )

record(
    "_linalg_potrf",
    factorising(symmetric(2, 4, 4)),
    factorising(symmetric(300, 3, 3), lower=False),
    call(symmetric(70, 70, dtype="float64")).within("tiny elements come from cancellation", 1e-10),
    factorising(array([[4, 99], [2, 5]])),
    half(symmetric(3, 3, dtype="float16")),
    call(array([[1, 2], [2, 1]])).fails("not positive definite", deferred=True),
    call(array(-np.eye(20))).fails("not positive definite", deferred=True),
    call(array([[1, 0], [0, 0]])).fails("not positive definite", deferred=True),
    call(floats(2, 3)).fails("must hold square matrices"),
)
record(
    "_linalg_potri",
    factorising(regular(2, 4, 4)),
    call(regular(5, 5, dtype="float64"), lower=False),
    half(regular(3, 3, dtype="float16")),
    call(array([[1, 0], [2, 0]])).fails("singular", deferred=True),
)
record(
    "_linalg_inverse",
    factorising(shuffled(2, 3, 4, 4)),
    call(shuffled(40, 40, dtype="float64")),
    half(shuffled(3, 3, dtype="float16")),
    call(array([[1, 2], [2, 4]])).fails("singular", deferred=True),
    call(floats(3)).fails("at least 2 axes"),
)

SOME_SINGULAR = array(
    [[[1, 2, 3], [2, 4, 6], [0, 0, 1]], [[0, 1, 0], [2, 0, 0], [0, 0, 4]], np.zeros((3, 3))]
)

for name in ["_linalg_det", "_linalg_slogdet"]:
    record(
        name,
        factorising(shuffled(2, 3, 4, 4)),
        call(shuffled(5, 5, dtype="float64")),
        call(shuffled(3, 3, dtype="float64")).in_numpy_shapes(),
        call(SOME_SINGULAR),
        call(floats(2, 0, 0)).like_numpy(
            "the original leaves the determinant of an empty matrix unset",
            np.linalg.det if name == "_linalg_det" else np.linalg.slogdet,
        ),
        half(shuffled(3, 3, dtype="float16")),
        call(floats(2, 3)).fails("must hold square matrices"),
    )

record(
    "_linalg_gelqf",
    factorising(shuffled(2, 3, 5)),
    call(regular(4, 4, dtype="float64")),
    call(regular(40, 50, dtype="float64")),
    call(array([[2, 0, 0], [1, -3, 0]])),
    half(regular(2, 3, dtype="float16")),
    call(floats(3, 2)).fails("has 3 rows"),
)
record(
    "_linalg_syevd",
    factorising(symmetric(2, 4, 4)),
    call(symmetric(40, 40, dtype="float64")).within("small elements of eigenvectors are less exact", 1e-9),
    call(array([[3]])),
    factorising(array([[4, 99], [2, 5]])),
    half(symmetric(3, 3, dtype="float16")),
    call(array([[1, 2, 3], [2, np.nan, 1], [3, 1, 1]])).fails("did not converge", deferred=True),
    call(floats(2, 3)).fails("must hold square matrices"),
)

record(
    "_linalg_sumlogdiag",
    call(positive(2, 3, 4, 4)),
    call(positive(3, 3, dtype="float64")),
    half(positive(2, 3, 3, dtype="float16")),
    call(positive(2, 3)).fails("must hold square matrices"),
)
record(
    "_linalg_extractdiag",
    *(call(floats(2, 4, 4), offset=offset) for offset in [0, 1, -3]),
    half(floats(3, 3, dtype="float16")),
    call(floats(3, 3), offset=3).fails("offset is 3"),
)
record(
    "_linalg_makediag",
    *(call(floats(2, 3), offset=offset) for offset in [0, 1, -2]),
    half(floats(3, dtype="float16")),
    call(floats(3), offset=-(2**62)).fails("too large"),
)
TRIANGLES = [{}, {"lower": False}, {"offset": 1}, {"offset": -2, "lower": False}]
record(
    "_linalg_extracttrian",
    *(call(floats(2, 4, 4), **params) for params in TRIANGLES),
    call(floats(37, 37, dtype="float64")),
    call(floats(3, 3), offset=-3).fails("offset is -3"),
)
record(
    "_linalg_maketrian",
    *(call(floats(2, 6), **params) for params in TRIANGLES),
    half(floats(10, dtype="float16")),
    call(floats(2, 5)).fails("the last axis has 5 elements"),
)
