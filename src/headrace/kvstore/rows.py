"""Sparse values in the one form that a store uses: each row once, in ascending order."""

from collections.abc import Sequence

import numpy as np

from headrace.distributed.values import Rows, Value, summed
from headrace.runtime.scope import Array


def total(parts: Sequence[Value]) -> Value:
    """As `summed`, but a row that several parts have is listed once."""
    sparse = [part for part in parts if isinstance(part, Rows)]
    if len(parts) == 1 or len(sparse) < len(parts):
        return summed(parts)
    ids = np.unique(np.concatenate([part.ids for part in sparse]))
    values = np.zeros((len(ids), *sparse[0].values.shape[1:]), np.result_type(*(part.values for part in sparse)))
    for part in sparse:
        values[np.searchsorted(ids, part.ids)] += part.values
    return Rows(ids, values)


def is_ascending(ids: Array) -> bool:
    return bool((ids[1:] > ids[:-1]).all())


def copied(value: Value) -> Value:
    return Rows(value.ids.copy(), value.values.copy()) if isinstance(value, Rows) else value.copy()


def as_rows(value: Value) -> Rows:
    """Of a whole array, a copy of the rows that are not all zeros."""
    if isinstance(value, Rows):
        return value
    ids = np.flatnonzero(value.any(axis=tuple(range(1, value.ndim))))
    return Rows(ids, value[ids])


def overwrite(array: Array, value: Value) -> None:
    if isinstance(value, Rows):
        array[...] = 0
        array[value.ids] = value.values
    else:
        array[...] = value
