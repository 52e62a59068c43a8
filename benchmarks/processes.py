"""Processes that take turns, each stopped while the others run."""

from __future__ import annotations

import importlib.util
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def original_library() -> Path:
    spec = importlib.util.find_spec("mxnet")
    if spec is None or spec.origin is None:
        sys.exit("the mxnet package is not installed for this Python")
    return Path(spec.origin).with_name("libmxnet.so")


class Child:
    """Greets with a line of JSON, and answers each line with one. In between it is stopped."""

    def __init__(self, command: list[str], **environment: str) -> None:
        # The original uses half the cores unless told otherwise.
        env = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))), **os.environ, **environment}
        self.child = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.greeting = self._answer()

    def _answer(self) -> Any:
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line:
            raise RuntimeError(f"ended with status {self.child.wait()}")
        self.child.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def turn(self, request: str = "") -> Any:
        self._ask(request)
        return self._answer()

    def _ask(self, request: str) -> None:
        self.child.send_signal(signal.SIGCONT)
        print(request, file=self.child.stdin, flush=True)

    @staticmethod
    def turn_together(children: Sequence[Child]) -> list[Any]:
        for child in children:
            child._ask("")
        return [child._answer() for child in children]

    def close(self) -> None:
        self.child.send_signal(signal.SIGCONT)
        self.child.communicate()
