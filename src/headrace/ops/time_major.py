"""Sequences rearranged for a scan: all their first rows, then all their second rows, longest sequence first."""

from dataclasses import dataclass

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.values import Ragged, offsets_from
from headrace.sizes import Size


@dataclass(frozen=True)
class TimeMajor:
    order: Value
    """The sequences from longest to shortest. Equals keep their order."""
    ranks: Value
    """Each sequence's place in `order`."""
    starts: Value
    """The first row of each step, and last the number of rows."""
    sources: Value
    """For each time-major row, the row that it comes from."""
    destinations: Value

    @property
    def count(self) -> Size:
        """The number of sequences."""
        return self.order.shape[0]

    @property
    def steps(self) -> Size:
        return self.starts.shape[0] - 1

    def pack(self, rows: Value) -> Value:
        return g.permute_rows(rows, self.sources, self.destinations)

    def unpack(self, rows: Value) -> Value:
        return g.permute_rows(rows, self.destinations, self.sources)

    def sort(self, one_for_each_sequence: Value) -> Value:
        return g.permute_rows(one_for_each_sequence, self.order, self.ranks)


def time_major(x: Ragged, reverse: bool = False) -> TimeMajor:
    """With `reverse`, each sequence's last row is in the first step."""
    rows, lengths = x.values.shape[0], x.lengths
    order = g.arg_top(lengths, x.count)
    steps = g.measure(g.maximum(g.reduce_max(lengths), 0))
    times = g.take_rows(lengths, x.owners) - 1 - x.positions if reverse else x.positions
    starts = offsets_from(g.scatter_rows(g.full([rows], 1, g.INT64), times, steps))
    ranks = _inverse(order)
    destinations = g.take_rows(starts, times) + g.take_rows(ranks, x.owners)
    return TimeMajor(order, ranks, starts, _inverse(destinations), destinations)


def _inverse(permutation: Value) -> Value:
    return g.scatter_rows(g.iota(permutation.shape, 0), permutation, permutation.shape[0])
