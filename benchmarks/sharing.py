"""Time a libmxnet beside the original on one thread, on more threads than cores, and in several processes.

    sharing.py LIB [WORKLOAD ...] [--turns 3]

Both libraries get the same setting. The processes of one library run at once, while the other's are stopped,
and a time is for one step of any of them. The workloads are speed.py's.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from processes import HERE, Child, original_library
from speed import ORIGINAL, OURS, check_agreement, fastest_in_original, print_row, require_library

WORKLOADS = ["resnet50_b1", "mobilenetv2_b1", "bert4_forward", "lstm_forward", "lenet_train", "mlp_train"]
CORES = len(os.sched_getaffinity(0))
#: Processes, and the threads of each.
SETTINGS = [(1, CORES), (1, 1), (1, 4 * CORES), (3, CORES)]
#: Long beside a step, so that the processes overlap nearly throughout.
TURN_SECONDS = 1


def measure(library: Path, workload: str, processes: int, threads: int, rounds: int) -> tuple[float, float]:
    """Our seconds per step, and the speed-up."""
    with ExitStack() as stack:

        def start(library: Path, workload: str) -> list[Child]:
            command = [sys.executable, str(HERE / "workloads.py"), workload]
            settings = {
                "MXNET_LIBRARY_PATH": library,
                "OMP_NUM_THREADS": threads,
                "TURN_SECONDS": TURN_SECONDS,
            }
            environment = {name: str(value) for name, value in settings.items()}
            return [stack.enter_context(closing(Child(command, **environment))) for _ in range(processes)]

        ours, theirs = start(library, workload), start(original_library(), fastest_in_original(workload))
        require_library(ours[0], library)
        check_agreement({OURS: ours[0], ORIGINAL: theirs[0]}, workload)
        table = [(seconds_per_step(ours), seconds_per_step(theirs)) for _ in range(rounds + 1)][1:]
    return statistics.median(new for new, _ in table), statistics.median(old / new for new, old in table)


def seconds_per_step(children: list[Child]) -> float:
    return 1 / sum(1 / float(turn["seconds"]) for turn in Child.turn_together(children))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_intermixed_args()
    library = args.library.resolve(strict=True)

    print_row(
        "ms (speed-up), by processes x threads", *(f"{count} x {threads}" for count, threads in SETTINGS)
    )
    print("|---" + "|--:" * len(SETTINGS) + "|")
    for name in args.workloads:
        results = [measure(library, name, *setting, args.turns) for setting in SETTINGS]
        print_row(f"`{name}`", *(f"{seconds * 1e3:.1f} ({ratio:.2f})" for seconds, ratio in results))


if __name__ == "__main__":
    main()
