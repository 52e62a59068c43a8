"""Runs a script on MXNet's own library and on mxrs, and shows the times and any difference in its output."""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from . import frontend, library

NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
#: What differs between any two runs: times of day, durations, rates and addresses.
VOLATILE = [
    r"\d\d:\d\d(:\d\d)?([.,]\d+)?",
    r"(?i)[\d.]+ ?(\w+/s(ec)?|s/\w+|[mnuµ]?s|secs?|seconds?)\b",
    r"(?i)\b(time( cost)?|elapsed|speed|throughput)\s*[:=]\s*[\d.]+",
    r"\b0x[0-9a-f]{8,}",
]
#: The libraries' own messages, and warnings about the frontend's code.
CHATTER = re.compile(r"\[\d\d:\d\d:\d\d\] \S+:\d+: |\[(\S+ )?(ERROR|WARN|INFO|DEBUG) +(mxrs|mxnet)\S*\] ")
MOST_SHOWN = 10
LAST_LINES = 12


@dataclass
class Tolerance:
    relative: float
    absolute: float

    def allows(self, first: str, second: str) -> bool:
        """Whole numbers must be equal. Others may also be rounded to neighbouring last digits."""
        if first.lstrip("+-").isdigit() and second.lstrip("+-").isdigit():
            return first.lstrip("+") == second.lstrip("+")
        decimals = max(len(re.sub(r"^[^.]*\.?|[eE].*", "", text)) for text in (first, second))
        is_fine = decimals >= 3 and "e" not in (first + second).lower()
        rounding = 1.01 * 10.0**-decimals if is_fine and self.relative else 0.0
        slack = max(self.absolute, rounding)
        return math.isclose(float(first), float(second), rel_tol=self.relative, abs_tol=slack)


@dataclass
class Run:
    name: str
    status: int
    seconds: float
    output: list[str]
    log: list[str]


def run(name: str, path: Path, command: Sequence[str], given_input: bytes) -> Run:
    print(f"Running on {name}: {path}", flush=True)
    environment = {"PYTHONHASHSEED": "0", **os.environ, "MXNET_LIBRARY_PATH": str(path), "MXRS_DISABLE": "0"}
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "mxrs.seeded", *command],
        env=environment,
        input=given_input,
        capture_output=True,
        check=False,
    )
    output, log = (text.decode(errors="replace").split("\n") for text in (result.stdout, result.stderr))
    # A progress bar's last state is what stays on the screen.
    output, log = ([line.rstrip().rpartition("\r")[2] for line in lines] for lines in (output, log))
    log = [line for line in log if line and not CHATTER.match(line)]
    return Run(name, result.returncode, time.perf_counter() - start, [line for line in output if line], log)


def agree(first: str, second: str, tolerance: Tolerance, ignored: Sequence[re.Pattern[str]]) -> bool:
    for pattern in ignored:
        first, second = pattern.sub("", first), pattern.sub("", second)
    # Text and numbers alternate. NumPy pads its columns to the widest number.
    left, right = NUMBER.split(first), NUMBER.split(second)
    return (
        len(left) == len(right)
        and all(a.split() == b.split() for a, b in zip(left[::2], right[::2]))
        and all(map(tolerance.allows, left[1::2], right[1::2]))
    )


def differences(
    original: Run, ours: Run, tolerance: Tolerance, ignored: Sequence[re.Pattern[str]]
) -> Iterator[str]:
    streams = {"output": (original.output, ours.output), "log": (original.log, ours.log)}
    for stream, lines in streams.items():
        for number, (first, second) in enumerate(zip_longest(*lines, fillvalue="(no such line)"), 1):
            if not agree(first, second, tolerance, ignored):
                yield f"{stream} line {number}:\n  original  {first}\n  mxrs      {second}"


def main(script: str, arguments: Sequence[str], tolerance: Tolerance, ignore: Sequence[str]) -> int:
    try:
        ignored = [re.compile(pattern) for pattern in [*ignore, *VOLATILE]]
    except re.error as error:
        sys.exit(f"error: --ignore {error.pattern!r} is not a regular expression: {error}")
    folder = frontend.folder()
    if not Path(script).is_file():
        sys.exit(f"error: {script} is not a file.")
    if folder is None:
        sys.exit(f"error: MXNet is not installed. Run: {frontend.INSTALL}")
    if library.is_frontends_own(library.chosen(), folder):
        sys.exit("error: MXNET_LIBRARY_PATH names the original, which would be compared with itself.")

    # Only a redirected file can be given twice without waiting for its end.
    given_input = (
        sys.stdin.buffer.read() if sys.stdin and sys.stdin.seekable() and not sys.stdin.isatty() else b""
    )
    original = run("the original", folder / "libmxnet.so", [script, *arguments], given_input)
    ours = run("mxrs", library.chosen(), [script, *arguments], given_input)
    print(f"\nthe original  {original.seconds:8.2f} s")
    failed = [each for each in (original, ours) if each.status != 0]
    speed = "" if failed else f"  ({original.seconds / ours.seconds:.2f} times the original's speed)"
    print(f"mxrs          {ours.seconds:8.2f} s{speed}\n")
    for each in failed:
        print(
            f"On {each.name} the script {frontend.ending(each.status)}:", *each.log[-LAST_LINES:], sep="\n  "
        )
    if failed:
        return 1

    found = list(differences(original, ours, tolerance, ignored))
    total = max(len(original.output) + len(original.log), len(ours.output) + len(ours.log))
    if found:
        print(*found[:MOST_SHOWN], f"\n{len(found)} of {total} lines differ.", sep="\n")
    elif total:
        print(f"All {total} lines agree, with numbers within --rtol {tolerance.relative:g}.")
    else:
        print("The script printed nothing, so only the times were compared.")
    return 1 if found else 0
