"""Transforms a block of tiles, and then for each panel of filters multiplies, transforms back and finishes."""

from collections.abc import Callable, Sequence

from headrace.kernels.cpu.epilogue import finish
from headrace.kernels.cpu.loops import covering, in_lanes, off_crowding, spread, task_count
from headrace.kernels.cpu.registers import register_tile
from headrace.kernels.cpu.tiling import choose_tile
from headrace.kernels.cpu.winograd.planes import Planes, Point, transforming, whole_vectors
from headrace.kernels.cpu.winograd.tiles import LINE, LINES, Tiled
from headrace.kernels.cpu.winograd.toom_cook import TILE, Transform
from headrace.kernels.expressions import Expr, is_less, substitute
from headrace.kernels.group import Group, Range, points, position_in, share
from headrace.kernels.nests import LANE, decode, nest
from headrace.kernels.statements import TASK, Block, If, Kernel, Loop, Prefetch, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, fixed, largest, round_up, smallest

_FEWEST_TILES, _MOST_TILES = 36, 48
"""In a block, which reads all the transformed filters."""
_MOST_ROWS = 12

_PLANE, _STRIP, _TERM, _PANEL = map(Symbol, ["plane", "strip", "term", "panel"])


def schedule_winograd(group: Group, target: Target) -> tuple[Kernel, Kernel]:
    """A kernel that transforms the filters, and one that convolves with the result."""
    convolution = Convolution(group, target)
    return convolution.filters_kernel(), convolution.kernel()


