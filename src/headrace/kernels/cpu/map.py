"""The schedule for groups with no reduction, scatters among them."""

from dataclasses import replace

from headrace.kernels.cpu.crossing import schedule_crossing
from headrace.kernels.cpu.epilogue import finish
from headrace.kernels.cpu.lookahead import further_on, streams
from headrace.kernels.cpu.loops import in_pieces, lanes_for, over_range, spread, task_count
from headrace.kernels.expressions import Buffer, Const, Element
from headrace.kernels.group import Group, Range, points
from headrace.kernels.nests import nest, strides_of
from headrace.kernels.statements import Assign, Block, Kernel, Loop, Statement
from headrace.kernels.target import Target
from headrace.sizes import Size, ceil_div, fixed, smallest, typical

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
    """A few rows at a time, over which subtotals stay in registers, or in scratch if rows are best taken whole."""
    *outer, row, column = group.ranges
    piece = Range.named("piece", ceil_div(row.extent, _ROWS_IN_A_SUBTOTAL))
    start = piece.symbol * _ROWS_IN_A_SUBTOTAL
    lanes, count = lanes_for(group, target), fixed(column.extent)
    soon = further_on(streams(group.expressions, column, [row], target))

    def each_row(body: Block) -> Block:
        return [Loop(row.symbol, start, smallest(start + _ROWS_IN_A_SUBTOTAL, row.extent), body)]

    def each_column(*body: Statement) -> Block:
        return over_range(column, lanes, lambda _: body)

    # An index that is not linear, such as that of the windows over an element, costs more than a vector's arithmetic.
    divides = any(stride is None for each in group.expressions for stride in strides_of(each, row))
    if not (divides and lanes < count <= _RUN):
        body = finish(group, each_row, 0, count, lanes, [soon])
        return Kernel(group.name, *spread([*outer, piece], task_count(work, target), body), work)
    subtotals = tuple(Element(Buffer("subtotals", term.dtype, count), column.symbol) for term in group.terms)
    body = [
        *each_column(Assign(subtotals, [Const(0, each.dtype) for each in subtotals])),
        *each_row(each_column(soon, *replace(group, totals=subtotals).body())),
        *each_column(*replace(group, targets=(), values=(), terms=subtotals).body()),
    ]
    scratch = [each.buffer for each in subtotals]
    return Kernel(group.name, *spread([*outer, piece], task_count(work, target), body), work, scratch)


def _is_short(ranges: list[Range]) -> bool:
    count = points(ranges)
    return (len(ranges) == 2 and typical(count) <= 8 * _RUN) or (isinstance(count, int) and count <= _RUN)
