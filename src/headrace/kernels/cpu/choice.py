"""Chooses the schedule for a group, and whether to share out its terms as well as its results."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from headrace.kernels.cpu.depthwise import schedule_depthwise, schedule_depthwise_gradient
from headrace.kernels.cpu.epilogue import TaskTotals
from headrace.kernels.cpu.loops import evenly, grain, task_count
from headrace.kernels.cpu.map import schedule_map
from headrace.kernels.cpu.matmul import ROWS_WORTH_A_PACKING, schedule_matmul, schedule_packed_matmul
from headrace.kernels.cpu.reduce import schedule_reduce
from headrace.kernels.cpu.winograd import (
    schedule_transposed_winograd,
    schedule_winograd,
    schedule_winograd_gradient,
    suits_winograd,
)
from headrace.kernels.cpu.words import in_words
from headrace.kernels.expressions import Buffer, buffers_in, symbols_in
from headrace.kernels.group import Group, filling, merge_ranges, points, split_reduction
from headrace.kernels.maths import expand_maths
from headrace.kernels.nests import is_contiguous
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, clamp, fixed, largest, smallest, typical

_RESULTS_WORTH_A_TASK = 2048
_TERMS_WORTH_A_PART = 256
_NARROWEST_SHARED, _COLUMNS_IN_A_PAGE, _ROWS_OF_WEIGHTS_IN_A_PART = 32, 1024, 64
_LONGEST_SUM, _LONGEST_SUM_OF_PRODUCTS = 1 << 10, 1 << 14
"""Rounding error grows with the length of a running sum, so longer ones are added in parts."""


def schedule(group: Group, target: Target) -> list[Kernel]:
    """Kernels that compute `group` when run one after another."""
    group, on_real_buffers = in_words(group, target)
    return list(map(on_real_buffers, _scheduled(group, target)))


def _scheduled(group: Group, target: Target) -> list[Kernel]:
    if points(group.ranges) == 0:
        return [kernel for total in group.totals for kernel in schedule(filling(total.buffer, 0), target)]
    group = _with_plain_maths(group, target)
    if (is_winograd := suits_winograd(group, target)) or (group.slides and not group.is_matmul):
        if not group.sums_over_places:
            return _with_totals(schedule_winograd if is_winograd else schedule_depthwise, group, target)
        partial, final = (schedule_winograd_gradient if is_winograd else schedule_depthwise_gradient)(group, target)
        return [partial, *_whole(merge_ranges(final), target)]
    if any(each.collides for each in group.ranges):
        return schedule_transposed_winograd(group, target) or _whole(merge_ranges(group), target)

    group = merge_ranges(group.without_slides())
    if (parts := _parts_for_few_results(group, target)) != 1:
        return _in_parts(group, parts, target)
    parts = _parts_of_weights(group, target)
    if parts == 1 or (few_rows := _has_few_rows(group, parts, target)) == 0:
        return _whole(group, target)
    return _only_if(few_rows, _in_parts(group, parts * few_rows, target, has_few_rows=True)) + _only_if(
        1 - few_rows, _whole(group, target)
    )


def with_weights_packed(group: Group, unchanging: Collection[Buffer], target: Target) -> list[Kernel] | None:
    """For a matmul that runs many times on the same weights: a kernel to run once, and then those to run each time."""
    if not group.is_matmul or not unchanging:
        return None
    if not all(buffer in unchanging for buffer in buffers_in(group.reductions[0].term.operands[1:])):
        return None
    if suits_winograd(group, target):
        return None if group.sums_over_places else schedule(group, target)
    group, on_real_buffers = in_words(group, target)
    group = _with_plain_maths(group, target)
    if transposed := schedule_transposed_winograd(group, target):
        return list(map(on_real_buffers, transposed))
    group = merge_ranges(group.without_slides())
    weights, ranges = group.reductions[0].term.operands[1], (group.ranges[-1], *group.reduced)
    count = points(ranges)
    if not (symbols_in(weights) <= {each.symbol for each in ranges} and isinstance(count, int) and count > 0):
        return None
    return list(map(on_real_buffers, _with_totals(schedule_packed_matmul, group, target)))


def in_one_kernel(group: Group, target: Target) -> Kernel:
    """For a group with no slides or totals."""
    [kernel] = _whole(merge_ranges(_with_plain_maths(group, target)), target)
    return kernel


def _with_plain_maths(group: Group, target: Target) -> Group:
    return group.changed(lambda expressions: expand_maths(expressions, target))


def _with_totals(chosen: Callable[[Group, Target], Sequence[Kernel]], group: Group, target: Target) -> list[Kernel]:
    """The last kernel of the `chosen` schedule is the one that finishes the group."""
    if not group.totals:
        return list(chosen(group, target))
    totals = TaskTotals(group)
    *earlier, last = chosen(totals.group, target)
    last, final = totals.completed(last, target.vector_bytes // 8)
    return [*earlier, last, *_whole(final, target)]


def _whole(group: Group, target: Target, work: Size | None = None, has_few_rows: bool = False) -> list[Kernel]:
    matmul = functools.partial(schedule_matmul, has_few_rows=has_few_rows)
    chosen: Callable[..., Kernel] = matmul if group.is_matmul else schedule_reduce if group.reduced else schedule_map
    work = group.work() if work is None else work
    return _with_totals(lambda each, _: [replace(chosen(each, target, work), flops=each.flops())], group, target)


def _in_parts(group: Group, parts: Size, target: Target, has_few_rows: bool = False) -> list[Kernel]:
    partial, final = split_reduction(group, parts)
    [kernel] = _whole(partial, target, group.work(), has_few_rows)
    return [replace(kernel, flops=group.flops()), *_whole(final, target)]


def _only_if(flag: Size, kernels: list[Kernel]) -> list[Kernel]:
    """A branch at run time: where `flag` is 0 and not 1, the kernels have no tasks."""
    return [
        replace(kernel, tasks=kernel.tasks * flag, work=kernel.work * flag, flops=kernel.flops * flag)
        for kernel in kernels
        if flag != 0
    ]


def _parts_for_few_results(group: Group, target: Target) -> Size:
    """With few results, only the terms offer enough to share among threads."""
    results, terms = points(group.ranges), points(group.reduced)
    if not isinstance(results, int):
        return 1
    shortest = _TERMS_WORTH_A_PART
    if results > _RESULTS_WORTH_A_TASK * target.threads:
        # Sharing out a matmul's results has each task read a factor again, which costs more if the sums are long.
        columns = fixed(group.ranges[-1].extent)
        shortest = 2 * max(columns, results // columns)
        if not group.is_matmul or typical(terms) < 2 * shortest:
            return 1
    longest = max(_LONGEST_SUM_OF_PRODUCTS if group.is_matmul else _LONGEST_SUM, shortest)
    return largest(evenly(task_count(group.work(), target), terms // shortest, target), terms // longest)


def _parts_of_weights(group: Group, target: Target) -> int:
    """For a dense layer on a small batch, into how many runs of rows to divide its weights.

    Sharing out columns would give each thread a little of every row. Whole rows are what it updated in the last step,
    and still has in its cache.
    """
    if not group.is_matmul or (len(group.ranges), len(group.reduced)) != (2, 1):
        return 1
    column, [term], weights = group.ranges[1], group.reduced, group.reductions[0].term.operands[1]
    if not (
        isinstance(column.extent, int)
        and isinstance(term.extent, int)
        and _NARROWEST_SHARED <= column.extent < _COLUMNS_IN_A_PAGE * target.threads
        and symbols_in(weights) == {term.symbol, column.symbol}
        and is_contiguous(weights, column)
    ):
        return 1
    return max(min(target.threads, term.extent // _ROWS_OF_WEIGHTS_IN_A_PART), 1)


def _has_few_rows(group: Group, parts: int, target: Target) -> Size:
    """1 if the work is shared at all, and the partial sums are less to pass between threads than the weights."""
    most = smallest(ROWS_WORTH_A_PACKING, 2 * group.reduced[0].extent // parts)
    return clamp(smallest(most - group.ranges[0].extent, group.work() // grain(target) - 1), 0, 1)
