"""A stand-in for `numpy` that still has the names that NumPy retired. Only the mended modules see it."""

from __future__ import annotations

import functools
import importlib
import math
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, NoReturn

#: NumPy 2 has a `bool` and a `long` again, but with other meanings.
BUILTIN_TYPES = {
    "bool": bool,
    "complex": complex,
    "float": float,
    "int": int,
    "long": int,
    "object": object,
    "str": str,
    "unicode": str,
}
CONSTANTS = {
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], math.inf),
    **dict.fromkeys(["NAN", "NaN"], math.nan),
    "NINF": -math.inf,
    "NZERO": -0.0,
    "PZERO": 0.0,
    "math": math,
}
RENAMED = {
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "int0": "intp",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "unicode_": "str_",
}
#: The frontend passes these on as `mx.np` functions.
FINANCIAL = ["mirr", "npv", "pmt", "ppmt", "pv", "rate"]


@functools.cache
def stand_in() -> ModuleType:
    numpy = importlib.import_module("numpy")
    module = ModuleType("numpy")
    names = vars(module)
    names.update(CONSTANTS)
    names.update({old: vars(numpy)[new] for old, new in RENAMED.items() if new in vars(numpy)})
    names.update({name: _financial(name) for name in FINANCIAL})
    names.update(_dropped_functions(numpy))
    # What NumPy still has wins, and its own `__getattr__` finds the submodules that it loads late.
    names.update(vars(numpy))
    names.update(BUILTIN_TYPES)
    if not numpy.__version__.startswith("1."):
        names.update(_changed_in_numpy_2(numpy))
    return module


def _financial(name: str) -> Callable[..., NoReturn]:
    def moved(*_args: object, **_kwargs: object) -> NoReturn:
        raise RuntimeError(f"NumPy 1.20 moved {name} to the package numpy-financial")

    moved.__name__ = name
    return moved


def _dropped_functions(numpy: Any) -> dict[str, object]:
    def asscalar(array: Any) -> Any:
        return array.item()

    def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
        return numpy.isin(ar1, ar2, assume_unique, invert).ravel()

    def msort(a: Any) -> Any:
        return numpy.sort(a, axis=0)

    return {"asscalar": asscalar, "in1d": in1d, "msort": msort}


def _changed_in_numpy_2(numpy: Any) -> dict[str, object]:
    def array(*args: Any, copy: Any = True, **kwargs: Any) -> Any:
        """`copy=False` used to mean "only if need be"."""
        return numpy.array(*args, copy=copy or None, **kwargs)

    return {"array": array, "compat": SimpleNamespace(basestring=str, long=int), "core": numpy._core}
