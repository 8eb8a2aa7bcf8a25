"""The schedule for sums of products, convolutions among them.

A task has a block of results, and each item a tile of that in registers. The items bring a few terms of both factors
into scratch memory between them, computing any prologue as they do, and then each multiplies from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.kernels.expressions import Buffer, Const, Element, Expr, Variable, apply, is_less, symbols_in
from headrace.kernels.gpu.parts import Parts, parts_wanted
from headrace.kernels.gpu.points import lanes_dividing
from headrace.kernels.group import Group, Range, coordinates, points
from headrace.kernels.nests import LANE, decode, is_contiguous
from headrace.kernels.statements import ITEM, TASK, Assign, Barrier, Block, If, Kernel, Lanes, Loop, assign, let
from headrace.kernels.target import Gpu
from headrace.sizes import Size, Symbol, ceil_div

_DEPTH = 16
"""How many terms are in scratch memory at once."""
_FEWEST_ROWS = 4
_MOST_STAGED_BYTES = 16 << 10
"""For the first factor. With the second, that stays within the 32 KiB that every OpenCL 1.2 device has."""
_FIRST_TERM, _TERM, _CELL, _TURN = map(Symbol, ["first_term", "term", "cell", "turn"])
_ROW, _COLUMN, _PLACE, _START = map(Symbol, ["row", "column", "place", "lane_start"])


def _batch_and_rows(group: Group) -> tuple[list[Range], list[Range]]:
    second, others = symbols_in(group.reductions[0].term.operands[1]), group.ranges[:-1]
    return [each for each in others if each.symbol in second], [each for each in others if each.symbol not in second]


def suits_tiles(group: Group, gpu: Gpu) -> bool:
    if not group.is_matmul or gpu.items == 1 or any(each.collides for each in group.ranges):
        return False
    rows = points(_batch_and_rows(group)[1])
    return not isinstance(rows, int) or rows >= _FEWEST_ROWS


def _power_of_two_for(count: Size, most: int) -> int:
    return min(1 << (count - 1).bit_length(), most) if isinstance(count, int) else most


@dataclass
class _Factor:
    """`width` of its rows or columns, from `first`, lie side by side in scratch memory for each term."""

    expr: Expr
    ranges: Sequence[Range]
    first: Size
    width: int

    def __post_init__(self) -> None:
        self.stride = self.width + 4  # so that items which store down a column meet different banks
        self.buffer = Buffer("staged", self.expr.dtype, _DEPTH * self.stride)

    def at(self, term: Size, place: Size) -> Element:
        return Element(self.buffer, term * self.stride + place)

    def staging(self, reduced: Sequence[Range], stop: Size, gpu: Gpu) -> Block:
        """Neighbouring items read neighbouring vectors. What lies past either end is zero."""
        is_along_terms = not is_contiguous(self.expr, self.ranges[-1])
        along, length = (reduced[-1], _DEPTH) if is_along_terms else (self.ranges[-1], self.width)
        lanes = lanes_dividing(along.extent, min(gpu.lanes, length)) if is_contiguous(self.expr, along) else 1
        count, start = _DEPTH * self.width // lanes, (_TURN * gpu.items + ITEM) * lanes
        term, place = (start % length, start // length) if is_along_terms else (start // length, start % length)
        at = coordinates(self.first + _PLACE, self.ranges) | coordinates(_FIRST_TERM + _TERM, reduced)

        def stored(value: Expr) -> Lanes:
            lane = along.symbol - _START
            target = self.at(_TERM + lane, _PLACE) if is_along_terms else self.at(_TERM, _PLACE + lane)
            return Lanes(along.symbol, _START, lanes, [assign(target, value)])

        is_inside = apply(
            "bitwise_and", is_less(self.first + _PLACE, points(self.ranges)), is_less(_FIRST_TERM + _TERM, stop)
        )
        body: Block = [
            let(_TERM, term),
            let(_PLACE, place),
            let(_START, at.pop(along.symbol)),
            *(let(*each) for each in at.items()),
            If(is_inside, [stored(self.expr)], [stored(Const(0, self.expr.dtype))]),
        ]
        if count < gpu.items:
            body = [If(is_less(ITEM, count), body)]
        return [Loop(_TURN, 0, ceil_div(count, gpu.items), body)]


def schedule_matmul(group: Group, gpu: Gpu) -> tuple[Kernel, Group | None]:
    """Also gives what is left to do after the kernel."""
    [reduction], column, (batch, rows) = group.reductions, group.ranges[-1], _batch_and_rows(group)
    dtype, (a, b) = reduction.dtype, reduction.term.operands
    tile_rows, tile_columns = gpu.tile[0], _power_of_two_for(column.extent, gpu.tile[1] * 4 // max(dtype.itemsize, 4))
    lanes = lanes_dividing(column.extent, min(gpu.lanes, tile_columns))
    across = _power_of_two_for(ceil_div(column.extent, tile_columns), 1 << gpu.items.bit_length() // 2)
    across = max(across, 1 << gpu.items.bit_length() // 4)  # or the rows would not fit in scratch memory
    down = gpu.items // across
    tile_rows = min(tile_rows, _MOST_STAGED_BYTES // (down * _DEPTH * a.dtype.itemsize))
    tile_rows = _power_of_two_for(ceil_div(points(rows), down), tile_rows)
    vectors, height, width = tile_columns // lanes, down * tile_rows, across * tile_columns

    blocks = [
        Range.named("row_block", ceil_div(points(rows), height)),
        Range.named("column_block", ceil_div(column.extent, width)),
    ]
    parts = Parts(group, parts_wanted(points([*batch, *blocks]) * gpu.items, gpu.busy_items), unit=_DEPTH)
    first, second = (
        _Factor(a, rows, blocks[0].symbol * height, height),
        _Factor(b, [column], blocks[1].symbol * width, width),
    )

    def row_of(cell: Size) -> Size:
        return ITEM // across * tile_rows + cell // vectors

    def column_of(cell: Size) -> Size:
        return (cell % vectors * across + ITEM % across) * lanes

    totals = [Variable(f"total{cell}", dtype, lanes) for cell in range(tile_rows * vectors)]
    products = [
        apply("multiply_add", first.at(_TERM, row_of(cell)), second.at(_TERM, column_of(cell) + LANE), total)
        for cell, total in enumerate(totals)
    ]
    each_depth = [
        *first.staging(group.reduced, parts.stop, gpu),
        *second.staging(group.reduced, parts.stop, gpu),
        Barrier(),
        Loop(_TERM, 0, _DEPTH, [Lanes(LANE, 0, lanes, [Assign(totals, products)])]),
        Barrier(),
    ]
    # Registers cannot be indexed. They move down one place instead, so that the epilogue is there only once.
    is_inside = apply("bitwise_and", is_less(_ROW, points(rows)), is_less(_COLUMN, column.extent))
    each_cell: Block = [
        let(_ROW, first.first + row_of(_CELL)),
        let(_COLUMN, second.first + column_of(_CELL)),
        If(is_inside, [*decode(_ROW, rows), Lanes(column.symbol, _COLUMN, lanes, parts.finish(totals[:1]))]),
        Assign(totals[:-1], totals[1:]),
    ]
    spread = [*parts.ranges, *batch, *blocks]
    body = [
        *decode(TASK, spread),
        Assign(totals, [Const(0, dtype)] * len(totals)),
        Loop(_FIRST_TERM, parts.start, parts.stop, each_depth, _DEPTH),
        Loop(_CELL, 0, len(totals), each_cell),
    ]
    return Kernel(group.name, body, points(spread), scratch=[first.buffer, second.buffer], items=gpu.items), parts.rest
