"""The schedule for sums of products. It carries matmul and every direction of direct convolution.

A register tile multiplies a strip of rows of the first factor by a panel of the second, and the rest of the group
runs on each finished strip while that is in cache.
"""

from collections.abc import Sequence
from dataclasses import replace

from headrace.kernels.cpu.chunks import CHUNK, Chunks
from headrace.kernels.cpu.epilogue import finish
from headrace.kernels.cpu.factors import FIRST_ROW, ROW_STOP, TILE_ROW, choose_reading, in_block
from headrace.kernels.cpu.lookahead import MOST_USES, STEP, TERMS_IN_A_STEP, Lookahead, streams
from headrace.kernels.cpu.loops import even_parts, task_count
from headrace.kernels.cpu.panels import FIRST_PANEL, PANEL, PANEL_STOP, Panels
from headrace.kernels.cpu.registers import register_tile
from headrace.kernels.cpu.tiling import choose_blocking, choose_tile
from headrace.kernels.expressions import Apply, Buffer, Element, Expr, is_less, symbols_in
from headrace.kernels.group import Group, Range, coordinates, extents, points, share
from headrace.kernels.nests import LANE, decode, is_contiguous, nest
from headrace.kernels.statements import TASK, Block, If, Kernel, Loop, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, largest, smallest, symbols_of, typical

ROWS_WORTH_A_PACKING, _FEWEST_ROWS_IN_A_PART = 256, 64
_PANELS_FOR_FEW_ROWS = 3
_LARGE_TASK_ROWS, _LARGE_TASK_COLUMNS = 512, 256

_ROW_PARTS, _COLUMN_PARTS, _ROW_PART, _COLUMN_PART = map(
    Symbol, ["row_parts", "column_parts", "row_part", "column_part"]
)
_TASK_ROW, _TASK_ROW_STOP, _TASK_PANEL_STOP = map(Symbol, ["task_row", "task_row_stop", "task_panel_stop"])
_ROW = Symbol("row")


def schedule_matmul(group: Group, target: Target, work: Size, has_few_rows: bool = False) -> Kernel:
    return _Matmul(group, target, has_few_rows=has_few_rows).kernel(work)


def schedule_packed_matmul(group: Group, target: Target) -> tuple[Kernel, Kernel]:
    """A kernel that packs all of the second factor, and one that multiplies by the result, any number of times."""
    matmul = _Matmul(group, target, is_packed_once=True)
    return matmul.packing_kernel(), replace(matmul.kernel(group.work()), flops=group.flops())


