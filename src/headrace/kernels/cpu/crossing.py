"""The schedule for a map that reads a tensor across its layout, as a transposition does.

Blocks of that tensor are turned over in registers into scratch memory, so that both sides move whole cache lines.
"""


from headrace.kernels.cpu.loops import in_lanes, is_contiguous, off_crowding, spread, task_count
from headrace.kernels.cpu.registers import LANE
from headrace.kernels.expressions import Buffer, Element, Variable, elements_in, moved, replaced
from headrace.kernels.group import Group, Range, coordinates, points
from headrace.kernels.statements import Assign, Kernel, Lanes, Loop, TransposeLanes
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, smallest, stride_along, surely_at_least

_BLOCK_ROWS, _BLOCK_COLUMNS = 64, 256


def crossed_load(group: Group, target: Target) -> tuple[Element, int] | None:
    """A load that is contiguous along an outer range, and that range's position. All else must run on past it."""
    if group.totals or group.reduced or len(group.ranges) < 2 or any(each.collides for each in group.ranges):
        return None
    for load in elements_in(group.values):
        lanes = target.lanes(load.dtype)
        if load.operands or load.dtype.kind != "f" or stride_along(load.index, group.ranges[-1].symbol) in (0, 1):
            continue
        for number, row in enumerate(group.ranges[:-1]):
            inner = group.ranges[number + 1 :]
            fills_squares = surely_at_least(row.extent, lanes) and surely_at_least(points(inner), lanes)
            if stride_along(load.index, row.symbol) == 1 and fills_squares:
                column = Range.named("column", points(inner))
                rest = group.changed(lambda roots: replaced(roots, {load: Element(load.buffer, 0)})).bound(coordinates(column.symbol, inner))
                if all(is_contiguous(each, column) for each in rest.expressions):
                    return load, number
    return None


def schedule_crossing(group: Group, load: Element, number: int, target: Target, work: Size) -> Kernel:
    outer, row, inner = group.ranges[:number], group.ranges[number], group.ranges[number + 1 :]
    column, lanes = Range.named("column", points(inner)), target.lanes(load.dtype)
    blocks = [Range.named("row_block", ceil_div(row.extent, _BLOCK_ROWS)), Range.named("column_block", ceil_div(column.extent, _BLOCK_COLUMNS))]
    top, left = blocks[0].symbol * _BLOCK_ROWS, blocks[1].symbol * _BLOCK_COLUMNS
    bottom, right = smallest(top + _BLOCK_ROWS, row.extent), smallest(left + _BLOCK_COLUMNS, column.extent)

    # A last square is moved back to fit, perhaps to before the block.
    stride = off_crowding(lanes + _BLOCK_COLUMNS, load.dtype)
    turned = Buffer("turned", load.dtype, (lanes + _BLOCK_ROWS) * stride)

    def at(y: Size, x: Size) -> Element:
        return Element(turned, (y - top + lanes) * stride + x - left + lanes)

    first_row, first_column = Symbol("first_row"), Symbol("first_column")
    y, x = smallest(first_row, row.extent - lanes), smallest(first_column, column.extent - lanes)
    lines = [Variable(f"square{line}", load.dtype, lanes) for line in range(lanes)]
    loads = [each for line in range(lanes) for each in moved([load], coordinates(x + line, inner))]
    square = [
        Lanes(row.symbol, y, lanes, [Assign(lines, loads)]),
        TransposeLanes(lines),
        Lanes(LANE, 0, lanes, [Assign([at(y + line, x + LANE) for line in range(lanes)], lines)]),
    ]
    rest = group.changed(lambda roots: replaced(roots, {load: at(row.symbol, column.symbol)}))
    body = rest.bound(coordinates(column.symbol, inner)).body()
    block = [
        Loop(first_column, left, right, [Loop(first_row, top, bottom, square, lanes)], lanes),
        Loop(row.symbol, top, bottom, in_lanes(column.symbol, left, right, lanes, column.extent % lanes, lambda _: body)),
    ]
    return Kernel(group.name, *spread([*outer, *blocks], task_count(work, target), block), work, [turned])
