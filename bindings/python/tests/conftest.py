"""The tests run on our library: `MXNET_LIBRARY_PATH`, or else the release build.

The fixtures run a function on the original, the library in the wheel:

    def total(values):
        return mx.nd.array(values).sum().asnumpy()

    def test_total(original):
        assert total([1, 2]) == original(total, [1, 2])
"""

import pytest

from libraries import ORIGINAL, OURS, WITHOUT_ONEDNN, Process, load

assert OURS != ORIGINAL, "MXNET_LIBRARY_PATH names the original, which would be compared with itself"
load(OURS)
pytest.register_assert_rewrite("harness")


def pytest_report_header():
    return [f"library: {OURS}", f"original: {ORIGINAL}"]


@pytest.fixture(scope="session")
def original():
    """The original as its users run it, with oneDNN."""
    with Process(ORIGINAL) as process:
        yield process


@pytest.fixture(scope="session")
def original_without_onednn():
    """The original on its own kernels."""
    with Process(ORIGINAL, **WITHOUT_ONEDNN) as process:
        yield process
