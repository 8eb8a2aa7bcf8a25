"""The schedule for sums of products. It carries matmul and every direction of convolution.

The first factor is read where it lies, a scalar at a time, so it may be any view: the windows of an image, or a
transpose. The second is packed into panels. A register tile multiplies some rows by a panel, and the rest of the
group runs on each finished strip of rows while that is in cache.
"""

from collections.abc import Sequence

from headrace.kernels.cpu.chunks import CHUNK, Chunks
from headrace.kernels.cpu.loops import decode, in_lanes, nest, task_count
from headrace.kernels.cpu.tiling import choose_tiling
from headrace.kernels.expressions import (
    Buffer,
    Const,
    Element,
    Expr,
    Reduction,
    Variable,
    apply,
    indices_in,
    is_less,
    substitute,
    symbols_in,
    walk,
)
from headrace.kernels.group import Group, Range, coordinates, extents, points, share
from headrace.kernels.statements import TASK, Assign, Block, If, Kernel, Lanes, Loop, Prefetch, Statement, assign, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, largest, smallest, stride_along, symbols_of

ROWS_WORTH_A_PACKING = 256
_LINE_BYTES = 64
_PANELS_FOR_FEW_ROWS = 3
_PANELS_WORTH_A_STRIP = 16
_CROWDING_STRIDE = 512
"""Terms that lie a multiple of this many bytes apart fall in too few cache sets to stay there from panel to panel."""

# The bounds of the piece of work in hand, from the outermost loop to the innermost.
_ROW_PARTS, _COLUMN_PARTS, _ROW_PART, _COLUMN_PART = map(
    Symbol, ["row_parts", "column_parts", "row_part", "column_part"]
)
_TASK_ROW_STOP, _TASK_PANEL_STOP = Symbol("task_row_stop"), Symbol("task_panel_stop")
_FIRST_PANEL, _PANEL_STOP = Symbol("first_panel"), Symbol("panel_stop")
_FIRST_ROW, _ROW_STOP = Symbol("first_row"), Symbol("row_stop")
_TILE_ROW, _PANEL, _LANE = map(Symbol, ["tile_row", "panel", "lane"])


def schedule_matmul(group: Group, target: Target, work: Size) -> Kernel:
    return _Matmul(group, target).kernel(task_count(work, target), work)


def schedule_packed_matmul(group: Group, target: Target) -> tuple[Kernel, Kernel]:
    """A kernel that packs all of the second factor, and one that multiplies by the result, any number of times."""
    matmul, work = _Matmul(group, target, is_packed_once=True), group.work()
    return matmul.packing_kernel(target), matmul.kernel(task_count(work, target), work)


def _strides(factor: Expr, along: Range) -> list[Size | None]:
    return [stride_along(index, along.symbol) for index in indices_in([factor])]


def is_contiguous(factor: Expr, along: Range) -> bool:
    return all(stride in (0, 1) for stride in _strides(factor, along))


