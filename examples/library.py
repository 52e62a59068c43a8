"""Which libmxnet.so the frontend has loaded."""

from pathlib import Path

import mxnet as mx

#: The library that ships in the mxnet wheel.
ORIGINAL = Path(mx.__file__).with_name("libmxnet.so").resolve()


class DemoError(Exception):
    """A failure that needs no traceback: its message says what to do."""


def require_library(expected: Path) -> None:
    """The frontend falls back to its own library when it cannot use `MXNET_LIBRARY_PATH`."""
    loaded = Path(mx.base._LIB._name).resolve()
    if loaded != expected.resolve():
        raise DemoError(f"MXNet loaded {loaded}, not {expected}. Is MXNET_LIBRARY_PATH an absolute path?")
