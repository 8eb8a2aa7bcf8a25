"""Ranking candidates and suppressing those that overlap better ones, in many groups at once.

A group is a row of scores, such as those of one class in one image. Threads share out the groups.

    kept = suppress(boxes, best(scores, above=0.01, most=400), threshold=0.45)
    rows = kept.packed(kept.of(scores))
"""

from dataclasses import dataclass

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.ordering import arg_top_above
from headrace.ops.detection.shapes import overlap, overlap_limit
from headrace.ops.values import Ragged, outline
from headrace.sizes import Size, largest, smallest

_LOWEST_ADAPTED = overlap_limit(0.5)


@dataclass(frozen=True)
class Chosen:
    """For each group, a row of int64 `positions`, of which only the first `counts` mean anything."""

    positions: Value
    counts: Value

    @property
    def used(self) -> Value:
        return g.iota(self.positions.shape, 1) < g.along_axis(self.counts, 0, 2)

    def of(self, x: Value) -> Value:
        """From `x[group, position, ...]`, what is chosen."""
        return g.gather(x, g.along_axis(self.positions, 0, x.rank), 1)

    def scores(self, scores: Value) -> Value:
        """Those that are chosen, followed by -inf."""
        return g.where(self.used, self.of(scores), -np.inf)

    def sorted_by(self, keys: Value) -> "Chosen":
        """In rising order of `keys`, which has a number for each of `positions`."""
        order = best(g.where(self.used, -g.cast(keys, g.FLOAT64), -np.inf))
        return Chosen(order.of(self.positions), self.counts)

    def packed(self, x: Value) -> Ragged:
        """`x` has an entry for each of `positions`. Those that are used, as a sequence for each group."""
        rows = outline(self.counts)
        groups, room = self.positions.shape
        entries = g.reshape(x, (groups * room, *x.shape[2:]))
        return rows.holding(g.take_rows(entries, rows.owners * room + rows.positions))


def _at_most(size: Size, most: int) -> Size:
    return size if most < 0 else smallest(size, most)


def best(scores: Value, above: float = -np.inf, most: int = -1, among: Value | None = None) -> Chosen:
    """In each row, the highest scores that exceed `above`, best first. Ties keep their order.

    `among` marks the rows to look in. Here and below, a negative `most` sets no limit.
    """
    groups, width = scores.shape
    room = _at_most(width, most)
    wanted = g.full([groups], room, g.INT64)
    return Chosen(*arg_top_above(scores, above, wanted if among is None else g.where(among, wanted, 0), room))


def _keep_greedily(
    group: int,
    shapes: Array,
    ranked: Array,
    counts: Array,
    kept: Array,
    kept_counts: Array,
    *,
    sharing: int,
    threshold: float,
    eta: float,
    pixels: bool,
) -> None:
    at, count = group // sharing, 0
    for place in range(counts[group]):
        if count == kept.shape[1]:
            break
        candidate, cleared = ranked[group, place], 0
        while cleared < count and overlap(shapes, at, candidate, kept[group, cleared], pixels) <= threshold:
            cleared += 1
        if cleared == count:
            kept[group, count] = candidate
            count += 1
            if eta < 1 and threshold > _LOWEST_ADAPTED:
                threshold *= eta
    kept_counts[group] = count


def groups_sharing(shapes: Value, ranked: Chosen) -> Size:
    """How many consecutive groups choose from each of `shapes`."""
    return largest(ranked.counts.shape[0] // largest(shapes.shape[0], 1), 1)


def suppress(
    shapes: Value, ranked: Chosen, threshold: float, *, eta: float = 1, pixels: bool = False, most: int = -1
) -> Chosen:
    """Go down each ranking, and keep what overlaps nothing already kept by more than `threshold`.

    `shapes` is `[sets, positions, coordinates]`, with a set for each group or for each equal run of groups. While the
    threshold is above 0.5, it is multiplied by `eta` whenever a shape is kept.
    """
    groups, candidates = ranked.positions.shape
    room = _at_most(candidates, most)
    kept = g.routine(
        _keep_greedily,
        [shapes, ranked.positions, ranked.counts],
        [((groups, room), g.INT64), ((groups,), g.INT64)],
        items=groups,
        work=64 * groups * candidates * room,
        sharing=groups_sharing(shapes, ranked),
        threshold=overlap_limit(threshold),
        eta=eta,
        pixels=pixels,
    )
    return Chosen(*kept)
