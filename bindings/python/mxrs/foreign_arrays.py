"""Keeps the frontend's arrays and those of today's NumPy and SciPy convertible."""

from __future__ import annotations

from types import ModuleType
from typing import Any


def mend(module: Any) -> None:
    if module.__name__ == "mxnet.ndarray.ndarray":
        if tuple(map(int, module.np.__version__.split(".")[:2])) >= (1, 24):
            module.NDArray.__array__ = _as_numpy
    elif module.__name__ in ("mxnet.ndarray.sparse", "mxnet.ndarray.utils") and module.spsp:
        module.spsp = _with_csr_namespace(module.spsp)


def _as_numpy(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    """An element of a vector is a vector again, and NumPy now refuses such an endless sequence."""
    if copy is False:
        raise ValueError("an NDArray cannot become a NumPy array without a copy")
    values = self.asnumpy()
    return values if dtype is None else values.astype(dtype, copy=False)


def _with_csr_namespace(sparse: ModuleType) -> ModuleType:
    """SciPy is retiring `scipy.sparse.csr`, through which the frontend names `csr_matrix`."""
    stand_in = ModuleType(sparse.__name__)
    vars(stand_in).update(vars(sparse), csr=sparse)
    return stand_in
