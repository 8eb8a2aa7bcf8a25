"""The second factor of a matmul, packed into panels: for each term, the columns of one register tile."""

from headrace.kernels.cpu.chunks import Chunks
from headrace.kernels.cpu.lookahead import STEP, TERMS_IN_A_STEP
from headrace.kernels.cpu.loops import LINE_BYTES
from headrace.kernels.cpu.registers import turned_over
from headrace.kernels.cpu.tiling import Blocking, Tile
from headrace.kernels.expressions import Buffer, Element, Expr, is_less, substitute
from headrace.kernels.group import Range, points
from headrace.kernels.nests import LANE, is_contiguous
from headrace.kernels.statements import Block, If, Lanes, Loop, Prefetch, assign
from headrace.sizes import Size, Symbol, ceil_div, largest, smallest
from headrace.sizes import substitute as substitute_size

FIRST_PANEL, PANEL_STOP, PANEL = map(Symbol, ["first_panel", "panel_stop", "panel"])
"""The bounds of the block of panels in hand, and one of them."""


class Panels:
    def __init__(
        self, factor: Expr, column: Range, chunks: Chunks, tile: Tile, blocking: Blocking, is_whole: bool
    ) -> None:
        """The buffer holds a block, or if `is_whole` everything."""
        self.factor, self.column, self.chunks, self.tile, self.is_whole = factor, column, chunks, tile, is_whole
        self.count = ceil_div(column.extent, tile.columns)
        self.in_block = blocking.panels
        if isinstance(self.count, int) and self.count:
            self.in_block = -(-self.count // -(-self.count // blocking.panels))  # blocks of even width
        self._depth = points([*chunks.outer, chunks.last]) if is_whole else blocking.depth
        self.buffer = Buffer(
            "packed", factor.dtype, (self.count if is_whole else self.in_block) * self._depth * tile.columns
        )

    def at(self, position: Size, column: Size, panel: Size = PANEL) -> Element:
        """`position` is that of a term in its chunk."""
        term = panel * self._depth + position + (self.chunks.first if self.is_whole else -FIRST_PANEL * self._depth)
        return Element(self.buffer, term * self.tile.columns + column)

    def each(self, whole: Block, last: Block) -> Block:
        """`last` is for a panel that the columns end in the middle of."""
        count = self.column.extent // self.tile.columns
        if count != self.count and last is not whole:
            whole = last if count == 0 else [If(is_less(PANEL, count), whole, last)]
        return [Loop(PANEL, FIRST_PANEL, PANEL_STOP, whole)]

    def prefetches(self, strip: Size, strips: Size) -> Block:
        """For one STEP of the panel in hand: that strip's share of the same place in the next chunk, or the next block.

        Weights that were packed beforehand come from memory, and with few rows that takes as long as multiplying.
        """
        chunks, line, width = self.chunks, Symbol("line_ahead"), LINE_BYTES // self.factor.dtype.itemsize
        lines = -(-TERMS_IN_A_STEP * self.tile.columns // width)
        count = ceil_div(lines, largest(strips, 1))
        position = STEP * TERMS_IN_A_STEP + chunks.goes_on * (chunks.first + chunks.size) - chunks.first
        ahead = self.at(position, line * width, PANEL + (1 - chunks.goes_on) * (PANEL_STOP - FIRST_PANEL))
        return [Loop(line, strip * count, smallest((strip + 1) * count, lines), [Prefetch([ahead])])]

    def pack(self) -> Block:
        """Columns past the end hold anything: their sums are never used."""
        chunks, symbol, width = self.chunks, self.column.symbol, self.tile.columns
        is_straight = is_contiguous(self.factor, self.column)
        if not is_straight and is_contiguous(self.factor, chunks.last) and chunks.shortest_run >= self.tile.lanes:
            return self._pack_transposed()
        start, leftover = PANEL * width, self.column.extent % width
        copy = [assign(self.at(chunks.position, symbol - start), self.factor)]
        whole = [Lanes(symbol, start, width, copy)]
        last = [
            Lanes(symbol, start, leftover, copy)
            if isinstance(leftover, int)
            else Loop(symbol, start, self.column.extent, copy)
        ]
        if is_straight:
            return chunks.each_term(self.each(whole, last))
        return self.each(chunks.each_term(whole), chunks.each_term(last))

    def _pack_transposed(self) -> Block:
        """Squares of terms by columns are turned over in registers."""
        chunks, column, lanes = self.chunks, self.column, self.tile.lanes
        first_column, first_term = Symbol("first_column"), Symbol("first_in_square")
        start = PANEL * self.tile.columns
        columns = [first_column + row for row in range(lanes)]
        if column.extent % lanes != 0:
            columns = [smallest(each, column.extent - 1) for each in columns]
        term = smallest(first_term, chunks.stop - lanes)
        loads = [substitute([self.factor], {column.symbol: each})[0] for each in columns]
        position = substitute_size(chunks.position, {chunks.last.symbol: term})
        stores = [self.at(position + row, first_column - start + LANE) for row in range(lanes)]
        square = turned_over(loads, chunks.last.symbol, term, stores)
        squares = chunks.each_run([Loop(first_term, chunks.start, chunks.stop, square, lanes)])
        panel = [Loop(first_column, start, smallest(start + self.tile.columns, column.extent), squares, lanes)]
        return self.each(panel, panel)
