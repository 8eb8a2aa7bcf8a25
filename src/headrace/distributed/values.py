"""What trainers and servers send each other: whole tensors, and some of a tensor's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from headrace.runtime.scope import Array


@dataclass(frozen=True)
class Rows:
    """Zeros, except that each row of `values` is added at its position in `ids`."""

    ids: Array
    values: Array


Value: TypeAlias = Array | Rows
Values: TypeAlias = Mapping[str, Value]


def summed(parts: Sequence[Value]) -> Value:
    """In order, so that the result can be repeated. It is a new array unless there is only one part.

    Rows stay rows, one part's after another's, unless some part is whole.
    """
    whole = [part for part in parts if not isinstance(part, Rows)]
    sparse = [part for part in parts if isinstance(part, Rows)]
    if len(parts) == 1:
        return parts[0]
    if not whole:
        return Rows(np.concatenate([part.ids for part in sparse]), np.concatenate([part.values for part in sparse]))
    total = np.asarray(whole[0] + whole[1]) if len(whole) > 1 else whole[0].copy()
    for array in whole[2:]:
        total += array
    for part in sparse:
        np.add.at(total, part.ids, part.values)
    return total


def rows_between(value: Value, start: int, stop: int) -> Value:
    """The part of a value that falls in a block of its rows, numbered from the block's first."""
    if not isinstance(value, Rows):
        return value[start:stop]
    inside = np.flatnonzero((value.ids >= start) & (value.ids < stop))
    if len(inside) == len(value.ids):
        return Rows(value.ids - start, value.values)
    return Rows(value.ids[inside] - start, value.values.take(inside, 0))


def misfit(value: Value, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> str | None:
    """Why `value` cannot be a tensor of that type, if it cannot."""
    array = value.values if isinstance(value, Rows) else value
    if array.dtype != dtype or array.shape != ((len(array), *shape[1:]) if isinstance(value, Rows) else shape):
        return f"is {dtype}{list(shape)}, but got {'rows ' * isinstance(value, Rows)}{array.dtype}{list(array.shape)}"
    return misfit_ids(value.ids, shape) if isinstance(value, Rows) else None


def misfit_ids(ids: Array, shape: tuple[int, ...]) -> str | None:
    """A height of -1 is that of a growing table, which takes any id."""
    height = shape[0] if shape else 0
    if height >= 0 and len(ids) and not (ids.min() >= 0 and ids.max() < height):
        return f"has {height} rows, but got the row {ids.min() if ids.min() < 0 else ids.max()}"
    return None
