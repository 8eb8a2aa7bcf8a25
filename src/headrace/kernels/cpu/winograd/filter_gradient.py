"""Each task sums over some tiles, for a block of channels by a block of filters, and then transforms back once."""

from collections.abc import Callable, Sequence
from functools import partial

from headrace.kernels.cpu.loops import covering, task_count
from headrace.kernels.cpu.registers import register_tile
from headrace.kernels.cpu.tiling import ROWS_IN_SCRATCH, choose_tile
from headrace.kernels.cpu.winograd.planes import Planes, Point, transforming, whole_vectors
from headrace.kernels.cpu.winograd.tiles import BLOCK, LINE, LINES, Tiled
from headrace.kernels.cpu.winograd.toom_cook import Transform
from headrace.kernels.expressions import Expr, is_less, moved, substitute
from headrace.kernels.group import Group, Range, points, share, totalling
from headrace.kernels.nests import LANE, decode, nest
from headrace.kernels.statements import TASK, Block, Kernel, Loop, assign, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, fixed, largest, round_up, smallest

_FEWEST_TILES, _MOST_TILES = 16, 32
"""In a block, which reads and writes all the sums."""
_BLOCK_WIDTH = 64
_TILES_WORTH_A_THREAD, _BLOCKS_WORTH_A_FURTHER_TASK = 8, 8

_PLANE, _STRIP, _TERM = map(Symbol, ["plane", "strip", "term"])


def schedule_winograd_gradient(group: Group, target: Target) -> tuple[Kernel, Group]:
    """A kernel for partial sums, and a group for the rest."""
    return _FilterGradient(group, target).kernel()


class _Blocks:
    """A range in equal blocks. The last is moved back to fit, and so may repeat a few results."""

    def __init__(self, whole: Range, most: int) -> None:
        count = ceil_div(whole.extent, most)
        self.which = Range.named(f"{whole.symbol}_block", count)
        self.within = Range.named(f"{whole.symbol}_in_block", ceil_div(whole.extent, count))
        start = smallest(self.which.symbol * self.within.extent, whole.extent - self.within.extent)
        self.binding: dict[Symbol, Size] = {whole.symbol: start + self.within.symbol}


class _FilterGradient(Tiled):
    def __init__(self, group: Group, target: Target) -> None:
        super().__init__(group, target)
        *outer, channel = self.channels
        by_row, by_column = _Blocks(channel, _BLOCK_WIDTH), _Blocks(self.filters, _BLOCK_WIDTH)
        self.row, self.column, self.in_block = by_row.within, by_column.within, by_row.binding | by_column.binding
        self.blocks = [*self.groups, *outer, by_row.which, by_column.which]
        self.image, self.other = substitute([self.image, self.other], self.in_block)

        dtype, columns = self.dtype, fixed(round_up(self.column.extent, self.lanes))
        self.tile = choose_tile(self.row.extent, columns, ROWS_IN_SCRATCH, dtype, target)
        rows = fixed(round_up(self.row.extent, self.tile.rows))
        self.block = fixed(clamp(columns, _FEWEST_TILES, _MOST_TILES))
        self.inputs = Planes("inputs", dtype, self.points, self.block, fixed(round_up(rows, self.lanes)))
        self.results = Planes("results", dtype, self.points, self.block, columns)
        self.sums = Planes("sums", dtype, self.points, rows, columns)

    def kernel(self) -> tuple[Kernel, Group]:
        filled, blocks = points(self.tiles) // self.block, points(self.blocks)
        enough = clamp(points(self.tiles) // _TILES_WORTH_A_THREAD, 1, ceil_div(self.target.threads, blocks))
        most = largest(enough, filled // _BLOCKS_WORTH_A_FURTHER_TASK // enough * enough)
        part = Range.named("part", clamp(ceil_div(task_count(self.work, self.target), blocks), 1, most))
        partials, final = totalling(self.group, part)

        row, column, taps = self.row.symbol, self.column.symbol, [each.tap for each in self.slides]
        back = transforming(
            [each.weights.transposed for each in self.transforms],
            lambda point: self.sums.at(point, row, column),
            whole_vectors(column, self.column.extent, self.lanes),
        )
        [own] = moved(partials, self.in_block)
        store = assign(own, self.sums.at([each.symbol for each in taps], row, column))
        cotangent = partial(self.at_place, self.other)
        tile = [
            *self._transform([each.inputs for each in self.transforms], self.pixel, self.inputs, self.row),
            *self._transform([each.results for each in self.transforms], cotangent, self.results, self.column),
        ]
        body = [
            *decode(TASK, [part, *self.blocks]),
            *self.each_block(
                *share(points(self.tiles), part.symbol, part.extent),
                1,
                self.block,
                [*self.each_tile(tile), *self._multiply()],
            ),
            *nest([self.row], [*back, *nest(taps, covering(self.column, self.lanes, [store]))]),
        ]
        scratch = [each.buffer for each in (self.inputs, self.results, self.sums)]
        return Kernel("winograd", body, part.extent * blocks, self.work, scratch, flops=self.flops), final

    def _transform(
        self, transforms: Sequence[Transform], read: Callable[[Point], Expr], into: Planes, along: Range
    ) -> Block:
        return transforming(
            transforms,
            lambda point: into.at(point, LINE, along.symbol),
            whole_vectors(along.symbol, along.extent, self.lanes),
            (read, lambda body: covering(along, self.lanes, body)),
        )

    def _multiply(self) -> Block:
        tile, first = self.tile, Symbol("first_column")

        def strips(vectors: int) -> Block:
            columns = [first + vector * tile.lanes + LANE for vector in range(vectors)]
            product = register_tile(
                [self.inputs.in_plane(_PLANE, _TERM, _STRIP + row) for row in range(tile.rows)],
                [self.results.in_plane(_PLANE, _TERM, column) for column in columns],
                lambda row, vector: self.sums.in_plane(_PLANE, _STRIP + row, columns[vector]),
                lambda products: products.over(_TERM, 0, LINES),
                tile.lanes,
                is_less(0, BLOCK),
            )
            return [Loop(_STRIP, 0, self.row.extent, product, tile.rows)]

        panels, leftover = divmod(self.results.width // tile.lanes, tile.vectors)
        whole = [Loop(first, 0, panels * tile.columns, strips(tile.vectors), tile.columns)] if panels else []
        last = [let(first, panels * tile.columns), *strips(leftover)] if leftover else []
        cotangents = self.at_places([self.other], self.column, self.block, is_next=True)
        ahead = (each.share(_PLANE, self.planes) for each in (self.next_pixels(self.row, self.block), cotangents))
        return [Loop(_PLANE, 0, self.planes, [*next(ahead), *whole, *next(ahead), *last])]
