"""Prefetches that are spread through a long stretch of arithmetic, so that memory and the multipliers work at once.

A burst of them would stall as the loads themselves do: a core can have only a dozen cache lines on their way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.kernels.cpu.loops import LINE_BYTES, decode
from headrace.kernels.expressions import Element, Expr, Reduction, moved, walk
from headrace.kernels.group import Range, points
from headrace.kernels.statements import Block, Loop, Prefetch
from headrace.kernels.target import Target
from headrace.sizes import Bindings, Size, Symbol, ceil_div, smallest, stride_along, symbols_of, typical

_LINES_AT_ONCE = 4
_ITEM = Symbol("item")


def streams(expressions: Sequence[Expr], along: Range, across: Sequence[Range], target: Target) -> list[Element]:
    """The elements worth prefetching: of large tensors, contiguous `along` one range, and varying `across` others."""
    symbols = {each.symbol for each in across}
    found = {
        (each.buffer, each.index): Element(each.buffer, each.index)
        for each in walk(expressions, stop_at=Reduction)
        if isinstance(each, Element) and each.offset is None and stride_along(each.index, along.symbol) == 1
    }
    return [
        each
        for each in found.values()
        if symbols & symbols_of(each.index) and typical(each.buffer.bytes) >= target.cache_bytes // 4
    ]


@dataclass(frozen=True)
class Lookahead:
    """Runs of `length` elements `along` a range: one from each of `elements`, at each point of `ranges`."""

    elements: Sequence[Element]
    ranges: Sequence[Range]
    along: Range
    start: Size
    length: int

    def at(self, bindings: Bindings) -> "Lookahead":
        return Lookahead(moved(self.elements, bindings), self.ranges, self.along, self.start, self.length)

    def share(self, step: Size, steps: Size) -> Block:
        """What to fetch in one of so many steps."""
        if not self.elements:
            return []
        line = LINE_BYTES // self.elements[0].dtype.itemsize
        lines = -(-self.length // line)
        piece = Range.named("piece_ahead", -(-lines // _LINES_AT_ONCE))
        in_piece = -(-lines // typical(piece.extent))
        starts = (self.start + (piece.symbol * in_piece + number) * line for number in range(in_piece))
        elements = [each for start in starts for each in moved(self.elements, {self.along.symbol: start})]
        items = [*self.ranges, piece]
        count = ceil_div(points(items), steps)
        return [Loop(_ITEM, step * count, smallest((step + 1) * count, points(items)), [*decode(_ITEM, items), Prefetch(elements)])]
