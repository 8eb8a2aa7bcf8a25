"""A convolution seen as tiles, and whether that is the faster way."""

from collections.abc import Sequence

from headrace.kernels.cpu.lookahead import Lookahead, streams
from headrace.kernels.cpu.winograd.planes import Point
from headrace.kernels.cpu.winograd.toom_cook import POINTS, TILE, transforms
from headrace.kernels.expressions import Const, Expr, all_of, apply, is_less, moved, substitute, symbols_in
from headrace.kernels.group import Group, Range, Slide, coordinates, extents, points, share
from headrace.kernels.nests import decode, is_contiguous
from headrace.kernels.statements import Block, Loop, let
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, fixed, largest, product, smallest, symbols_of, typical

_MOST_TERM_BYTES = 3072
"""Of the terms of each multiplication, so that a block of transformed tiles fits in scratch memory."""
_TRANSFORM_COST = 12
"""Of one vector at one point, in multiply-adds."""
_FILTER_COST = {True: 2, False: 10}
"""The same for the filters, by whether they stay in cache. It is shared by the images of a modest batch."""
_MOST_PREFETCHED_PRODUCTS = 32 * 32
"""Channels times filters. With more, memory keeps up by itself."""
_USUAL_SIDE = 256
"""Of an image that is fed in varying sizes. Strides leave the deeper layers a fraction of it."""
_WORTHWHILE = 0.8
"""The share of the direct cost below which the estimate is trusted, and the coarser rounding is worth it."""

BLOCK, _FIRST_TILE, _TILE_STOP, _TILE = map(Symbol, ["block", "first_tile", "tile_stop", "tile"])
LINE, LINES = _TILE - _FIRST_TILE, _TILE_STOP - _FIRST_TILE
"""Where the tile in hand lies in its block, and how many the block has."""


def _transformable(group: Group) -> list[Slide]:
    return [each for each in group.slides if each.stride == each.dilation == 1 and each.tap.extent in POINTS][-2:]


def suits_winograd(group: Group, target: Target) -> bool:
    """The choice rests on constant sizes, and takes an image of unknown size to be large."""
    is_possible = group.is_matmul and len(_transformable(group)) == 2 and group.reductions[0].dtype.kind == "f"
    return target.winograd and is_possible and Tiled(group, target).is_worthwhile()


