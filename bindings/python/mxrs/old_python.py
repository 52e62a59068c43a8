"""What the frontend imports from `distutils`, which left Python in 3.12."""

from __future__ import annotations

import functools
import os
import re
from types import ModuleType


@functools.total_ordering
class Version:
    """Ordered by its leading numbers, so that 2.0 equals 2.0.0rc1."""

    def __init__(self, text: str) -> None:
        self.vstring = text
        numbers = re.match(r"[\d.]*", text)
        self.version = [int(number) for number in re.findall(r"\d+", numbers[0] if numbers else "")]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: object) -> bool:
        return self._key() == Version(str(other))._key()

    def __lt__(self, other: object) -> bool:
        return self._key() < Version(str(other))._key()

    def _key(self) -> list[int]:
        return [*self.version, 0, 0, 0, 0][:4]


def _module(name: str, **members: object) -> tuple[str, ModuleType]:
    module = ModuleType(name)
    vars(module).update(members)
    return name, module


MODULES = dict(
    [
        _module("distutils.version", LooseVersion=Version, StrictVersion=Version),
        _module("distutils.dir_util", mkpath=functools.partial(os.makedirs, exist_ok=True)),
    ]
)
