"""Which library the frontend gets."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

BUNDLED = Path(__file__).resolve().with_name("libmxnet.so")


def chosen() -> Path:
    """The user's choice, or else the library in this package."""
    given = os.environ.get("MXNET_LIBRARY_PATH")
    return Path(given).expanduser().absolute() if given else BUNDLED


def require(library: Path) -> None:
    """Loads a library, or says why not. The frontend would take its own instead."""
    try:
        ctypes.CDLL(str(library), ctypes.RTLD_LOCAL)
    except OSError as error:
        if library == BUNDLED:
            remedy = "Install mxrs again, or set MXRS_DISABLE=1 to use MXNet's own library."
        else:
            remedy = "MXNET_LIBRARY_PATH names it: correct that variable, or unset it."
        raise ImportError(f"mxrs cannot load {library} ({error}). {remedy}") from None


def is_frontends_own(library: Path, frontend: Path) -> bool:
    return library.resolve().parent == frontend.resolve()
