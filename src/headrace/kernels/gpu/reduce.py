"""The schedule for reductions: an item for each result, or several that combine theirs in scratch memory."""

from headrace.kernels.expressions import Buffer, Element, apply, elements_in, is_less
from headrace.kernels.gpu.parts import Parts, parts_wanted
from headrace.kernels.gpu.points import at_each_point
from headrace.kernels.group import Group, Range, points
from headrace.kernels.nests import accumulators, decode, nest
from headrace.kernels.statements import ITEM, TASK, Assign, Barrier, Block, If, Kernel, Loop, let
from headrace.kernels.target import Gpu
from headrace.sizes import Size, Symbol, ceil_div, stride_along, typical

_POINT, _SHARER, _TERM = Symbol("point"), Symbol("sharer"), Symbol("term")
_TERMS_WORTH_AN_ITEM = 8
_NEIGHBOURS = 16
"""Items that read one cache line between them."""


def schedule_reduce(group: Group, gpu: Gpu, may_divide: bool) -> tuple[Kernel, Group | None]:
    """Also gives what is left to do after the kernel."""
    if gpu.items == 1 or any(each.collides for each in group.ranges):
        return _alone(group, gpu, Parts(group, 1)), None
    results, is_along_terms = points(group.ranges), _is_along_terms(group)
    most = gpu.items if is_along_terms else gpu.items // min(typical(results) or 1, _NEIGHBOURS)
    useful = typical(points(group.reduced)) // _TERMS_WORTH_AN_ITEM
    is_busy = not is_along_terms and typical(results) >= gpu.busy_items
    sharers = 1 if is_busy else 1 << max(min(most, useful).bit_length() - 1, 0)
    parts = Parts(group, parts_wanted(results * sharers, gpu.busy_items) if may_divide else 1, sharers)
    if sharers == 1:
        return _alone(group, gpu, parts), parts.rest
    return _together(group, gpu, parts, sharers, is_along_terms), parts.rest


def _is_along_terms(group: Group) -> bool:
    """Whether more of what it reads is contiguous along its terms than along its results."""

    def contiguous_data(along: Range) -> int:
        loads = elements_in(group.reductions)
        return sum(typical(load.buffer.size) for load in loads if stride_along(load.index, along.symbol) == 1)

    return not group.ranges or contiguous_data(group.reduced[-1]) > contiguous_data(group.ranges[-1])


def _alone(group: Group, gpu: Gpu, parts: Parts) -> Kernel:
    def body(lanes: int) -> Block:
        totals, clear, add_term = accumulators(group.reductions, lanes)
        in_part = [Loop(_TERM, parts.start, parts.stop, [*decode(_TERM, group.reduced), add_term])]
        return [clear, *(in_part if parts.rest else nest(group.reduced, [add_term])), *parts.finish(totals)]

    return at_each_point(group, gpu, body, parts.ranges)


def _together(group: Group, gpu: Gpu, parts: Parts, sharers: int, is_along_terms: bool) -> Kernel:
    """Neighbouring items take neighbouring terms, or else neighbouring results."""
    ranges, in_task = [*parts.ranges, *group.ranges], gpu.items // sharers
    own, sharer, apart = (
        (ITEM // sharers, ITEM % sharers, 1) if is_along_terms else (ITEM % in_task, ITEM // in_task, in_task)
    )
    totals, clear, add_term = accumulators(group.reductions, 1)
    scratch = [Buffer("shared", total.dtype, gpu.items) for total in totals]

    def of_item(item: Size) -> list[Element]:
        return [Element(buffer, item) for buffer in scratch]

    def at_point(block: Block) -> If:
        return If(is_less(_POINT, points(ranges)), [*decode(_POINT, ranges), *block])

    def halve(distance: int) -> Block:
        pairs = zip(group.reductions, of_item(ITEM), of_item(ITEM + distance * apart))
        combine = Assign(of_item(ITEM), [apply(each.combiner, a, b) for each, a, b in pairs])
        return [Barrier(), If(is_less(_SHARER, distance), [combine])]

    body = [
        let(_POINT, TASK * in_task + own),
        let(_SHARER, sharer),
        clear,
        at_point([Loop(_TERM, parts.start + _SHARER, parts.stop, [*decode(_TERM, group.reduced), add_term], sharers)]),
        Assign(of_item(ITEM), totals),
        *(statement for level in range(1, sharers.bit_length()) for statement in halve(sharers >> level)),
        If(is_less(_SHARER, 1), [at_point(parts.finish(of_item(ITEM)))]),
    ]
    return Kernel(group.name, body, ceil_div(points(ranges), in_task), scratch=scratch, items=gpu.items)
