"""Chooses the schedule for a group."""

from collections.abc import Collection
from dataclasses import replace

from headrace.kernels.expressions import Buffer, buffers_in, replaced, symbols_in
from headrace.kernels.gpu.libraries import Tensor, as_product, in_steps
from headrace.kernels.gpu.matmul import schedule_matmul, suits_tiles
from headrace.kernels.gpu.points import schedule_map
from headrace.kernels.gpu.reduce import schedule_reduce
from headrace.kernels.group import Group, merge_ranges, points
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Gpu


def schedule(group: Group, gpu: Gpu, may_divide: bool = True) -> list[Kernel]:
    """Kernels that compute `group`, which has no totals, when run one after another."""
    if points(group.ranges) == 0:
        return []
    if product := as_product(group, gpu):
        steps = in_steps(group, product, gpu)
        return [kernel for step in steps for kernel in (schedule(step, gpu) if isinstance(step, Group) else [step])]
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


def split_off_packing(
    group: Group, unchanging: Collection[Buffer], gpu: Gpu, is_half: bool
) -> tuple[Group, Group] | None:
    """For a matmul that runs many times on the same weights: a group to run once, and one to run each time.

    Unless a library wants another order, the copy has a row for each term, so that neighbouring items read neighbours.
    """
    if not group.is_matmul:
        return None
    if product := as_product(group, gpu):
        weights = product.second
    else:
        group = group.without_slides()
        factor = group.reductions[0].term.operands[1]
        weights = Tensor(factor, (*group.reduced, group.ranges[-1]), is_half and factor.dtype == "float32")
    if not (
        all(buffer in unchanging for buffer in buffers_in([weights.expr]))
        and symbols_in(weights.expr) <= {each.symbol for each in weights.ranges}
        and isinstance(count := points(weights.ranges), int)
        and count > 0
        and not weights.as_it_lies()
    ):
        return None
    packed = weights.written_out()
    packing = Group("pack", weights.ranges, (packed,), (weights.expr,))
    return packing, group.changed(lambda roots: replaced(roots, {weights.expr: packed}))
