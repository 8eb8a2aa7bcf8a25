"""The ways in which a matmul brings its first factor to the register tile, a scalar at a time.

One that is a plain load may be read where it lies, even as a transpose or the windows of an image. One that must be
computed, such as a padded and normalised activation, is copied into scratch memory a vector at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.kernels.cpu.chunks import Chunks
from headrace.kernels.cpu.loops import LINE_BYTES, covering, decode, is_contiguous, off_crowding, strides_of
from headrace.kernels.cpu.tiling import ROWS_IN_PLACE, ROWS_IN_SCRATCH, Blocking, Tile, knob
from headrace.kernels.expressions import Buffer, Element, Expr, substitute
from headrace.kernels.group import Range, coordinates
from headrace.kernels.statements import Block, Loop, assign, let
from headrace.sizes import Size, Symbol, ceil_div, largest, smallest

FIRST_ROW, ROW_STOP, TILE_ROW = map(Symbol, ["first_row", "row_stop", "tile_row"])
"""The bounds of the block of rows in hand, and the first row of the strip: a tile's rows."""

STEP, TERMS_IN_A_STEP = Symbol("tile_step"), knob("K_STEP", 16)

_TERM, _ROW = Symbol("term"), Symbol("row")
_FAR_APART = 8 * LINE_BYTES
_SHORTEST_RUN = 4


def _in_steps(symbol: Symbol, start: Size, count: Size, body: Block, now_and_then: Block) -> Block:
    if not now_and_then:
        return [Loop(symbol, start, start + count, body)]
    first = STEP * TERMS_IN_A_STEP
    stop = first + TERMS_IN_A_STEP if count % TERMS_IN_A_STEP == 0 else smallest(first + TERMS_IN_A_STEP, count)
    return [Loop(STEP, 0, ceil_div(count, TERMS_IN_A_STEP), [*now_and_then, Loop(symbol, start + first, start + stop, body)])]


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
        self.position = self.chunks.position

    def each_term(self, body: Block, now_and_then: Block) -> Block:
        """`position` is that of the term in its chunk. `now_and_then` runs for each STEP, if the terms are in one run."""
        chunks = self.chunks
        if chunks.outer or not now_and_then:
            return chunks.each_term(body, unroll=True)
        return _in_steps(chunks.last.symbol, chunks.start, chunks.size, body, now_and_then)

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


class _Copied(InPlace):
    """Rows past the end keep whatever was there. A copy has a vector's room at each end, for `covering`."""

    most_rows = ROWS_IN_SCRATCH

    def _allocate(self, lines: int, length: int) -> None:
        self._stride = off_crowding(length + 2 * self.tile.lanes, self.factor.dtype)
        self.scratch, self.position = [Buffer("factors", self.factor.dtype, lines * self._stride)], _TERM

    def _at(self, line: Size, position: Size) -> Element:
        return Element(self.scratch[0], line * self._stride + self.tile.lanes + position)

    def each_term(self, body: Block, now_and_then: Block) -> Block:
        return _in_steps(_TERM, 0, self.chunks.size, body, now_and_then)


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

    is_computed = not isinstance(factor, Element) or bool(factor.operands) or knob("K_STAGE", 0)
    if is_contiguous(factor, term):
        return CopiedAlongTerms if is_computed and has_vectors(term) else InPlace
    is_scattered = any(
        not isinstance(each, int) or each * factor.dtype.itemsize >= _FAR_APART for each in strides_of(factor, term)
    )
    return CopiedAlongRows if rows and has_vectors(rows[-1]) and (is_computed or is_scattered) else InPlace
