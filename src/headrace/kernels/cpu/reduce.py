"""The schedule for reductions. Lanes go along whichever range the terms are contiguous in."""

from headrace.kernels.cpu.loops import in_pieces, lanes_for, over_range, spread, task_count
from headrace.kernels.expressions import (
    AcrossLanes,
    Apply,
    Const,
    Element,
    Expr,
    Reduction,
    apply,
    elements_in,
    symbols_in,
    walk,
)
from headrace.kernels.group import Group, Range, extents
from headrace.kernels.nests import accumulators, nest
from headrace.kernels.statements import Assign, Block, Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, stride_along, symbols_of, typical


def schedule_reduce(group: Group, target: Target, work: Size) -> Kernel:
    lane = _lane_range(group)
    outer = [each for each in group.ranges if each != lane]
    width = _width(group, lane, target)
    if lane in group.reduced:
        body = _along_reduced(group, lane, width)
    else:
        # One row times a matrix is a tile of one row: it takes more sums at once, and the row's factor from a lane.
        is_tile = target.factor_bytes > 0 and _is_row_by_matrix(group, lane)
        width = lanes_for(group, target) * target.registers // 2 if is_tile else width
        pieces, body = in_pieces(lane, width, width, lambda lanes: _along_kept(group, lanes, is_tile))
        outer += pieces
    block, tasks = spread(outer, task_count(work, target), body)
    return Kernel(group.name, block, tasks, work)


def _lane_range(group: Group) -> Range:
    loads = elements_in(group.reductions)

    def contiguous_data(each: Range) -> int:
        return sum(typical(load.buffer.size) for load in loads if stride_along(load.index, each.symbol) == 1)

    # Lanes go in step, so they cannot span the parts of a split reduction, whose lengths differ.
    uneven = symbols_of(*extents(group.reduced))
    kept = [each for each in group.ranges[-1 if group.totals else 0 :] if each.symbol not in uneven]
    return max([*kept[-1:], *reversed(group.reduced), *kept], key=contiguous_data)


def _width(group: Group, lane: Range, target: Target) -> int:
    """Several vectors at once hide the latency of each addition, if the terms are too light to."""
    lanes = lanes_for(group, target)
    light = len(walk(group.reductions)) <= 16
    if not isinstance(lane.extent, int) or not light:
        return lanes
    return lanes * max(4 // len(group.reductions), 1)


def _is_row_by_matrix(group: Group, lane: Range) -> bool:
    match group.reductions:
        case [Reduction("add", Apply("multiply", (row, Element(index=index, offset=None, when=None))))]:
            is_shared = row.dtype.kind == "f" and lane.symbol not in symbols_in(row)
            return is_shared and isinstance(lane.extent, int) and stride_along(index, lane.symbol) == 1
    return False


def _along_kept(group: Group, lanes: int, is_fused: bool) -> Block:
    totals, clear, add_term = accumulators(group.reductions, lanes)
    if is_fused:
        add_term = Assign(totals, [apply("multiply_add", *group.reductions[0].term.operands, *totals)])
    return [clear, *nest(group.reduced, [add_term]), *group.with_results(totals).body()]


def _along_reduced(group: Group, lane: Range, width: int) -> Block:
    reductions = group.reductions
    clears: list[Assign] = []
    results: list[Expr] = []

    def add_terms(lanes: int) -> Block:
        totals, clear, add_term = accumulators(reductions, lanes)
        combined: list[Expr] = [AcrossLanes(each.combiner, total) for each, total in zip(reductions, totals)]
        results[:] = [apply(each.combiner, *pair) for each, *pair in zip(reductions, results, combined)] or combined
        clears.append(clear)
        return [add_term]

    loops = nest([each for each in group.reduced if each != lane], over_range(lane, width, add_terms))
    results = results or [Const(each.identity, each.dtype) for each in reductions]
    return [*clears, *loops, *group.with_results(results).body()]
