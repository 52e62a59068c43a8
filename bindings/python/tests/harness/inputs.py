"""Descriptions of an operator's inputs. Every process draws the same values from them."""

import zlib
from dataclasses import dataclass
from typing import Callable

import numpy as np


@dataclass(frozen=True)
class Input:
    shape: tuple
    dtype: np.dtype
    generate: Callable
    #: Random reals miss the kinks and ties at which finite differences mean nothing.
    is_generic: bool

    def __str__(self):
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"

    def draw(self, position):
        rng = np.random.default_rng([position, zlib.crc32(str(self).encode())])
        return np.asarray(self.generate(rng)).astype(self.dtype).reshape(self.shape)


def floats(*shape, low=-2.0, high=2.0, dtype="float32"):
    """Reals from `low` to `high`."""
    return Input(shape, np.dtype(dtype), lambda rng: rng.uniform(low, high, shape), is_generic=True)


def positive(*shape, dtype="float32"):
    """Reals from 0.5 to 2."""
    return floats(*shape, low=0.5, dtype=dtype)


def nonzero(*shape, dtype="float32"):
    """Reals of either sign, from 0.5 to 2 in magnitude."""

    def generate(rng):
        return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)

    return Input(shape, np.dtype(dtype), generate, is_generic=True)


def distinct(*shape, dtype="float32"):
    """Shuffled reals from -2 to 2 that stay different in float16, if there are at most 2,048."""
    size = int(np.prod(shape))
    return Input(shape, np.dtype(dtype), lambda rng: (rng.permutation(size) + 0.5) * 4 / size - 2, True)


def ints(*shape, low=-5, high=6, dtype="int32"):
    """Whole numbers from `low` up to, but not including, `high`."""
    return Input(shape, np.dtype(dtype), lambda rng: rng.integers(low, high, shape), is_generic=False)


def array(values, dtype="float32"):
    """Exactly these values."""
    values = np.array(values, dtype)
    return Input(values.shape, values.dtype, lambda _: values, is_generic=False)
