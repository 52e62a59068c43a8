"""The library speaks MXNet 1.9's C API. This translates the calls that older frontends make otherwise."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, Callable

from .old_python import Version

OLDEST, NEWEST = (1, 5), (1, 9)
CPU = 1

_frontend = NEWEST


def choose(version: str) -> None:
    global _frontend
    major, minor, *_ = [*Version(version).version, 0, 0]
    if not OLDEST <= (major, minor) <= NEWEST:
        raise ImportError(
            f"mxrs serves MXNet's frontends 1.5 to 1.9, and this is {version}. Run "
            "`pip install --no-deps mxnet==1.9.1`, or set MXRS_DISABLE=1 to use MXNet's own library."
        )
    _frontend = (major, minor)


def mend(module: Any) -> None:
    name = module.__name__
    if name == "mxnet.base":
        translate_calls(module._LIB, _frontend)
    elif _frontend == (1, 5) and name in ("mxnet.ndarray.register", "mxnet.symbol.register"):
        _keep_softmax_order(sys.modules[name.replace("register", "op")])
    elif _frontend == (1, 6) and name in NUMPY_NAMESPACES:
        _add_numpy_functions(module)


def translate_calls(library: Any, frontend: tuple[int, int]) -> None:
    for name, by_frontend in TRANSLATIONS.items():
        if frontend in by_frontend:
            call, translate = getattr(library, name), by_frontend[frontend]
            setattr(library, name, functools.partial(_call_translated, call, translate))


def _call_translated(call: Callable[..., int], translate: Callable[..., list[Any]], *args: Any) -> int:
    return call(*translate(*args))


def _unwanted_list(lists: int) -> list[Any]:
    """Room for a count and for that many lists, which an older frontend does not ask for."""
    return [ctypes.byref(ctypes.c_int()), *(ctypes.byref(ctypes.c_void_p()) for _ in range(lists))]


def _load_1_6(path: Any) -> list[Any]:
    return [path, ctypes.c_uint(0)]


def _quantize_1_5(
    symbol: Any, out: Any, count: Any, excluded: Any, *offline_dtype_calibrate: Any
) -> list[Any]:
    device, no_operators = ctypes.byref(ctypes.c_int(CPU)), (ctypes.c_uint(0), None)
    given = (symbol, out, device, count, excluded, *no_operators, *offline_dtype_calibrate)
    return _quantize_1_6(*given, b"full", *_unwanted_list(1))


def _quantize_1_6(*args: Any) -> list[Any]:
    return [*args[:-2], b"tensor-wise", *args[-2:]]


def _optimize_1_6(*args: Any) -> list[Any]:
    no_auxiliaries = (ctypes.c_uint(0), None)
    return _optimize_1_7(*args[:6], *no_auxiliaries, *args[6:], *_unwanted_list(2), *_unwanted_list(2))


def _optimize_1_7(*args: Any) -> list[Any]:
    none = ctypes.c_uint(0)
    shapes, dtypes, stypes = (none, None, None, None), (none, None, None), (none, None, None)
    skip_infer = ctypes.c_bool(False)
    return [*args[:-6], *shapes, *dtypes, *stypes, skip_infer, *args[-6:]]


TRANSLATIONS: dict[str, dict[tuple[int, int], Callable[..., list[Any]]]] = {
    "MXLoadLib": {(1, 6): _load_1_6},
    "MXOptimizeForBackend": {(1, 6): _optimize_1_6, (1, 7): _optimize_1_7},
    "MXQuantizeSymbol": {(1, 5): _quantize_1_5, (1, 6): _quantize_1_6},
}


def _keep_softmax_order(operators: Any) -> None:
    """1.6 put `length` before `axis`."""
    newer = operators.softmax

    @functools.wraps(newer)
    def softmax(data: Any = None, *args: Any, **kwargs: Any) -> Any:
        return newer(data, **dict(zip(("axis", "temperature", "dtype"), args)), **kwargs)

    operators.softmax = softmax


#: The modules that 1.6 fills with `mx.np` operators, and whether each works on arrays or on symbols.
NUMPY_NAMESPACES = {
    f"mxnet.{package}.{module}": kind
    for package, kind in [("numpy", "ndarray"), ("ndarray.numpy", "ndarray"), ("symbol.numpy", "symbol")]
    for module in ("_op", "random")
}


def _add_numpy_functions(module: Any) -> None:
    """Four operators of 1.6 became Python functions in 1.7."""
    kind = NUMPY_NAMESPACES[module.__name__]

    def internal() -> Any:
        return sys.modules[f"mxnet.{kind}.numpy._internal"]

    def ones_like(a: Any, **kwargs: Any) -> Any:
        return internal().full_like(a, fill_value=1, **kwargs)

    def zeros_like(a: Any, **kwargs: Any) -> Any:
        return internal().full_like(a, fill_value=0, **kwargs)

    def broadcast_to(array: Any, shape: Any, **kwargs: Any) -> Any:
        return internal().broadcast_to(array, shape=shape, **kwargs)

    def shuffle(x: Any) -> Any:
        return internal().shuffle(x, out=x) if kind == "ndarray" else internal().shuffle(x)

    functions: list[Callable[..., Any]] = [ones_like, zeros_like, broadcast_to]
    for function in [shuffle] if module.__name__.endswith("random") else functions:
        setattr(module, function.__name__, function)
        module.__all__.append(function.__name__)