class Tiled:
    """Sorts the ranges into those of the groups, the tiles, the channels and the filters."""

    def __init__(self, group: Group, target: Target) -> None:
        self.slides, self.target = _transformable(group), target
        self.group = group = group.without_slides([each for each in group.slides if each not in self.slides])
        [reduction] = group.reductions
        self.dtype, self.lanes = reduction.dtype, target.lanes(reduction.dtype)
        self.image, self.other = reduction.term.operands
        self.transforms = [transforms(fixed(each.tap.extent)) for each in self.slides]
        self.points = [each.inputs.outputs for each in self.transforms]
        self.planes = fixed(product(self.points))

        windowed = [each for slide in self.slides for each in (slide.place, slide.tap)]
        *kept, self.filters = [each for each in group.ranges if each not in windowed]
        self.groups = [each for each in kept if each.symbol in symbols_in(self.other)]
        kept = [each for each in kept if each not in self.groups]
        summed = [each for each in group.reduced if each not in windowed]
        images, self.channels = (summed, kept) if group.sums_over_places else (kept, summed)
        self.places = [Range.named(f"{s.place.symbol}_tile", ceil_div(s.place.extent, TILE)) for s in self.slides]
        self.tiles = [*images, *self.places]
        self.flops = 2 * self.planes * points([*self.groups, *self.tiles, *self.channels, self.filters])
        self.work = self.flops // 2

    def is_worthwhile(self) -> bool:
        if not self.channels or symbols_of(*extents([*self.channels, *self.groups, self.filters])):
            return False
        terms, vectors = fixed(points(self.channels)), fixed(ceil_div(self.filters.extent, self.lanes))
        has_vectors = is_contiguous(self.image, self.channels[-1]) and is_contiguous(self.other, self.filters)
        if terms * self.dtype.itemsize > _MOST_TERM_BYTES or not has_vectors:
            return False
        products = terms * vectors
        loaded = fixed(points(self.channels[:-1]) * ceil_div(self.channels[-1].extent, self.lanes))
        fits = self.planes * products * self.target.vector_bytes <= 2 * self.target.cache_bytes
        in_cache = fits or self.group.sums_over_places  # which takes the filters a block at a time
        each_tile = products + _TRANSFORM_COST * (loaded + vectors)
        cost = self.planes * (typical(points(self.places), _USUAL_SIDE) * each_tile + products * _FILTER_COST[in_cache])
        direct = products * typical(product(each.place.extent * each.tap.extent for each in self.slides), _USUAL_SIDE)
        return cost < _WORTHWHILE * direct

    def pixel(self, point: Point) -> Expr:
        """A tile that overhangs repeats the image's edge, which cancels out of the results that are kept."""
        steps = zip(self.slides, self.places, point)
        at = {s.along.symbol: smallest(tile.symbol * TILE + step, s.along.extent - 1) for s, tile, step in steps}
        return substitute([self.image], at)[0]

    def at_place(self, factor: Expr, point: Point) -> Expr:
        """Of a factor that is indexed by the places. It is zero where a tile overhangs."""
        places = {s.place: tile.symbol * TILE + step for s, tile, step in zip(self.slides, self.places, point)}
        [inside] = substitute([factor], {each.symbol: smallest(at, each.extent - 1) for each, at in places.items()})
        exists = all_of(is_less(at, each.extent) for each, at in places.items() if each.extent % TILE != 0)
        return inside if exists is None else apply("where", exists, inside, Const(0, self.dtype))

    def next_pixels(self, channel: Range, block: int) -> Lookahead:
        """Of the image, for the next block: those that a tile does not share with the tiles before it."""
        axes = {each.along: count - TILE for each, count in zip(self.slides, self.points)}
        return self._ahead([self.image], axes, channel, Range.named("tile_ahead", block), _TILE_STOP)

    def at_places(self, read: Sequence[Expr], along: Range, block: int, is_next: bool) -> Lookahead:
        """Of what is indexed by the places of this block, or of the next."""
        axes, first = dict.fromkeys((each.place for each in self.slides), 0), _TILE_STOP if is_next else _FIRST_TILE
        return self._ahead(read, axes, along, Range.named("tile_ahead", block), first)

    def _ahead(self, read: Sequence[Expr], axes: dict[Range, int], along: Range, tile: Range, first: Size) -> Lookahead:
        """`axes` has, for down and across, how far from a tile's corner to begin."""
        down, across = axes
        row, at = Range.named("row_ahead", TILE), coordinates(first + tile.symbol, self.tiles)
        top, left = (at[each.symbol] * TILE + shift for each, shift in zip(self.places, axes.values()))
        at |= {down.symbol: top + row.symbol, across.symbol: left, along.symbol: 0}
        is_narrow = fixed(points([*self.channels, self.filters])) <= _MOST_PREFETCHED_PRODUCTS
        found = streams(read, along, list(axes), self.target) if is_narrow and len(self.channels) == 1 else []
        elements = [each for step in range(TILE) for each in moved(found, {across.symbol: across.symbol + step})]
        return Lookahead(elements, [tile, row], at, along, fixed(along.extent))

    def each_tile(self, body: Block) -> Block:
        return [Loop(_TILE, _FIRST_TILE, _TILE_STOP, [*decode(_TILE, self.tiles), *body])]

    def each_block(self, start: Size, stop: Size, unit: int, most: int, body: Block) -> Block:
        """A task's tiles, in at least one block. Each has at most `most` tiles, and all but the last whole units."""
        first, end, count, blocks = map(Symbol, ["task_tile", "task_tile_stop", "units", "blocks"])
        low, high = (first + edge * unit for edge in share(count, BLOCK, blocks))
        return [
            let(first, start),
            let(end, smallest(stop, points(self.tiles))),
            let(count, ceil_div(end - first, unit)),
            let(blocks, largest(ceil_div(count, most // unit), 1)),
            Loop(BLOCK, 0, blocks, [let(_FIRST_TILE, low), let(_TILE_STOP, smallest(high, end)), *body]),
        ]
