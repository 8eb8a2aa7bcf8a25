"""The ways in which a matmul brings its first factor to the register tile.

One that is a plain load may be read where it lies, even as a transpose or the windows of an image. One that must be
computed, such as a padded and normalised activation, is copied into scratch memory a vector at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.kernels.cpu.chunks import Chunks
from headrace.kernels.cpu.lookahead import Lookahead, in_steps, streams
from headrace.kernels.cpu.loops import LINE_BYTES, covering, off_crowding
from headrace.kernels.cpu.registers import Products
from headrace.kernels.cpu.tiling import ROWS_IN_PLACE, ROWS_IN_SCRATCH, Blocking, Tile
from headrace.kernels.expressions import Buffer, Element, Expr, substitute
from headrace.kernels.group import Range, coordinates
from headrace.kernels.nests import decode, is_contiguous, strides_of
from headrace.kernels.statements import Block, Loop, assign, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, fixed, largest, smallest, typical

FIRST_ROW, ROW_STOP, TILE_ROW = map(Symbol, ["first_row", "row_stop", "tile_row"])
"""The bounds of the block of rows in hand, and the first row of the strip: a tile's rows."""

_TERM, _ROW = Symbol("term"), Symbol("row")
_FAR_APART = 8 * LINE_BYTES
_SHORTEST_RUN, _UNROLLED_TERMS = 4, 8


def in_block(step: Size, steps: Size, tile: Tile) -> tuple[Size, Size]:
    """One of a strip's steps, as one of the block's."""
    return (TILE_ROW - FIRST_ROW) // tile.rows * steps + step, ceil_div(ROW_STOP - FIRST_ROW, tile.rows) * steps


@dataclass
class InPlace:
    factor: Expr
    rows: Sequence[Range]
    chunks: Chunks
    tile: Tile
    blocking: Blocking

    most_rows = ROWS_IN_PLACE

    def __post_init__(self) -> None:
        self.scratch: list[Buffer] = []
        self.term, self.position = self.chunks.last.symbol, self.chunks.position

    def each_term(self, products: Products, each_step: Block) -> Block:
        """`position` is that of the term in its chunk. `each_step` runs for each STEP, if the terms are in one run."""
        chunks, each_step = self.chunks, [] if self.chunks.outer else each_step
        start, count = chunks.start, chunks.stop - chunks.start
        is_short = isinstance(start, int) and isinstance(count, int) and count <= _UNROLLED_TERMS
        if is_short and products.together == 1 and not each_step:
            return chunks.each_run([x for n in range(fixed(count)) for x in (let(self.term, start + n), *products.one)])
        leftover = chunks.left_over(count, products.together)
        return chunks.each_run(in_steps(self.term, start, count, leftover, products, each_step))

    def for_block(self) -> Block:
        return []

    def for_strip(self) -> tuple[Block, list[Expr]]:
        """What to do first, and then the factor of each row. Rows past the end repeat the last one."""
        setup: Block = []
        factors: list[Expr] = []
        for row in range(self.tile.rows):
            at = coordinates(smallest(TILE_ROW + row, ROW_STOP - 1), self.rows)
            own = {symbol: Symbol(f"{symbol}_of_row{row}") for symbol in at}
            setup = [*setup, *(let(own[symbol], at[symbol]) for symbol in at)]
            factors += substitute([self.factor], own)
        return setup, factors

    def prefetches(self, step: Size, steps: Size, target: Target) -> Block:
        """For one of a strip's steps: a share of the next strip, or if the factor lies along the rows, of a chunk."""
        chunks = self.chunks
        if self.rows and not is_contiguous(self.factor, chunks.last):
            last, goes_on = self.rows[-1], chunks.goes_on
            first = coordinates(FIRST_ROW * goes_on + ROW_STOP * (1 - goes_on), self.rows)
            ahead = chunks.following(self.factor, last, first, min(self.blocking.rows, typical(last.extent)), target)
            return ahead.share(*in_block(step, steps, self.tile))
        row, run = Range.named("row_ahead", self.tile.rows), Range.named("run_ahead", chunks.runs)
        at = coordinates(TILE_ROW + self.tile.rows + row.symbol, self.rows)
        at |= coordinates(chunks.first_run + run.symbol, chunks.outer) | {chunks.last.symbol: chunks.start}
        elements = streams([self.factor], chunks.last, self.rows, target)
        length = min(typical(chunks.length), self.blocking.depth)
        return Lookahead(elements, [row, run], at, chunks.last, length).share(step, steps)


