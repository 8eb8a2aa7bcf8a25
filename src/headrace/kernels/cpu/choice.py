"""Chooses the schedule for a group, and whether to share out its terms as well as its results."""

from collections.abc import Collection
from dataclasses import replace

from headrace.kernels.cpu.loops import task_count
from headrace.kernels.cpu.map import schedule_map
from headrace.kernels.cpu.matmul import ROWS_WORTH_A_PACKING, is_contiguous, schedule_matmul, schedule_packed_matmul
from headrace.kernels.cpu.reduce import schedule_reduce
from headrace.kernels.expressions import Buffer, buffers_in, symbols_in
from headrace.kernels.group import Group, merge_ranges, points, split_reduction
from headrace.kernels.maths import expand_maths
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, clamp, largest

_RESULTS_WORTH_A_TASK = 2048
_TERMS_WORTH_A_PART = 256
_NARROWEST_SHARED, _COLUMNS_IN_A_PAGE = 32, 1024
_LONGEST_SUM, _LONGEST_SUM_OF_PRODUCTS = 1 << 10, 1 << 14
"""Rounding error grows with the length of a running sum, so longer ones are added in parts."""


def schedule(group: Group, target: Target) -> list[Kernel]:
    """Kernels that compute `group` when run one after another."""
    if points(group.ranges) == 0:
        return []
    group = merge_ranges(group.changed(expand_maths))
    if any(each.collides for each in group.ranges):
        return _in_parts(group, 1, target)
    if (parts := _parts_for_few_results(group, target)) != 1:
        return _in_parts(group, parts, target)
    if (parts := _parts_of_weights(group, target)) == 1:
        return _in_parts(group, 1, target)
    few_rows = clamp(ROWS_WORTH_A_PACKING - group.ranges[0].extent, 0, 1)
    divided, whole = _in_parts(group, parts * few_rows, target), _in_parts(group, 1, target)
    return _only_if(few_rows, divided) + _only_if(1 - few_rows, whole)


def with_weights_packed(group: Group, unchanging: Collection[Buffer], target: Target) -> tuple[Kernel, Kernel] | None:
    """For a matmul in a loop, whose weights are the same in every pass: a kernel to run before it, and one in it."""
    if not group.is_matmul or not unchanging:
        return None
    group = merge_ranges(group.changed(expand_maths))
    weights, ranges = group.reductions[0].term.operands[1], (group.ranges[-1], *group.reduced)
    is_fixed = all(buffer in unchanging for buffer in buffers_in([weights])) and symbols_in(weights) <= {
        each.symbol for each in ranges
    }
    count = points(ranges)
    if not (is_fixed and isinstance(count, int) and count > 0):
        return None
    packing, product = schedule_packed_matmul(group, target)
    return packing, replace(product, flops=group.flops())


def _in_parts(group: Group, parts: Size, target: Target) -> list[Kernel]:
    if parts == 1:
        return [replace(_kernel(group, target, group.work()), flops=group.flops())]
    partial, final = split_reduction(group, parts)
    return [replace(_kernel(partial, target, group.work()), flops=group.flops()), _kernel(final, target, final.work())]


def _kernel(group: Group, target: Target, work: Size) -> Kernel:
    chosen = schedule_matmul if group.is_matmul else schedule_reduce if group.reduced else schedule_map
    return chosen(group, target, work)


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
    if not isinstance(results, int) or results > _RESULTS_WORTH_A_TASK * target.threads:
        return 1
    longest = _LONGEST_SUM_OF_PRODUCTS if group.is_matmul else _LONGEST_SUM
    return largest(clamp(task_count(group.work(), target), 1, terms // _TERMS_WORTH_A_PART), terms // longest)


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
    return max(min(target.threads, term.extent // _TERMS_WORTH_A_PART), 1)
