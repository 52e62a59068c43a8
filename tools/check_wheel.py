"""Fails where a wheel would not load, or would not run, on every machine that its name promises."""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

LARGEST_LIBRARY = 25_000_000
OLDEST_GLIBC = 17
#: The first x86-64 processors. Without SSE3 and later, an instruction outside run-time dispatch is illegal.
BASELINE = "qemu64,-sse3,-cx16,-lahf-lm"
SMOKE_TEST = Path(__file__).with_name("smoke_test.c")


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} ended with status {result.returncode}:\n{result.stderr}")
    return result.stdout


def faults(wheel: Path, library: Path) -> Iterator[str]:
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    tag = re.search(r'platform tag: "manylinux_2_(\d+)_', report)
    if not tag or int(tag[1]) > OLDEST_GLIBC:
        yield f"it needs more than glibc 2.{OLDEST_GLIBC}: {report}"
    if library.stat().st_size > LARGEST_LIBRARY:
        yield f"the library has {library.stat().st_size} bytes"
    if not re.search(r"GNU_STACK.* RW ", run("readelf", "--program-headers", "--wide", library)):
        yield "the library asks for an executable stack"
    dynamic = run("readelf", "--dynamic", library)
    yield from (f"the library lacks {mark}" for mark in ("[libmxnet.so]", "NODELETE") if mark not in dynamic)


def run_on_baseline(library: Path) -> None:
    """A disassembly cannot tell which instructions are behind a check. A processor without them can."""
    if shutil.which("qemu-x86_64") is None:
        sys.exit("error: install qemu-user, to check the wheel on the oldest x86-64 processor.")
    program, folder = library.with_name("smoke_test"), library.parent
    include = SMOKE_TEST.parents[1] / "include"
    run(
        "cc", SMOKE_TEST, "-o", program, "-I", include, "-L", folder, f"-Wl,-rpath,{folder}", "-lmxnet", "-lm"
    )
    run("qemu-x86_64", "-cpu", BASELINE, program)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        library = Path(archive.extract("mxrs/libmxnet.so", folder))
        if found := list(faults(wheel, library)):
            sys.exit("\n".join(f"{wheel}: {fault}" for fault in found))
        if wheel.stem.endswith("x86_64"):
            run_on_baseline(library)
        print(f"{wheel} is sound; its library has {library.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