class _Matmul:
    def __init__(self, group: Group, target: Target, is_packed_once: bool = False) -> None:
        [reduction] = group.reductions
        self.group, self.dtype, self.threads = group, reduction.dtype, target.threads
        self.a, self.b = reduction.term.operands

        *others, self.column = group.ranges
        not_rows = symbols_in(self.b) | symbols_of(*extents(group.reduced))
        self.batch = [each for each in others if each.symbol in not_rows]
        self.rows = sorted((each for each in others if each not in self.batch), key=lambda each: each.collides)

        strided = not is_contiguous(self.a, group.reduced[-1])
        self.tiling = tiling = choose_tiling(
            points(self.rows), self.column.extent, points(group.reduced), strided, self.dtype, target
        )
        self.chunks = Chunks(group.reduced, tiling.depth)
        self.panels = ceil_div(self.column.extent, tiling.columns)
        block_panels = min(tiling.panels, self.panels) if isinstance(self.panels, int) else tiling.panels
        self.packed = Buffer("packed", self.dtype, block_panels * tiling.depth * tiling.columns)
        strides = _strides(self.a, group.reduced[-1])
        is_crowded = any(
            isinstance(each, int) and each and each * self.dtype.itemsize % _CROWDING_STRIDE == 0 for each in strides
        )
        self.strip = (
            Buffer("strip", self.dtype, tiling.depth * tiling.rows) if is_crowded and block_panels > 2 else None
        )
        """A copy of the first factor for the rows in hand."""
        self.is_packed_once = is_packed_once
        if is_packed_once:
            self.packed = Buffer("packed", self.dtype, self.panels * points(group.reduced) * tiling.columns)
        self.sums_stride = block_panels * tiling.columns
        self.sums = Buffer(
            "sums", self.dtype, self.sums_stride * (tiling.rows if self.chunks.count == 1 else tiling.block_rows)
        )

    def kernel(self, tasks: Size, work: Size) -> Kernel:
        # A task's rows are whole tiles, or whole images where rows of one image add to the same elements.
        colliding = [each for each in self.rows if each.collides]
        unit = points(colliding) if colliding else self.tiling.rows
        rows = points(self.rows)
        units = ceil_div(rows, unit)

        spread_batch = [each for each in self.batch if not each.collides]
        if self.strip is not None:
            # Each task copies its strips anew, so more tasks than threads pay only while each has many panels.
            blocks = largest(rows // ROWS_WORTH_A_PACKING, 1) * largest(self.panels // _PANELS_WORTH_A_STRIP, 1)
            blocks *= points(spread_batch)
            tasks = smallest(tasks, self.threads * largest(blocks // self.threads, 1))
        wanted = largest(ceil_div(tasks, points(spread_batch)), 1)
        column_parts = clamp(
            wanted // clamp(rows // ROWS_WORTH_A_PACKING, 1, wanted), 1, 1 if self.column.collides else self.panels
        )
        row_parts = clamp(wanted // column_parts, 1, units)

        first_unit, unit_stop = share(units, _ROW_PART, _ROW_PARTS)
        first_panel, panel_stop = share(self.panels, _COLUMN_PART, _COLUMN_PARTS)
        body = [
            let(_ROW_PARTS, row_parts),
            let(_COLUMN_PARTS, column_parts),
            *decode(TASK, [*spread_batch, Range(_ROW_PART, _ROW_PARTS), Range(_COLUMN_PART, _COLUMN_PARTS)]),
            let(_TASK_ROW_STOP, smallest(unit_stop * unit, rows)),
            let(_TASK_PANEL_STOP, panel_stop),
            *nest([each for each in self.batch if each.collides], self._blocks(first_unit * unit, first_panel)),
        ]
        return Kernel(
            self.group.name,
            body,
            points(spread_batch) * row_parts * column_parts,
            work,
            [each for each in (self.sums, self.strip, None if self.is_packed_once else self.packed) if each],
        )

    def packing_kernel(self, target: Target) -> Kernel:
        tasks = clamp(task_count(4 * self.packed.size, target), 1, self.panels)
        first, stop = share(self.panels, TASK, tasks)
        body = [let(_FIRST_PANEL, first), let(_PANEL_STOP, stop), *self.chunks.each_chunk(self._pack())]
        return Kernel("pack", body, tasks, 4 * self.packed.size)

    def _blocks(self, first_row: Size, first_panel: Size) -> Block:
        tiling = self.tiling
        finish = self._finish_strip()
        if self.chunks.count != 1:
            finish = [If(is_less(self.chunks.count - 2, CHUNK), finish)]
        strips = Loop(_TILE_ROW, _FIRST_ROW, _ROW_STOP, [*self._multiply_strip(), *finish], tiling.rows)
        block = self.chunks.each_chunk([strips] if self.is_packed_once else [*self._pack(), strips])
        if self.chunks.count == 1:
            block = [let(_FIRST_ROW, first_row), let(_ROW_STOP, _TASK_ROW_STOP), *block]
        else:
            row_stop = let(_ROW_STOP, smallest(_FIRST_ROW + tiling.block_rows, _TASK_ROW_STOP))
            block = [Loop(_FIRST_ROW, first_row, _TASK_ROW_STOP, [row_stop, *block], tiling.block_rows)]
        panel_stop = let(_PANEL_STOP, smallest(_FIRST_PANEL + tiling.panels, _TASK_PANEL_STOP))
        return [Loop(_FIRST_PANEL, first_panel, _TASK_PANEL_STOP, [panel_stop, *block], tiling.panels)]

    def _each_panel(self, whole: Block, last: Block, first: Block = ()) -> Block:
        """`last` is for a panel that the columns end in the middle of."""
        count = self.column.extent // self.tiling.columns
        if count != self.panels and last is not whole:
            whole = last if count == 0 else [If(is_less(_PANEL, count), whole, last)]
        return [Loop(_PANEL, _FIRST_PANEL, _PANEL_STOP, [*first, *whole])]

    def _packed_at(self, column: Size, panel: Size = _PANEL) -> Element:
        term = (panel - _FIRST_PANEL) * self.tiling.depth + self.chunks.position
        if self.is_packed_once:
            term = panel * points(self.group.reduced) + self.chunks.overall_position
        return Element(self.packed, term * self.tiling.columns + column)

    def _sum_at(self, row: Size, column: Size) -> Element:
        """With a single chunk, every strip reuses the same few cache lines."""
        earlier_rows = (_TILE_ROW - _FIRST_ROW) * smallest(self.chunks.count - 1, 1)
        return Element(self.sums, (earlier_rows + row) * self.sums_stride + column - _FIRST_PANEL * self.tiling.columns)

    def _pack(self) -> Block:
        """Columns past the end keep whatever was there: their sums are never used."""
        symbol, width = self.column.symbol, self.tiling.columns
        start, leftover = _PANEL * width, self.column.extent % width
        copy = [assign(self._packed_at(symbol - start), self.b)]
        whole = [Lanes(symbol, start, width, copy)]
        last = [
            Lanes(symbol, start, leftover, copy)
            if isinstance(leftover, int)
            else Loop(symbol, start, self.column.extent, copy)
        ]
        if is_contiguous(self.b, self.column):
            return self.chunks.each_term(self._each_panel(whole, last))
        return self._each_panel(self.chunks.each_term(whole), self.chunks.each_term(last))

    def _multiply_strip(self) -> Block:
        """Rows past the end repeat the last one."""
        setup: list[Statement] = []
        factors: list[Expr] = []
        for row in range(self.tiling.rows):
            at = coordinates(smallest(_TILE_ROW + row, _ROW_STOP - 1), self.rows)
            own = {symbol: Symbol(f"{symbol}_of_row{row}") for symbol in at}
            setup += [let(own[symbol], at[symbol]) for symbol in at]
            factors += substitute([self.a], own)
        if self.strip is not None:
            copies = [Element(self.strip, self.chunks.position * len(factors) + row) for row in range(len(factors))]
            setup += self.chunks.each_term([Assign(copies, factors)])
            factors = list(copies)

        def columns(count: int, panel: Size = _PANEL) -> list[tuple[Size, int]]:
            return [(panel, vector * self.tiling.lanes) for vector in range(count)]

        whole = last = self._tile(factors, columns(self.tiling.vectors))
        vectors = ceil_div(self.column.extent % self.tiling.columns, self.tiling.lanes)
        if isinstance(vectors, int) and 0 < vectors < self.tiling.vectors:
            last = self._tile(factors, columns(vectors))
        tiles = self._each_panel(whole, last, first=self._prefetch_results())
        if self.is_packed_once and (few := self.tiling.rows // _PANELS_FOR_FEW_ROWS):
            # Late steps of a scan have a row or two. The registers that those leave free take more panels.
            panels = [smallest(_PANEL + ahead, _PANEL_STOP - 1) for ahead in range(_PANELS_FOR_FEW_ROWS)]
            wide = self._tile(factors[:few], [each for panel in panels for each in columns(self.tiling.vectors, panel)])
            tiles = [
                If(
                    is_less(few, _ROW_STOP - _TILE_ROW),
                    tiles,
                    [Loop(_PANEL, _FIRST_PANEL, _PANEL_STOP, wide, len(panels))],
                )
            ]
        return [*setup, *tiles]

    def _prefetch_results(self) -> Block:
        """What the rest of the group touches for this panel arrives while the tile is being multiplied."""
        column, row, rows = self.column, Symbol("row"), {each.symbol for each in self.rows}
        touched = [each for each in walk(self.group.expressions, stop_at=Reduction) if isinstance(each, Element)]
        streams = [
            each
            for each in touched
            if not each.operands and stride_along(each.index, column.symbol) == 1 and rows & symbols_in(each)
        ]
        lines = range(0, self.tiling.columns, _LINE_BYTES // self.dtype.itemsize)
        body = [
            each
            for start in lines
            for each in (let(column.symbol, _PANEL * self.tiling.columns + start), Prefetch(streams))
        ]
        return [Loop(row, _TILE_ROW, _TILE_ROW + self.tiling.rows, [*decode(row, self.rows), *body])] if streams else []

    def _tile(self, factors: Sequence[Expr], columns: Sequence[tuple[Size, int]]) -> Block:
        """`columns` gives the panel of each vector, and its first column there."""
        lanes = self.tiling.lanes
        cells = [(row, vector) for vector in range(len(columns)) for row in range(len(factors))]
        cells.sort(key=lambda cell: cell[len(factors) < len(columns)])  # so that few of the operands are live at once
        totals = [Variable(f"total{row}_{vector}", self.dtype, lanes) for row, vector in cells]
        places = [panel * self.tiling.columns + first + _LANE for panel, first in columns]
        sums = [self._sum_at(row, places[vector]) for row, vector in cells]
        weights = [self._packed_at(first + _LANE, panel) for panel, first in columns]
        products = [
            apply("multiply_add", factors[row], weights[vector], total) for (row, vector), total in zip(cells, totals)
        ]

        clear = Assign(totals, [Const(0, self.dtype)] * len(cells))
        multiply = self.chunks.each_term([Assign(totals, products)], unroll=True)
        store: Statement = Assign(sums, totals)
        if self.chunks.count != 1:  # adding chunk to chunk rounds far less than one long running sum would
            store = If(is_less(0, CHUNK), [Assign(sums, [apply("add", *pair) for pair in zip(sums, totals)])], [store])
        return [Lanes(_LANE, 0, lanes, [clear, *multiply, store])]

    def _finish_strip(self) -> Block:
        row, column, tiling = Symbol("row"), self.column, self.tiling
        body = self.group.with_results([self._sum_at(row - _TILE_ROW, column.symbol)]).body()
        start, stop = _FIRST_PANEL * tiling.columns, smallest(_PANEL_STOP * tiling.columns, column.extent)
        columns = in_lanes(column.symbol, start, stop, tiling.lanes, column.extent % tiling.lanes, lambda _: body)
        return [Loop(row, _TILE_ROW, smallest(_TILE_ROW + tiling.rows, _ROW_STOP), [*decode(row, self.rows), *columns])]
