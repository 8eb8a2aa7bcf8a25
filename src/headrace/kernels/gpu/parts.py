"""With few results, only the terms offer enough to share out. Parts are added in order, so results repeat."""

from collections.abc import Sequence

from headrace.kernels.expressions import Expr
from headrace.kernels.group import Group, Range, points, totalling
from headrace.kernels.statements import Assign, Block
from headrace.sizes import Size, ceil_div, clamp, largest, round_up, smallest, typical

_SHORTEST, _LONGEST = 64, 1 << 12
"""In terms for one item. Rounding error grows with the length of a running sum."""


class Parts:
    """A group's terms, counted in row-major order. The part in hand has those from `start` to `stop`."""

    def __init__(self, group: Group, wanted: int, sharers: int = 1, unit: int = 1) -> None:
        """`sharers` items take the terms of a part between them. Each part starts at a multiple of `unit`."""
        terms = points(group.reduced)
        self._group = group
        self.ranges: list[Range] = []
        self.start: Size = 0
        self.stop: Size = terms
        self.rest: Group | None = None
        """What adds up the parts and finishes the group, if there may be several."""
        count = largest(clamp(terms // (_SHORTEST * sharers), 1, wanted), terms // (_LONGEST * sharers))
        if wanted > 1 and count != 1:
            part, length = Range.named("part", count), round_up(ceil_div(terms, count), unit)
            self.ranges, self.start = [part], part.symbol * length
            self.stop = smallest(self.start + length, terms)
            self._partials, self.rest = totalling(group, part)

    def finish(self, results: Sequence[Expr]) -> Block:
        """What to do with the part's results for the group's reductions."""
        return [Assign(self._partials, results)] if self.rest else self._group.with_results(results).body()


def parts_wanted(items: Size, busy_items: int) -> int:
    """Into how many parts to cut sums that would otherwise occupy so many items."""
    return busy_items // max(typical(items), 1)
