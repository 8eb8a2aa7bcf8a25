"""What a caller gives a model, as the arrays that its step takes."""

from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.execution import Sequences
from headrace.inference.trained import Port
from headrace.runtime.scope import Array


def as_feed(port: Port, given: Any) -> Array | Sequences:
    if isinstance(given, np.ndarray):
        return _as_array(port, given)
    if isinstance(given, Sequences):
        offsets = Port(f"each level of offsets of {port.name}", np.dtype("int64"), (-1,), 0)
        return Sequences(_as_array(port, given.rows), [_as_array(offsets, level) for level in given.levels])
    if callable(getattr(given, "lod", None)):  # Fluid's LoDTensor
        return Sequences(_as_array(port, given), given.lod()) if given.lod() else _as_array(port, given)
    return _joined(port, given) if port.lod_level and isinstance(given, list | tuple) else _as_array(port, given)


def _joined(port: Port, items: Any) -> Sequences:
    """From lists, nested as deep as the sequences are."""
    levels = []
    for _ in range(port.lod_level - 1):
        levels.append(_offsets(port, items))
        items = [each for item in items for each in item]
    levels.append(_offsets(port, items))
    row = [max(size, 0) for size in port.shape[1:]]
    parts = [_as_array(port, item) for item in items if len(item)] or [np.empty((0, *row), port.dtype)]
    try:
        rows = np.concatenate(parts)
    except ValueError:
        shapes = sorted({part.shape[1:] for part in parts})
        raise user_line().error(f"the sequences of {port.name} have rows of different shapes: {shapes}") from None
    return Sequences(rows[:, np.newaxis] if rows.ndim == 1 and row == [1] else rows, levels)


def _offsets(port: Port, items: Any) -> Array:
    try:
        return np.cumsum([0, *map(len, items)])
    except TypeError:
        message = f"{port.name} takes a list of sequences" + ", each of them a list of sequences" * (port.lod_level - 1)
        raise user_line().error(message, "for a single one, put it in a list") from None


def _as_array(port: Port, given: Any) -> Array:
    """Floats are rounded to the input's type, but no integer is changed."""
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise user_line().error(f"{port.name} must be an array of {port.dtype}: {error}") from None
    if array.dtype == port.dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.size and array.dtype.kind not in ("biuf" if port.dtype.kind == "f" else "biu"):
        raise user_line().error(f"{port.name} must be an array of {port.dtype}, got {array.dtype}")
    converted = np.array(array, port.dtype, order="C")
    if port.dtype.kind != "f" and not np.array_equal(converted, array):
        raise user_line().error(f"{port.name} has values that do not fit in {port.dtype}")
    return converted
