"""The table of operations that breadth.py times, and what makes their inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mxnet import nd

Array = Any  # mxnet ships no type information
#: Takes a size, and gives a function and the arrays to call it on.
Operation = Callable[[int], tuple[Callable[..., Any], list[Array]]]

RNG = np.random.default_rng(0)
OPERATIONS: dict[str, Operation] = {}
FORWARD_ONLY: set[str] = set()


def words(text: str) -> list[str]:
    return text.split()


def floats(*shape: int) -> Array:
    return nd.array(RNG.random(shape, np.float32) + 0.5)


def below(limit: int, *shape: int) -> Array:
    return nd.array(RNG.integers(0, limit, shape))


def image(n: int) -> Array:
    """About `n * n` elements."""
    return floats(max(1, n // 128), 32, *[min(63, n // 5)] * 2)


def boxes(*shape: int) -> Array:
    corners = RNG.random((*shape, 2))
    return nd.array(np.concatenate([corners, corners + 0.2], axis=-1))


def regions(n: int) -> list[Array]:
    """An image, and regions of interest in it."""
    return [image(n), nd.concat(nd.zeros((n // 8, 1)), boxes(n // 8) * (n // 20))]


def named(name: str) -> Any:
    return next(
        getattr(space, name) for space in (nd, nd.contrib, nd.image, nd._internal) if hasattr(space, name)
    )


def add(name: str, inputs: Callable[[int], list[Array]], *, gradient: bool = True, **params: Any) -> None:
    """`name` is the operator's, and may end in a `:variant`. A parameter may be a function of the size."""

    def operation(n: int) -> tuple[Callable[..., Any], list[Array]]:
        given = {key: value(n) if callable(value) else value for key, value in params.items()}
        return partial(named(name.split(":")[0]), **given), inputs(n)

    OPERATIONS[name] = operation
    if not gradient:
        FORWARD_ONLY.add(name)


def matrices(count: int) -> Callable[[int], list[Array]]:
    # An odd width, so that no kernel meets only whole vectors.
    return lambda n: [floats(n, n - 1) for _ in range(count)]
