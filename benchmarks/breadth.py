"""Time many operators and networks beside the original, and list those that are slower.

    breadth.py LIB [PATTERN ...] [--threads N] [--cpu-time] [--cases SCRIPT] [--all]

A case is `operator/size`, or `zoo:network/mode`; with `/gradient` it is recorded and differentiated.
A PATTERN is a regular expression that chooses cases. The two libraries take turns, and the best turn counts.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import sys
from contextlib import closing
from pathlib import Path

from processes import HERE, Child, original_library


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; use it with --threads 1")
    parser.add_argument(
        "--cases", type=Path, default=HERE / "breadth_cases.py", help="the script that has them"
    )
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--all", action="store_true", help="list the faster cases too")
    args = parser.parse_intermixed_args()

    def start(library: Path) -> Child:
        command = [sys.executable, str(args.cases), "cpu" if args.cpu_time else "wall"]
        return Child(command, MXNET_LIBRARY_PATH=str(library), OMP_NUM_THREADS=str(args.threads))

    ratios, library = [], args.library.resolve(strict=True)
    with closing(start(original_library())) as old, closing(start(library)) as new:
        if new.greeting["library"] != str(library):
            sys.exit(f"loaded {new.greeting['library']}")
        print(f"{'case':52}{'original, ms':>14}{'ours, ms':>12}  speed-up")
        for name in new.greeting["cases"]:
            if any(re.search(pattern, name) for pattern in args.patterns):
                theirs, ours = map(min, zip(*[(old.turn(name), new.turn(name)) for _ in range(args.turns)]))
                ratios.append(theirs / ours)
                if args.all or ours > theirs:
                    print(f"{name:52}{theirs * 1e3:14.3f}{ours * 1e3:12.3f}{ratios[-1]:9.2f}x", flush=True)
    if not ratios:
        sys.exit("no case matches")
    slower = sum(ratio < 1 for ratio in ratios)
    print(f"{len(ratios)} cases: median speed-up {statistics.median(ratios):.2f}, {slower} slower")
    return 0


if __name__ == "__main__":
    sys.exit(main())
