"""Puts the library into the wheel.

`MXRS_WHEEL_LIBRARY` names one that is already built, and `MXRS_WHEEL_PLATFORM` the tag of its platform.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build_library(root: str) -> str:
    if sys.platform != "linux":
        sys.exit("error: the mxrs package is for Linux only.")
    if shutil.which("cargo") is None:
        sys.exit("error: building mxrs needs Rust 1.94 or later (https://rustup.rs). A wheel needs none.")
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout
    built = [name for line in messages.splitlines() for name in json.loads(line).get("filenames", [])]
    return str(next(name for name in built if name.endswith("libmxnet.so")))


class LibraryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("error: mxrs cannot be installed as editable. Set MXNET_LIBRARY_PATH to a newer build.")
        library = os.environ.get("MXRS_WHEEL_LIBRARY") or build_library(self.root)
        platform = os.environ.get("MXRS_WHEEL_PLATFORM") or re.sub(r"[-.]", "_", sysconfig.get_platform())
        build_data["force_include"][library] = "mxrs/libmxnet.so"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