class _Copied(InPlace):
    """Rows past the end keep whatever was there. A copy has a vector's room at each end, for `covering`."""

    most_rows = ROWS_IN_SCRATCH

    def _allocate(self, lines: int, length: int) -> None:
        self._stride = off_crowding(length + 2 * self.tile.lanes, self.factor.dtype)
        self.scratch = [Buffer("factors", self.factor.dtype, lines * self._stride)]
        self.term = self.position = _TERM

    def _at(self, line: Size, position: Size) -> Element:
        return Element(self.scratch[0], line * self._stride + self.tile.lanes + position)

    def each_term(self, products: Products, each_step: Block) -> Block:
        count = self.chunks.size
        return in_steps(_TERM, 0, count, self.chunks.left_over(count, products.together), products, each_step)


class CopiedAlongTerms(_Copied):
    """A strip at a time."""

    def __post_init__(self) -> None:
        self._allocate(self.tile.rows, self.blocking.depth)

    def for_strip(self) -> tuple[Block, list[Expr]]:
        chunks = self.chunks
        copy = assign(self._at(_ROW - TILE_ROW, chunks.position), self.factor)
        run = covering(chunks.last, self.tile.lanes, [copy], chunks.start, chunks.stop)
        row = [*decode(_ROW, self.rows), *chunks.each_run(run)]
        strip = Loop(_ROW, TILE_ROW, smallest(TILE_ROW + self.tile.rows, ROW_STOP), row)
        return [strip], [self._at(row, _TERM) for row in range(self.tile.rows)]


class CopiedAlongRows(_Copied):
    """A block at a time, so that whole cache lines are used."""

    def __post_init__(self) -> None:
        self._allocate(self.blocking.depth, self.blocking.rows)

    def for_block(self) -> Block:
        *outer, last = self.rows
        run, start, stop = map(Symbol, ["row_run", "row_start", "row_end"])
        before = run * last.extent
        copy = assign(self._at(self.chunks.position, before + last.symbol - FIRST_ROW), self.factor)
        copies = self.chunks.each_term(covering(last, self.tile.lanes, [copy], start, stop))
        bounds = let(start, largest(FIRST_ROW - before, 0)), let(stop, smallest(ROW_STOP - before, last.extent))
        body = [*decode(run, outer), *bounds, *copies]
        return [Loop(run, FIRST_ROW // last.extent, ceil_div(ROW_STOP, last.extent), body)]

    def for_strip(self) -> tuple[Block, list[Expr]]:
        return [], [self._at(_TERM, TILE_ROW - FIRST_ROW + row) for row in range(self.tile.rows)]


def choose_reading(factor: Expr, rows: Sequence[Range], term: Range) -> type[InPlace]:
    def has_vectors(along: Range) -> bool:
        return isinstance(along.extent, int) and along.extent >= _SHORTEST_RUN and is_contiguous(factor, along)

    is_computed = not isinstance(factor, Element) or bool(factor.operands)
    if is_contiguous(factor, term):
        return CopiedAlongTerms if is_computed and has_vectors(term) else InPlace
    is_scattered = any(
        not isinstance(each, int) or each * factor.dtype.itemsize >= _FAR_APART for each in strides_of(factor, term)
    )
    return CopiedAlongRows if rows and has_vectors(rows[-1]) and (is_computed or is_scattered) else InPlace
