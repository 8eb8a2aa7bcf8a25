"""The schedule for a map that reads a tensor across its layout, as a transposition does.

Blocks of that tensor are turned over in registers into scratch memory, so that both sides move whole cache lines.
"""

from dataclasses import dataclass

from headrace.kernels.cpu.loops import in_lanes, off_crowding, spread, task_count
from headrace.kernels.cpu.registers import turned_over
from headrace.kernels.expressions import Buffer, Element, elements_in, moved, replaced
from headrace.kernels.group import Group, Range, coordinates, points
from headrace.kernels.nests import LANE, is_contiguous
from headrace.kernels.statements import Kernel, Loop
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, smallest, stride_along, surely_at_least

_BLOCK_ROWS, _BLOCK_COLUMNS = 64, 256
_FIRST_ROW, _FIRST_COLUMN = Symbol("first_row"), Symbol("first_column")


def schedule_crossing(group: Group, target: Target, work: Size) -> Kernel | None:
    """None if the group is not of that kind."""
    if group.totals or len(group.ranges) < 2 or any(each.collides for each in group.ranges):
        return None
    for load in elements_in(group.values):
        if load.operands or load.dtype.kind != "f" or is_contiguous(load, group.ranges[-1]):
            continue
        for position, row in enumerate(group.ranges[:-1]):
            if stride_along(load.index, row.symbol) == 1:
                crossing = _Crossing(group, load, position, target.lanes(load.dtype))
                if crossing.is_possible():
                    return crossing.kernel(target, work)
    return None


@dataclass
class _Crossing:
    """`load` is contiguous along the range at `position`: the rows. The ranges inside that make up the columns."""

    group: Group
    load: Element
    position: int
    lanes: int

    def __post_init__(self) -> None:
        self.row, *self.inner = self.group.ranges[self.position :]
        self.column = Range.named("column", points(self.inner))

    def _reading(self, element: Element) -> Group:
        rest = self.group.changed(lambda roots: replaced(roots, {self.load: element}))
        return rest.bound(coordinates(self.column.symbol, self.inner))

    def is_possible(self) -> bool:
        others = self._reading(Element(self.load.buffer, 0)).expressions
        fills_squares = all(surely_at_least(each.extent, self.lanes) for each in (self.row, self.column))
        return fills_squares and all(is_contiguous(each, self.column) for each in others)

    def kernel(self, target: Target, work: Size) -> Kernel:
        row, column, lanes = self.row, self.column, self.lanes
        down = Range.named("row_block", ceil_div(row.extent, _BLOCK_ROWS))
        across = Range.named("column_block", ceil_div(column.extent, _BLOCK_COLUMNS))
        top, left = down.symbol * _BLOCK_ROWS, across.symbol * _BLOCK_COLUMNS
        bottom, right = smallest(top + _BLOCK_ROWS, row.extent), smallest(left + _BLOCK_COLUMNS, column.extent)

        # A last square is moved back to fit, perhaps to before the block.
        y, x = smallest(_FIRST_ROW, row.extent - lanes), smallest(_FIRST_COLUMN, column.extent - lanes)
        stride = off_crowding(lanes + _BLOCK_COLUMNS, self.load.dtype)
        turned = Buffer("turned", self.load.dtype, (lanes + _BLOCK_ROWS) * stride)

        def at(y: Size, x: Size) -> Element:
            return Element(turned, (y - top + lanes) * stride + x - left + lanes)

        loads = [each for line in range(lanes) for each in moved([self.load], coordinates(x + line, self.inner))]
        square = turned_over(loads, row.symbol, y, [at(y + line, x + LANE) for line in range(lanes)])
        body = self._reading(at(row.symbol, column.symbol)).body()
        each_vector = in_lanes(column.symbol, left, right, lanes, column.extent % lanes, lambda _: body)
        block = [
            Loop(_FIRST_COLUMN, left, right, [Loop(_FIRST_ROW, top, bottom, square, lanes)], lanes),
            Loop(row.symbol, top, bottom, each_vector),
        ]
        blocks = [*self.group.ranges[: self.position], down, across]
        return Kernel(self.group.name, *spread(blocks, task_count(work, target), block), work, [turned])
