"""Chooses the schedule for a group."""

from collections.abc import Collection
from dataclasses import replace

from headrace.kernels.expressions import Buffer, Element, buffers_in, replaced, symbols_in
from headrace.kernels.gpu.matmul import schedule_matmul, suits_tiles
from headrace.kernels.gpu.points import schedule_map
from headrace.kernels.gpu.reduce import schedule_reduce
from headrace.kernels.group import Group, merge_ranges, points, position_in
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Gpu


def schedule(group: Group, gpu: Gpu, may_divide: bool = True) -> list[Kernel]:
    """Kernels that compute `group`, which has no totals, when run one after another."""
    if points(group.ranges) == 0:
        return []
    group = merge_ranges(group.without_slides())
    if not group.reduced:
        kernel, rest = schedule_map(group, gpu), None
    elif suits_tiles(group, gpu):
        kernel, rest = schedule_matmul(group, gpu)
    else:
        kernel, rest = schedule_reduce(group, gpu, may_divide)
    return [replace(kernel, work=group.work(), flops=group.flops()), *(schedule(rest, gpu, False) if rest else ())]


def in_plain_loops(group: Group) -> list[Kernel]:
    """For a processor of which nothing is known."""
    return [replace(kernel, items=0) for kernel in schedule(group, Gpu(1, 1, lanes=1))]


def split_off_packing(group: Group, unchanging: Collection[Buffer], is_half: bool) -> tuple[Group, Group] | None:
    """For a matmul that runs many times on the same weights: a group to run once, and one to run each time.

    The packed copy has a row for each term, so that neighbouring items read neighbouring weights.
    """
    if not group.is_matmul:
        return None
    group = group.without_slides()
    weights, ranges = group.reductions[0].term.operands[1], (*group.reduced, group.ranges[-1])
    count, position = points(ranges), position_in(ranges)
    if not (
        all(buffer in unchanging for buffer in buffers_in([weights]))
        and symbols_in(weights) <= {each.symbol for each in ranges}
        and isinstance(count, int)
        and count > 0
    ):
        return None
    is_half = is_half and weights.dtype == "float32"
    if isinstance(weights, Element) and weights.index == position and weights.buffer.is_half == is_half:
        return None
    packed = Element(Buffer("packed", weights.dtype, count, is_half), position)
    packing = Group("pack", ranges, (packed,), (weights,))
    return packing, group.changed(lambda roots: replaced(roots, {weights: packed}))
