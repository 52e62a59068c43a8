"""The installed frontend, seen without importing it."""

from __future__ import annotations

import importlib.util
import signal
from pathlib import Path

INSTALL = "pip install --no-deps mxnet==1.9.1"


def folder() -> Path | None:
    spec = importlib.util.find_spec("mxnet")
    return Path(spec.origin).parent if spec and spec.origin else None


def ending(status: int) -> str:
    """How a process that used it ended."""
    return f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
