"""The timed process's side of speed.py: it greets, then times a turn for each line of input."""

from __future__ import annotations

import json
import math
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

TURN_SECONDS = float(os.environ.get("TURN_SECONDS", "0.1"))


def checksum(result: Any) -> list[float]:
    """The norm, and a sum with random weights."""
    flat = result.ravel()
    weights = np.random.RandomState(1).standard_normal(65_521)
    squares = weighted = 0.0
    for start in range(0, flat.size, weights.size):  # in pieces, to keep the peak of memory honest
        piece = flat[start : start + weights.size].astype(np.float64)
        squares += float((piece * piece).sum())
        weighted += float((piece * weights[: piece.size]).sum())
    return [float(f"{value:.7g}") for value in (math.sqrt(squares), weighted)]


def turn(step: Callable[[], object]) -> float:
    """Seconds per step, over at least one step and `TURN_SECONDS`."""
    start, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        step()
        steps += 1
    return elapsed / steps


def serve(step: Callable[[], object], **greeting: object) -> None:
    print(json.dumps(greeting), flush=True)
    for _ in sys.stdin:
        seconds = turn(step)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "peak_mb": peak}), flush=True)
