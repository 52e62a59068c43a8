"""The supported Pythons that this machine has, on the PATH or under pyenv."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13"]


def works(python: str) -> bool:
    """pyenv puts a command on the PATH even for a version that is not selected."""
    return (
        subprocess.run([python, "-c", "import ensurepip"], capture_output=True, check=False).returncode == 0
    )


def find_pythons() -> dict[str, str]:
    """By version, oldest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = {}
    for version in VERSIONS:
        candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
        if python := next(filter(works, map(str, filter(None, candidates))), None):
            found[version] = python
    return found
