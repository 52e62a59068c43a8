"""The frontend's branch for 64-bit sizes forgot bfloat16."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

BFLOAT16 = 12


def mend(module: Any) -> None:
    if module.__name__ != "mxnet.ndarray.ndarray" or BFLOAT16 not in module._DTYPE_MX_TO_NP:
        return
    allocate = module._new_alloc_handle

    @functools.wraps(allocate)
    def allocate_any(shape: Sequence[int], ctx: Any, delay_alloc: bool, dtype: Any = module.mx_real_t) -> Any:
        try:
            return allocate(shape, ctx, delay_alloc, dtype)
        except KeyError:
            if module.np.dtype(dtype) != module._DTYPE_MX_TO_NP[BFLOAT16]:
                raise
        handle, lengths = ctypes.c_void_p(), (ctypes.c_int64 * len(shape))(*shape)
        numbers = (len(shape), ctx.device_typeid, ctx.device_id, int(delay_alloc), BFLOAT16)
        module.check_call(module._LIB.MXNDArrayCreateEx64(lengths, *numbers, ctypes.byref(handle)))
        return handle

    module._new_alloc_handle = allocate_any
