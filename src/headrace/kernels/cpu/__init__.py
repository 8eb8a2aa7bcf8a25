"""Schedules for CPUs: tasks for a thread pool, and vector lanes."""

from headrace.kernels.cpu.loops import grain, task_count
from headrace.kernels.cpu.map import schedule_map
from headrace.kernels.cpu.matmul import schedule_matmul
from headrace.kernels.cpu.reduce import schedule_reduce
from headrace.kernels.group import Group, merge_ranges, points, split_reduction
from headrace.kernels.maths import expand_maths
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, clamp, largest

_RESULTS_WORTH_A_TASK = 2048
_TERMS_WORTH_A_PART = 256
_LONGEST_SUM = 1 << 14
"""Rounding error grows with the length of a running sum, so longer ones are added in parts."""


def schedule(group: Group, target: Target) -> list[Kernel]:
    """Kernels that compute `group` when run one after another."""
    if points(group.ranges) == 0:
        return []
    group = merge_ranges(group.changed(expand_maths))
    work = group.work()
    parts = _reduction_parts(group, target)
    if parts == 1:
        return [_kernel(group, target, work)]
    partial, final = split_reduction(group, parts)
    return [_kernel(partial, target, work), _kernel(final, target, final.work())]


def _kernel(group: Group, target: Target, work: Size) -> Kernel:
    chosen = schedule_matmul if group.is_matmul else schedule_reduce if group.reduced else schedule_map
    return chosen(group, target, work)


def _reduction_parts(group: Group, target: Target) -> Size:
    """With few results, only the terms offer enough to share among threads."""
    results, terms = points(group.ranges), points(group.reduced)
    if not isinstance(results, int) or results > _RESULTS_WORTH_A_TASK * target.threads:
        return 1
    if any(each.collides for each in group.ranges):
        return 1
    return largest(clamp(task_count(group.work(), target), 1, terms // _TERMS_WORTH_A_PART), terms // _LONGEST_SUM)
