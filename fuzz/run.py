"""Fuzzes the parsers with libFuzzer, through the C API. `make fuzz` prepares the folder and runs this.

The folder holds the instrumented library, Atheris, each parser's corpus, and any input that found a fault.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent / "bindings/python/tests"
#: Some parsers are given each input as a file.
MEMORY = Path("/dev/shm")


def fuzz_here(folder: Path, name: str, seconds: int) -> None:
    sys.path[:0] = [str(TESTS), str(folder / "packages")]
    atheris = importlib.import_module("atheris")
    importlib.import_module("libraries").load(folder / "libmxnet.so")
    parsers: dict[str, Any] = importlib.import_module("harness.parsers").PARSERS
    if name not in parsers:
        sys.exit(f"there is no parser '{name}'; the parsers are {', '.join(parsers)}")
    corpus = folder / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(parsers[name].seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={folder}/{name}-",
        "-timeout=30",
        "-max_len=4096",
    ]
    atheris.Setup([sys.argv[0], *options, str(corpus)], parsers[name])
    atheris.Fuzz()


def fuzz(folder: Path, name: str, seconds: int) -> bool:
    """Runs one fuzzer in a process of its own, and says whether it found nothing."""
    environment = os.environ | {
        "LD_PRELOAD": str(folder / "packages/ubsan_with_fuzzer.so"),
        "MXNET_CPU_MEMORY_LIMIT_MB": "64",
        "MXNET_LOG": "error",
    }
    command = [sys.executable, __file__, str(folder), name, f"--seconds={seconds}", "--here"]
    log = folder / f"{name}.log"
    with (
        tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as scratch,
        log.open("w") as output,
    ):
        run = subprocess.run(command, env=environment, cwd=scratch, stdout=output, stderr=output, check=False)
    lines = log.read_text(errors="replace").splitlines()
    summary = [line for line in lines if "DONE" in line and "cov:" in line]
    is_clean = run.returncode == 0 and bool(summary)
    print(
        f"{name}:",
        *(summary if is_clean else ["FAILED", *lines[-30:]]),
        sep=" " if is_clean else "\n",
        flush=True,
    )
    return is_clean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the parsers; by default, all")
    parser.add_argument("--seconds", type=int, default=300, help="for each")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    folder = arguments.folder.resolve()
    if arguments.here:
        return fuzz_here(folder, arguments.names[0], arguments.seconds)
    sys.path.insert(0, str(TESTS))
    names = arguments.names or importlib.import_module("harness.parsers").PARSERS
    failed = [name for name in names if not fuzz(folder, name, arguments.seconds)]
    if failed:
        sys.exit(f"faults in {', '.join(failed)}; the inputs and logs are in {folder}")


if __name__ == "__main__":
    main()
