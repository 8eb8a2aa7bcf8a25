"""Many samples in a few arrays, and the batches that are cut from them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace.errors import user_line
from headrace.fluid.lod_tensor import LoDTensor
from headrace.runtime.scope import Array

Feed = dict[str, LoDTensor]


@dataclass(frozen=True)
class Slot:
    """One field of each line, and the variable that it feeds."""

    name: str
    is_float: bool
    is_dense: bool
    shape: tuple[int, ...]

    @property
    def width(self) -> int:
        """A line holds a whole number of rows, each of this many values."""
        return math.prod(size for size in self.shape if size > 0) if -1 in self.shape else 1


class Column(NamedTuple):
    """All the values of one slot, and where each sample's begin."""

    values: Array
    offsets: Array

    @classmethod
    def gathered(cls, source: Array, starts: Array, counts: Array) -> "Column":
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return cls(source[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)], offsets)

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(np.concatenate([part.values for part in parts]), np.cumsum(counts))

    def reordered(self, order: Array) -> "Column":
        return self.gathered(self.values, self.offsets[order], np.diff(self.offsets)[order])

    def between(self, start: int, stop: int | None = None) -> "Column":
        offsets = self.offsets[start : None if stop is None else stop + 1]
        return Column(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])


Samples = list[Column]
"""A column for each slot."""


def count(samples: Samples) -> int:
    return len(samples[0].offsets) - 1 if samples else 0


def joined(parts: Sequence[Samples]) -> Samples:
    return [Column.joined(columns) for columns in zip(*parts)]


def batches(parts: Iterable[Samples], size: int, drop_last: bool) -> Iterator[Samples]:
    """A batch may span several parts. Only the last is short."""
    rest: Samples = []
    for part in parts:
        samples = joined([rest, part]) if count(rest) else part
        whole = count(samples) // size * size
        for start in range(0, whole, size):
            yield [column.between(start, start + size) for column in samples]
        rest = [column.between(whole) for column in samples]
    if count(rest) and not drop_last:
        yield rest


def as_feed(slots: Sequence[Slot], batch: Samples) -> Feed:
    return {slot.name: _tensor(slot, *column) for slot, column in zip(slots, batch)}


def _tensor(slot: Slot, values: Array, offsets: Array) -> LoDTensor:
    if not slot.is_dense:
        return LoDTensor._holding(values.reshape(-1, 1), [offsets])
    try:
        rows = values.reshape(slot.shape)
    except ValueError:
        found = f"a batch of {len(offsets) - 1} lines has {len(values)} values for {slot.name}"
        raise user_line().error(f"{found}, which do not fit its shape {list(slot.shape)}") from None
    # Fluid gives every slot offsets, so scripts get away with lod_level=0 for lines that hold several rows.
    has_sequences = slot.shape[0] == -1 and len(rows) >= len(offsets)
    return LoDTensor._holding(rows, [offsets // slot.width] if has_sequences else [])
