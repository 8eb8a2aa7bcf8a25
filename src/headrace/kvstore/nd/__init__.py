"""Making arrays, as `mxnet.nd` does. They are float32 unless another type is asked for."""

from typing import Any

import numpy as np

from headrace.kvstore.arrays import Context, NDArray
from headrace.kvstore.lanes import waitall
from headrace.kvstore.nd import sparse


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    if isinstance(source_array, NDArray):
        return source_array.astype(dtype or source_array.dtype)
    return NDArray(np.array(source_array, dtype or np.float32, order="C", ndmin=1))


def full(shape: Any, val: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    return NDArray(np.full(shape, val, dtype or np.float32))


def ones(shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    return full(shape, 1, ctx, dtype)


def zeros(shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None) -> NDArray:
    return sparse.zeros(stype or "default", shape, ctx, dtype)


empty = zeros