class _Matmul:
    def __init__(self, group: Group, target: Target, is_packed_once: bool = False, has_few_rows: bool = False) -> None:
        [reduction] = group.reductions
        self.group, self.dtype, self.target, self.has_few_rows = group, reduction.dtype, target, has_few_rows
        assert isinstance(reduction.term, Apply)
        self.multiply, (a, b) = reduction.term.name, reduction.term.operands

        *others, self.column = group.ranges
        not_rows = symbols_in(b) | symbols_of(*extents(group.reduced))
        self.batch = [each for each in others if each.symbol in not_rows]
        self.rows = sorted((each for each in others if each not in self.batch), key=lambda each: each.collides)

        reading, strided = choose_reading(a, self.rows, group.reduced[-1]), not is_contiguous(a, group.reduced[-1])
        along_terms = not strided and typical(group.reduced[-1].extent) >= target.lanes(self.dtype)
        tile = choose_tile(points(self.rows), self.column.extent, reading.most_rows, a.dtype, target, along_terms)
        self.tile = tile
        blocking = choose_blocking(tile, points(group.reduced), strided, self.dtype, target, has_few_rows)
        self.blocking = blocking
        self.chunks = Chunks(group.reduced, blocking.depth)
        self.factors = reading(a, self.rows, self.chunks, tile, blocking)
        self.panels = Panels(b, self.column, self.chunks, tile, blocking, is_packed_once)
        self.sums_stride = self.panels.in_block * tile.columns + tile.lanes
        self.sums = Buffer(
            "sums", self.dtype, self.sums_stride * (tile.rows if self.chunks.count == 1 else blocking.rows)
        )

    def kernel(self, work: Size) -> Kernel:
        # A task's rows are whole tiles, or whole images where rows of one image add to the same elements.
        colliding = [each for each in self.rows if each.collides]
        unit = points(colliding) if colliding else self.tile.rows
        rows = points(self.rows)
        units = ceil_div(rows, unit)
        spread_batch = [each for each in self.batch if not each.collides]
        row_parts, column_parts = self._parts(task_count(work, self.target), points(spread_batch), units)

        first_unit, unit_stop = share(units, _ROW_PART, _ROW_PARTS)
        first_panel, panel_stop = share(self.panels.count, _COLUMN_PART, _COLUMN_PARTS)
        body = [
            let(_ROW_PARTS, row_parts),
            let(_COLUMN_PARTS, column_parts),
            *decode(TASK, [*spread_batch, Range(_ROW_PART, _ROW_PARTS), Range(_COLUMN_PART, _COLUMN_PARTS)]),
            let(_TASK_ROW, first_unit * unit),
            let(_TASK_ROW_STOP, smallest(unit_stop * unit, rows)),
            let(_TASK_PANEL_STOP, panel_stop),
            *nest([each for each in self.batch if each.collides], self._blocks(first_panel)),
        ]
        scratch = [self.sums, *self.factors.scratch, *([] if self.panels.is_whole else [self.panels.buffer])]
        return Kernel(self.group.name, body, points(spread_batch) * row_parts * column_parts, work, scratch)

    def _parts(self, tasks: Size, batch: Size, units: Size) -> tuple[Size, Size]:
        """Into how many parts to divide the rows and the columns.

        Each part of the rows packs the second factor anew, and each part of the columns reads the first. So there are
        more tasks than threads only while they stay large both ways. A tie goes to the rows, which a thread then keeps
        from layer to layer, and which share no cache lines.
        """
        rows, threads = points(self.rows), self.target.threads
        large = largest(rows // _LARGE_TASK_ROWS, 1) * largest(self.column.extent // _LARGE_TASK_COLUMNS, 1) * batch
        wanted = largest(smallest(tasks, threads * largest(large // threads, 1)) // batch, 1)
        most = 1 if self.column.collides else self.panels.count
        shortest = largest(self.column.extent // 2 * (1 - self._is_update_of_few_terms()), _FEWEST_ROWS_IN_A_PART)
        by_rows = rows // smallest(shortest, _LARGE_TASK_ROWS)
        column_parts = clamp(wanted // clamp(by_rows, 1, wanted), 1, most)
        row_parts = clamp(ceil_div(wanted, even_parts(most, column_parts, self.target)), 1, units)
        return row_parts, clamp(wanted // row_parts, 1, most)

    def _is_update_of_few_terms(self) -> Size:
        """1 for the gradient of a dense layer's weights on a small batch, and otherwise 0.

        The forward pass gives each thread whole rows of the weights, which stay in its cache if it updates the same.
        """
        group = self.group
        is_dense = len(group.ranges) == 2 and len(group.reduced) == 1 and isinstance(points(group.ranges), int)
        return clamp(ROWS_WORTH_A_PACKING - group.reduced[0].extent, 0, 1) if is_dense else 0

    def packing_kernel(self) -> Kernel:
        work = 4 * self.panels.buffer.size
        tasks = clamp(task_count(work, self.target), 1, self.panels.count)
        first, stop = share(self.panels.count, TASK, tasks)
        body = [let(FIRST_PANEL, first), let(PANEL_STOP, stop), *self.chunks.each_chunk(self.panels.pack())]
        return Kernel("pack", body, tasks, work)

    def _blocks(self, first_panel: Size) -> Block:
        chunks, panels = self.chunks, self.panels
        finished = self._finish_strip()
        if chunks.count != 1:
            finished = [If(is_less(chunks.count - 2, CHUNK), finished)]
        strips = Loop(TILE_ROW, FIRST_ROW, ROW_STOP, [*self._multiply_strip(), *finished], self.tile.rows)
        is_stale = is_less(smallest(FIRST_ROW - _TASK_ROW, 1), chunks.count)  # a single chunk serves every block
        pack = [] if panels.is_whole else [If(is_stale, panels.pack())]
        block = chunks.each_chunk([*pack, *self.factors.for_block(), strips])

        row_stop = let(ROW_STOP, smallest(FIRST_ROW + self.blocking.rows, _TASK_ROW_STOP))
        block = [Loop(FIRST_ROW, _TASK_ROW, _TASK_ROW_STOP, [row_stop, *block], self.blocking.rows)]
        panel_stop = let(PANEL_STOP, smallest(FIRST_PANEL + panels.in_block, _TASK_PANEL_STOP))
        return [Loop(FIRST_PANEL, first_panel, _TASK_PANEL_STOP, [panel_stop, *block], panels.in_block)]

    def _sum_at(self, row: Size, column: Size) -> Element:
        """With a single chunk, every strip reuses the same few cache lines."""
        earlier_rows = (TILE_ROW - FIRST_ROW) * smallest(self.chunks.count - 1, 1)
        return Element(self.sums, (earlier_rows + row) * self.sums_stride + column - FIRST_PANEL * self.tile.columns)

    def _multiply_strip(self) -> Block:
        tile = self.tile
        setup, factors = self.factors.for_strip()

        def columns(count: int, panel: Size = PANEL) -> list[tuple[Size, int]]:
            return [(panel, vector * tile.lanes) for vector in range(count)]

        def each_panel(factors: Sequence[Expr]) -> Block:
            whole = last = self._multiply(factors, columns(tile.vectors), tile.terms)
            vectors = ceil_div(self.column.extent % tile.columns, tile.lanes)
            if isinstance(vectors, int) and 0 < vectors < tile.vectors:
                last = self._multiply(factors, columns(vectors), tile.terms)
            return self.panels.each(whole, last)

        tiles = each_panel(factors)
        if self.has_few_rows and not isinstance(points(self.rows), int) and (half := tile.rows // 2):
            tiles = [If(is_less(half, ROW_STOP - TILE_ROW), tiles, each_panel(factors[:half]))]
        if self.panels.is_whole and (few := tile.rows // _PANELS_FOR_FEW_ROWS):
            # Late steps of a scan have a row or two. The registers that those leave free take more panels.
            panels = [smallest(PANEL + ahead, PANEL_STOP - 1) for ahead in range(_PANELS_FOR_FEW_ROWS)]
            wide = self._multiply(factors[:few], [each for panel in panels for each in columns(tile.vectors, panel)], 1)
            few_rows = [Loop(PANEL, FIRST_PANEL, PANEL_STOP, wide, len(panels))]
            tiles = [If(is_less(few, ROW_STOP - TILE_ROW), tiles, few_rows)]
        return [*setup, *tiles]

    def _prefetches(self) -> Block:
        """For one STEP of one tile: a share of what each factor will need, and of what the epilogue will touch."""
        group, tile, column, chunks, panels = self.group, self.tile, self.column, self.chunks, self.panels
        in_tile = ceil_div(chunks.size, TERMS_IN_A_STEP)
        step, steps = (PANEL - FIRST_PANEL) * in_tile + STEP, (PANEL_STOP - FIRST_PANEL) * in_tile
        start = {column.symbol: FIRST_PANEL * tile.columns}
        width = min(panels.in_block * tile.columns, typical(column.extent))
        block = self.factors.prefetches(step, steps, self.target) if typical(column.extent) <= MOST_USES else []
        if panels.is_whole and typical(panels.buffer.bytes) > self.target.cache_bytes // 2:
            block = [*block, *panels.prefetches(*in_block(0, 1, tile))]
        if chunks.count != 1 and not panels.is_whole and typical(points(self.rows)) <= MOST_USES:
            second = chunks.following(panels.factor, column, start, width, self.target)
            block = [*block, *second.share(*in_block(step, steps, tile))]
        if chunks.count != 1 or typical(points(group.reduced)) > MOST_USES:
            return block
        row = Range.named("row_ahead", tile.rows)
        at = coordinates(TILE_ROW + row.symbol, self.rows) | start
        results = Lookahead(streams(group.expressions, column, self.rows, self.target), [row], at, column, width)
        return [*results.share(step, steps), *block]

    def _multiply(self, factors: Sequence[Expr], columns: Sequence[tuple[Size, int]], terms: int) -> Block:
        """`columns` gives the panel of each vector, and its first column there. A pass takes so many `terms`."""
        places = [panel * self.tile.columns + first + LANE for panel, first in columns]
        return register_tile(
            factors,
            [self.panels.at(self.factors.position, first + LANE, panel) for panel, first in columns],
            lambda row, vector: self._sum_at(row, places[vector]),
            lambda products: self.factors.each_term(products, self._prefetches()),
            self.tile.lanes,
            None if self.chunks.count == 1 else is_less(0, CHUNK),
            self.multiply,
            (self.factors.term, terms),
        )

    def _finish_strip(self) -> Block:
        tile, column = self.tile, self.column
        rest = self.group.with_results([self._sum_at(_ROW - TILE_ROW, column.symbol)]).bound(
            coordinates(_ROW, self.rows)
        )
        start, stop = FIRST_PANEL * tile.columns, smallest(PANEL_STOP * tile.columns, column.extent)
        row_stop = smallest(TILE_ROW + tile.rows, ROW_STOP)
        return finish(rest, lambda body: [Loop(_ROW, TILE_ROW, row_stop, body)], start, stop, tile.lanes)
