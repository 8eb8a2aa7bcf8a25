"""Making row-sparse arrays, as `mxnet.nd.sparse` does."""

from typing import Any

import numpy as np

from headrace.distributed.values import Rows, misfit
from headrace.errors import user_line
from headrace.kvstore.arguments import row_numbers
from headrace.kvstore.arrays import Context, NDArray, RowSparseNDArray
from headrace.runtime.scope import Array


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    sizes, dtype = tuple(np.atleast_1d(shape).tolist()), dtype or np.float32
    if stype == "default":
        return NDArray(np.zeros(sizes, dtype))
    return RowSparseNDArray(Rows(np.empty(0, np.int64), np.empty((0, *sizes[1:]), dtype)), sizes).tostype(stype)


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """From `(data, indices)`, another array, or a shape."""
    if isinstance(arg1, tuple) and all(isinstance(size, int | np.integer) for size in arg1):
        made = zeros("row_sparse", arg1, ctx, dtype)
    elif isinstance(arg1, tuple) and len(arg1) == 2:
        made = _listed(_typed(arg1[0], dtype), row_numbers(arg1[1]), shape)
    else:
        made = _typed(arg1, dtype).tostype("row_sparse")
    if shape is not None and made.shape != tuple(shape):
        raise user_line().error(f"the array has the shape {made.shape}, not {tuple(shape)}")
    return made


def _typed(source: Any, dtype: Any) -> NDArray:
    if isinstance(source, NDArray):
        return source.astype(dtype or source.dtype)
    return NDArray(np.array(source, dtype or getattr(source, "dtype", np.float32), ndmin=1))


def _listed(data: NDArray, ids: Array, shape: Any) -> NDArray:
    if len(data) != len(ids) or len(np.unique(ids)) != len(ids):
        raise user_line().error(f"{len(data)} rows need as many different indices, but got {len(np.unique(ids))}")
    sizes = (int(ids.max(initial=-1)) + 1, *data.shape[1:]) if shape is None else tuple(shape)
    order = np.argsort(ids)
    rows = Rows(ids[order], np.asarray(data)[order])
    if reason := misfit(rows, sizes, rows.values.dtype):
        raise user_line().error(f"the array {reason}")
    return RowSparseNDArray(rows, sizes)
