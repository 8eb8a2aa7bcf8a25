"""Joining requests end to end, with no padding, and cutting the results apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from headrace.execution import Sequences
from headrace.execution.sequences import plain_rows
from headrace.graph.core import Array
from headrace.serving.independence import Mixes
from headrace.serving.signature import Tensors


class Cut(NamedTuple):
    """An output is shared out in proportion to one of the requests' `counts_of`."""

    count_number: int
    axis: int
    rank: int


def counts_of(feeds: Tensors) -> list[int]:
    """For each input, the sequences of each level and then the rows."""
    counts: list[int] = []
    for feed in feeds:
        if isinstance(feed, Sequences):
            counts += [len(level) - 1 for level in feed.levels]
        counts.append(len(plain_rows(feed)))
    return counts


@dataclass(frozen=True)
class Joining:
    same_as: Sequence[int]
    """For each of the counts, the first that the model takes to equal it."""
    cuts: Sequence[Cut | None]
    """None for an output that is the same for all requests."""

    def kind_of(self, feeds: Tensors, counts: list[int]) -> Hashable | None:
        """Requests of one kind can be joined. One of no kind must run alone, or it would shift the others' rows."""
        if 0 in counts or counts != [counts[at] for at in self.same_as]:
            return None
        return tuple([plain_rows(feed).shape[1:] for feed in feeds])

    def join(self, requests: Sequence[Tensors]) -> Tensors:
        return [_joined(parts) for parts in zip(*requests)]

    def split(self, results: Tensors, counts: Sequence[list[int]]) -> list[Tensors]:
        columns = [
            [result] * len(counts) if cut is None else _parts(result, cut, [each[cut.count_number] for each in counts])
            for result, cut in zip(results, self.cuts)
        ]
        return [list(row) for row in zip(*columns)]


def _joined(parts: Sequence[Any]) -> Array | Sequences:
    if not isinstance(parts[0], Sequences):
        return np.concatenate(parts)
    levels = [_end_to_end(level) for level in zip(*(part.levels for part in parts))]
    return Sequences(np.concatenate([part.rows for part in parts]), levels)


def _end_to_end(levels: Sequence[Array]) -> Array:
    """Each begins with 0, so in a row of them all, the step to each beginning is the only one to drop."""
    beginnings = list(accumulate(map(len, levels[:-1]), initial=0))
    lengths = np.diff(np.concatenate(levels), prepend=0)
    return np.cumsum(np.delete(lengths, beginnings[1:]))


def _parts(result: Array | Sequences, cut: Cut, counts: list[int]) -> Tensors:
    rows = plain_rows(result)
    if rows.ndim != cut.rank:
        raise Mixes("the rank of an output depends on the sizes of the inputs")
    items = len(result.levels[0]) - 1 if isinstance(result, Sequences) else rows.shape[cut.axis]
    if items % sum(counts):
        raise Mixes("the size of an output does not follow the batch")
    factor = items // sum(counts)
    bounds = [factor * each for each in accumulate(counts, initial=0)]
    if not isinstance(result, Sequences):
        return [rows[(slice(None),) * cut.axis + (slice(*span),)] for span in pairwise(bounds)]
    levels = []
    for level in map(np.asarray, result.levels):
        inner = level[bounds].tolist()
        levels.append([level[start : stop + 1] - first for (start, stop), first in zip(pairwise(bounds), inner)])
        bounds = inner
    return [Sequences(rows[start:stop], own) for (start, stop), *own in zip(pairwise(bounds), *levels)]


def agree(a: Array | Sequences, b: Array | Sequences) -> bool:
    """But for the rounding that another order of additions brings."""
    if isinstance(a, Sequences) and isinstance(b, Sequences):
        pairs = zip([a.rows, *a.levels], [b.rows, *b.levels])
        return len(a.levels) == len(b.levels) and all(agree(np.asarray(x), np.asarray(y)) for x, y in pairs)
    if isinstance(a, Sequences) or isinstance(b, Sequences) or a.shape != b.shape:
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    largest = np.abs(a, where=np.isfinite(a), out=np.zeros_like(a)).max(initial=0)
    return np.allclose(a, b, rtol=0, atol=1e-3 * largest, equal_nan=True)
