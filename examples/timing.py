"""Times ResNet-18 on two libraries. Run as a script, it times one and prints the seconds per image."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon.model_zoo import vision

from library import ORIGINAL, DemoError, require_library

ROUNDS = 3
WARM_UP_IMAGES = 5
TIMED_IMAGES = 30


def seconds_per_image(library: Path, checkpoint: Path, batch_file: Path) -> float:
    require_library(library)
    net, batch = vision.resnet18_v1(), mx.nd.array(np.load(batch_file))
    net.load_parameters(str(checkpoint))
    # The original fuses layers only when it is asked to.
    backend = "MKLDNN" if library == ORIGINAL and mx.runtime.Features().is_enabled("MKLDNN") else None
    net.hybridize(backend=backend, static_alloc=True, static_shape=True)

    def time_one() -> float:
        start = time.perf_counter()
        net(batch).asnumpy()
        return time.perf_counter() - start

    return statistics.median([time_one() for _ in range(WARM_UP_IMAGES + TIMED_IMAGES)][WARM_UP_IMAGES:])


def in_fresh_process(library: Path, checkpoint: Path, batch_file: Path) -> float:
    command = [sys.executable, __file__, str(library), str(checkpoint), str(batch_file)]
    environment = os.environ | {"MXNET_LIBRARY_PATH": str(library)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise DemoError(f"timing {library} failed:\n{result.stderr}")
    return float(result.stdout.split()[-1])


def compare(ours: Path, checkpoint: Path, batch_file: Path) -> tuple[float, float]:
    """Our time and the original's. They take turns, so that a busy spell cannot decide the result."""
    rounds = [
        [in_fresh_process(library, checkpoint, batch_file) for library in (ours, ORIGINAL)]
        for _ in range(ROUNDS)
    ]
    our_times, original_times = zip(*rounds)
    return min(our_times), min(original_times)


if __name__ == "__main__":
    print(seconds_per_image(*map(Path, sys.argv[1:])))
