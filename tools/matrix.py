"""Installs the package into fresh environments outside the checkout, and uses it there as a user would."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from pythons import find_pythons

ROOT = Path(__file__).resolve().parents[1]
DIGITS = "import digits, pathlib; digits.train_save_and_reload(pathlib.Path())"
UNHOOKED = (
    "import importlib.util as u; assert type(u.find_spec('mxnet').loader).__name__ == 'SourceFileLoader'"
)


class Row(NamedTuple):
    source: str
    python: str
    numpy: str
    frontend: str

    def __str__(self) -> str:
        return f"{self.source}-python{self.python}-numpy{self.numpy}-mxnet{self.frontend}"


def rows(newest: str) -> list[Row]:
    return [
        Row("wheel", "3.11", "1.26", "1.9.1"),
        Row("wheel", newest, "2", "1.9.1"),
        Row("wheel", "3.9", "1.23", "1.6.0"),
        Row("wheel", "3.10", "2", "1.5.1.post0"),
        Row("wheel", "3.12", "1.26", "1.7.0.post2"),
        Row("wheel", newest, "2", "1.8.0.post0"),
        Row("git", "3.11", "1.26", "1.9.1"),
        Row("git", newest, "2", "1.9.1"),
    ]


def check(row: Row, python: str, wheel: Path, folder: Path) -> None:
    dropped = ("MXNET_", "MXRS_DISABLE", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}

    def run(*arguments: str | Path, python: str | Path = folder / "env/bin/python") -> None:
        subprocess.run([python, *arguments], cwd=folder, env=environment, check=True)

    pip = ("-m", "pip", "--quiet", "--disable-pip-version-check")
    package = wheel if row.source == "wheel" else f"git+{ROOT.as_uri()}"
    for name in ("examples/digits.py", "examples/library.py", "bindings/python/tests/installed.py"):
        shutil.copy(ROOT / name, folder)
    run("-m", "venv", "env", python=python)
    run(*pip, "install", "--no-compile", package, f"numpy=={row.numpy}.*", "scikit-learn", "tqdm")
    run(*pip, "install", "--no-compile", "--no-deps", f"mxnet=={row.frontend}")
    run("-m", "mxrs", "doctor")
    run("installed.py")
    run("-c", DIGITS)
    run(*pip, "uninstall", "--yes", "mxrs")
    run("-c", UNHOOKED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("patterns", nargs="*", help="run only the rows whose names contain one of these")
    given = parser.parse_args()
    pythons, outcomes = find_pythons(), {}
    for row in rows(newest=list(pythons)[-1]):
        if given.patterns and not any(pattern in str(row) for pattern in given.patterns):
            continue
        if row.python not in pythons:
            outcomes[row] = f"skipped: this machine has no Python {row.python}"
            continue
        print(f"\n== {row}", flush=True)
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(row, pythons[row.python], given.wheel.resolve(), Path(folder))
            outcomes[row] = "passed"
        except subprocess.CalledProcessError:
            outcomes[row] = "FAILED"
    print("", *(f"{row}: {outcome}" for row, outcome in outcomes.items()), sep="\n")
    sys.exit("FAILED" in outcomes.values() or "passed" not in outcomes.values())


if __name__ == "__main__":
    main()
