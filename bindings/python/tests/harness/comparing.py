"""Comparing what two runs left behind."""

import numpy as np

#: Relative errors: a few roundings of float16, and a modest sum's worth of the others.
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}
#: Where terms cancel, the error follows the array's typical magnitude: this share of it is allowed too.
CANCELLATION = 0.5


def assert_same(actual, expected, tolerance=None):
    """Asserts the same labels, shapes and dtypes, equal integers, and close floats."""
    assert actual.keys() == expected.keys()
    for label, wanted in expected.items():
        got = actual[label]
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, err_msg=label)
            continue
        relative = max(TOLERANCES[wanted.dtype.name], tolerance or 0)
        got, wanted = got.astype("float64"), wanted.astype("float64")
        magnitudes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        typical = np.median(magnitudes) if magnitudes.size else 0
        np.testing.assert_allclose(got, wanted, relative, relative * CANCELLATION * typical, err_msg=label)
