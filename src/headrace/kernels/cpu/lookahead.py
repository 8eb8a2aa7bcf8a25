"""Prefetches that are spread through a long stretch of arithmetic, so that memory and the multipliers work at once.

A burst of them would stall as the loads themselves do: a core can have only a dozen cache lines on their way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.kernels.cpu.loops import LINE_BYTES
from headrace.kernels.cpu.registers import Products
from headrace.kernels.expressions import Element, Expr, Reduction, moved, walk
from headrace.kernels.group import Range, points
from headrace.kernels.nests import decode
from headrace.kernels.statements import Block, Loop, Prefetch, let
from headrace.kernels.target import Target
from headrace.sizes import Bindings, Size, Symbol, ceil_div, clamp, smallest, stride_along, symbols_of, typical

STEP, TERMS_IN_A_STEP = Symbol("tile_step"), 16

MOST_USES = 256
"""An element that takes part in more multiplications than this costs too little to fetch for prefetching to pay."""

_LINES_AT_ONCE, _STREAM_BYTES = 4, 4096
_ITEM, _TERM = Symbol("item"), Symbol("term_in_step")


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
        if symbols & symbols_of(each.index) and typical(each.buffer.bytes) >= target.cache_bytes
    ]


def further_on(elements: Sequence[Element]) -> Prefetch:
    """For a light loop that goes through these a vector at a time. The processor's own prefetcher lags it."""
    return Prefetch([Element(each.buffer, each.index + _STREAM_BYTES // each.dtype.itemsize) for each in elements])


def in_steps(symbol: Symbol, start: Size, count: Size, leftover: Size, products: Products, each_step: Block) -> Block:
    """A loop that pauses every few passes for `each_step`. The last `leftover` terms are taken singly."""
    count -= leftover
    rest = products.singly(symbol, start + count, start + count + leftover)
    if not each_step:
        return [Loop(symbol, start, start + count, products.several, products.together), *rest]
    first = STEP * TERMS_IN_A_STEP
    # If the inner loop might be skipped, LLVM would copy the registers of a tile on every pass.
    length = TERMS_IN_A_STEP if count % TERMS_IN_A_STEP == 0 else clamp(count - first, 1, TERMS_IN_A_STEP)
    terms = Loop(_TERM, 0, length, [let(symbol, start + first + _TERM), *products.several], products.together)
    return [Loop(STEP, 0, ceil_div(count, TERMS_IN_A_STEP), [*each_step, terms]), *rest]


@dataclass(frozen=True)
class Lookahead:
    """Runs of `length` elements `along` a range: one from each of `elements`, at each point of `ranges`."""

    elements: Sequence[Element]
    ranges: Sequence[Range]
    at: Bindings
    """Where a run starts, in terms of `ranges`."""
    along: Range
    length: int

    def share(self, step: Size, steps: Size) -> Block:
        """What to fetch in one of so many steps."""
        if not self.elements:
            return []
        line = LINE_BYTES // self.elements[0].dtype.itemsize
        lines = -(-self.length // line)
        pieces = -(-lines // _LINES_AT_ONCE)
        piece, in_piece = Range.named("piece_ahead", pieces), -(-lines // pieces)
        first = self.at[self.along.symbol] + piece.symbol * in_piece * line
        starts = ({**self.at, self.along.symbol: first + number * line} for number in range(in_piece))
        prefetch = Prefetch([each for start in starts for each in moved(self.elements, start)])
        items = [*self.ranges, piece]
        count = ceil_div(points(items), steps)
        stop = smallest((step + 1) * count, points(items))
        return [Loop(_ITEM, step * count, stop, [*decode(_ITEM, items), prefetch])]
