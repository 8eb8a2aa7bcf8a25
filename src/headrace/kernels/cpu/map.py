"""The schedule for groups with no reduction, scatters among them."""

from headrace.kernels.cpu.crossing import schedule_crossing
from headrace.kernels.cpu.epilogue import finish
from headrace.kernels.cpu.loops import in_pieces, lanes_for, spread, task_count
from headrace.kernels.group import Group, Range, points
from headrace.kernels.nests import nest
from headrace.kernels.statements import Kernel, Loop
from headrace.kernels.target import Target
from headrace.sizes import Size, ceil_div, smallest, typical

_RUN = 2048
"""About how many elements are done in plain nested loops, between two decodings of a position."""
_ROWS_IN_A_SUBTOTAL = 8


def schedule_map(group: Group, target: Target, work: Size) -> Kernel:
    if group.totals:
        return _with_totals(group, target, work)
    if crossing := schedule_crossing(group, target, work):
        return crossing
    outer = [each for each in group.ranges if not each.collides]
    inner = [each for each in group.ranges if each.collides]
    body = group.body()
    if group.ranges and not group.ranges[-1].collides:
        lane = outer.pop()
        pieces, body = in_pieces(lane, _RUN, lanes_for(group, target), lambda _: group.body())
        outer += pieces
        while not pieces and len(outer) > 1 and _is_short([outer[-1], *inner, lane]):
            inner.insert(0, outer.pop())
    block, tasks = spread(outer, task_count(work, target), nest(inner, body))
    return Kernel(group.name, block, tasks, work)


def _with_totals(group: Group, target: Target, work: Size) -> Kernel:
    """A few rows at a time, over which subtotals stay in registers."""
    *outer, row, column = group.ranges
    piece = Range.named("piece", ceil_div(row.extent, _ROWS_IN_A_SUBTOTAL))
    start = piece.symbol * _ROWS_IN_A_SUBTOTAL
    stop = smallest(start + _ROWS_IN_A_SUBTOTAL, row.extent)
    body = finish(group, lambda body: [Loop(row.symbol, start, stop, body)], 0, column.extent, lanes_for(group, target))
    return Kernel(group.name, *spread([*outer, piece], task_count(work, target), body), work)


def _is_short(ranges: list[Range]) -> bool:
    count = points(ranges)
    return (len(ranges) == 2 and typical(count) <= 8 * _RUN) or (isinstance(count, int) and count <= _RUN)
