"""The process that times cases on one library, as breadth.py names them.

Its argument is `cpu` or `wall`. For each case's name on standard input, it prints the seconds of a call.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from functools import lru_cache

import mxnet as mx
from mxnet import nd

Step = Callable[[], object]


def serve(cases: dict[str, Callable[[], Step]]) -> None:
    # The system adds other threads' time only every few milliseconds.
    clock, seconds = (time.process_time, 0.05) if sys.argv[1] == "cpu" else (time.perf_counter, 0.01)
    print(json.dumps({"library": mx.base._LIB._name, "cases": list(cases)}), flush=True)

    @lru_cache(maxsize=1)
    def warmed(name: str) -> Step:
        step = cases[name]()
        for _ in range(2):
            step()
            nd.waitall()
        return step

    for line in sys.stdin:
        mx.set_np_shape(line.startswith("np."))
        step = warmed(line.strip())
        start, calls = clock(), 0
        while (elapsed := clock() - start) < seconds:
            step()
            nd.waitall()
            calls += 1
        print(json.dumps(elapsed / calls), flush=True)