class Convolution(Tiled):
    def __init__(self, group: Group, target: Target) -> None:
        super().__init__(group, target)
        dtype, terms = self.dtype, fixed(points(self.channels))
        self.tile = tile = choose_tile(
            Symbol("tiles"), self.filters.extent, _MOST_ROWS, dtype, target, along_terms=True
        )
        self.panels = fixed(ceil_div(self.filters.extent, tile.columns))
        fitting = target.cache_bytes // 4 // (self.planes * (terms + tile.columns) * dtype.itemsize)
        self.block = fixed(round_up(clamp(fitting, _FEWEST_TILES, _MOST_TILES), tile.rows))
        self.inputs = Planes("inputs", dtype, self.points, self.block, off_crowding(terms, dtype))
        self.results = Planes("results", dtype, self.points, self.block, tile.columns)
        self.weights = Planes("filters", dtype, self.points, terms, tile.columns, points(self.groups) * self.panels)
        self.panel_number = position_in(self.groups) * self.panels + _PANEL
        self.start, self.stop = _PANEL * tile.columns, smallest((_PANEL + 1) * tile.columns, self.filters.extent)
        if self.panels == 1:
            self.start, self.stop = 0, self.filters.extent

    @property
    def inseparable(self) -> Size:
        """How many tiles in a row belong to the same task."""
        return self.tile.rows

    def filters_kernel(self) -> Kernel:
        column, term = self.filters, position_in(self.channels)

        def each_vector(body: Block) -> Block:
            return in_lanes(
                column.symbol, self.start, self.stop, self.lanes, column.extent % self.lanes, lambda _: body
            )

        def weight(taps: Point) -> Expr:
            return substitute([self.other], {each.tap.symbol: tap for each, tap in zip(self.slides, taps)})[0]

        body = transforming(
            [each.weights for each in self.transforms],
            lambda point: self.weights.at(point, term, column.symbol - self.start, self.panel_number),
            each_vector,
            (weight, each_vector),
        )
        work = 8 * self.weights.buffer.size
        ranges = [*self.groups, Range(_PANEL, self.panels), *self.channels]
        return Kernel("winograd_filters", *spread(ranges, task_count(work, self.target), body), work)

    def kernel(self) -> Kernel:
        tiles, groups, threads = points(self.tiles), points(self.groups), self.target.threads
        blocks = largest(tiles // self.block, 1)
        tasks = smallest(task_count(self.work, self.target), threads * largest(blocks * groups // threads, 1))
        # Tasks that share tiles each transform them, so the filters are divided only when the blocks run out.
        wanted, units = ceil_div(tasks, groups), ceil_div(tiles, self.inseparable)
        panel_part = Range.named("panel_part", clamp(ceil_div(wanted, blocks), 1, self.panels))
        tile_part = Range.named("tile_part", clamp(wanted // panel_part.extent, 1, units))
        parts = [*self.groups, tile_part, panel_part]

        panel = [*self._multiply(), *self.each_tile(self._finish_tile())]
        each_panel = Loop(_PANEL, *share(self.panels, panel_part.symbol, panel_part.extent), panel)
        block = [*self.each_tile(self._transform_tile()), each_panel]
        start, stop = (each * self.inseparable for each in share(units, tile_part.symbol, tile_part.extent))
        body = [*decode(TASK, parts), *self.each_block(start, stop, self.tile.rows, self.block, block)]
        scratch = [self.inputs.buffer, self.results.buffer]
        return Kernel("winograd", body, points(parts), self.work, scratch, flops=self.flops)

    def _transform_tile(self) -> Block:
        return self._transformed([each.inputs for each in self.transforms], self.pixel)

    def _transformed(self, transforms: Sequence[Transform], read: Callable[[Point], Expr]) -> Block:
        *outer, last = self.channels
        each_vector = whole_vectors(last.symbol, points(self.channels), self.lanes)
        return transforming(
            transforms,
            lambda point: self.inputs.at(point, LINE, position_in(self.channels)),
            lambda body: [*(let(each.symbol, 0) for each in outer), *each_vector(body)],
            (read, lambda body: nest(outer, covering(last, self.lanes, body))),
        )

    def _multiply(self) -> Block:
        tile, plane = self.tile, self.panel_number * self.planes + _PLANE
        # Each strip fetches a share of the next plane's filters, unless all are in cache.
        ahead = self.weights.in_plane(plane + 1, _TERM, _STRIP // tile.rows % tile.vectors * tile.lanes * tile.terms)
        prefetch = [Prefetch([ahead])] if fixed(self.weights.buffer.bytes) > self.target.cache_bytes // 4 else []

        def strips(vectors: int) -> Block:
            product = register_tile(
                [self.inputs.in_plane(_PLANE, _STRIP + row, _TERM) for row in range(tile.rows)],
                [self.weights.in_plane(plane, _TERM, vector * tile.lanes + LANE) for vector in range(vectors)],
                lambda row, vector: self.results.in_plane(_PLANE, _STRIP + row, vector * tile.lanes + LANE),
                lambda products: products.over(_TERM, 0, points(self.channels), prefetch),
                tile.lanes,
                along=(_TERM, tile.terms),
            )
            return [Loop(_PLANE, 0, self.planes, [Loop(_STRIP, 0, LINES, [*self._prefetches(), *product], tile.rows)])]

        last = fixed(ceil_div(self.filters.extent - (self.panels - 1) * tile.columns, tile.lanes))
        if last == tile.vectors or self.panels == 1:
            return strips(last)
        return [If(is_less(_PANEL, self.panels - 1), strips(tile.vectors), strips(last))]

    def _prefetches(self) -> Block:
        """For one strip of one plane: a share of what finishing this block will touch, and of the next block."""
        strips = ceil_div(LINES, self.tile.rows)
        step, steps = _PLANE * strips + _STRIP // self.tile.rows, self.planes * strips
        results = self.at_places(self.group.expressions, self.filters, self.block, is_next=False)
        pixels = self.next_pixels(self.channels[-1], self.block)
        return [each for ahead in (results, pixels) for each in ahead.share(_PANEL * steps + step, self.panels * steps)]

    def _finish_tile(self) -> Block:
        backs = [each.results.transposed for each in self.transforms]
        return self._finished(backs, [each.place for each in self.slides], self.group)

    def _finished(self, transforms: Sequence[Transform], axes: Sequence[Range], group: Group) -> Block:
        """The results lie along `axes`, from the tile's corner."""
        column, corners = Symbol("column"), [tile.symbol * TILE for tile in self.places]
        back = transforming(
            transforms,
            lambda point: self.results.at(point, LINE, column),
            whole_vectors(column, smallest(self.tile.columns, self.filters.extent), self.lanes),
        )
        steps = [Symbol(f"{each.symbol}_in_tile") for each in axes]

        def each_place(body: Block) -> Block:
            for axis, corner, step, transform in reversed([*zip(axes, corners, steps, transforms)]):
                is_whole = (axis.extent - transform.outputs) % TILE == 0
                count = transform.outputs if is_whole else smallest(axis.extent - corner, transform.outputs)
                body = [Loop(step, 0, count, body)]
            return body

        rest = group.with_results([self.results.at(steps, LINE, self.filters.symbol - self.start)])
        rest = rest.bound({axis.symbol: corner + step for axis, corner, step in zip(axes, corners, steps)})
        return [*back, *finish(rest, each_place, self.start, self.stop, self.lanes)]
