"""Gives each work-item a point of a group, or a short vector of points. That alone is the schedule for maps."""

import math
from collections.abc import Callable, Sequence

from headrace.kernels.expressions import elements_in, is_less, walk
from headrace.kernels.group import Group, Range, extents, points
from headrace.kernels.nests import decode, is_contiguous, nest
from headrace.kernels.statements import ITEM, TASK, Block, If, Kernel, Lanes, Loop, each_statement, let
from headrace.kernels.target import Gpu
from headrace.sizes import Size, Symbol, ceil_div, stride_along, symbols_of, terms_of

_POINT = Symbol("point")
_LARGEST_IN_LANES = 120
"""In expression nodes. What has no vector form is spelled out for each lane, which makes a long body slow to build."""


def schedule_map(group: Group, gpu: Gpu) -> Kernel:
    return at_each_point(group, gpu, lambda _: group.body())


def lanes_dividing(extent: Size, most: int) -> int:
    """`most` is a power of two."""
    return math.gcd(most, *terms_of(extent).values())


def at_each_point(group: Group, gpu: Gpu, body: Callable[[int], Block], before: Sequence[Range] = ()) -> Kernel:
    """Runs `body(lanes)` all over the ranges `before` and the group's own. An item takes all steps that collide."""
    apart = [*before, *(each for each in group.ranges if not each.collides)]
    colliding, lanes = [each for each in group.ranges if each.collides], _lanes(group, gpu)
    block = nest(colliding, body(lanes))
    if lanes > 1:
        last = apart.pop()
        apart.append(Range.named("vector", last.extent // lanes))
        block = [Lanes(last.symbol, apart[-1].symbol * lanes, lanes, block)]
    if gpu.items == 1:
        return _in_fixed_loops(group.name, apart, block)
    guarded = If(is_less(_POINT, points(apart)), [*decode(_POINT, apart), *block])
    tasks = ceil_div(points(apart), gpu.items)
    return Kernel(group.name, [let(_POINT, TASK * gpu.items + ITEM), guarded], tasks, items=gpu.items)


def _lanes(group: Group, gpu: Gpu) -> int:
    if not group.ranges or (last := group.ranges[-1]).collides or len(walk(group.expressions)) > _LARGEST_IN_LANES:
        return 1
    is_suited = (
        all(each.dtype.kind == "f" and stride_along(each.index, last.symbol) == 1 for each in group.targets)
        and all(is_contiguous(each, last) for each in elements_in(group.expressions))
        and last.symbol not in symbols_of(*extents(group.reduced))
    )
    return lanes_dividing(last.extent, gpu.lanes) if is_suited else 1


def _in_fixed_loops(name: str, ranges: Sequence[Range], body: Block) -> Kernel:
    """What varies at run time becomes the number of tasks. Where a loop still varies, the processor must run it."""
    varying, fixed, joined = [], [], []
    for each in ranges:
        if isinstance(each.extent, int):
            fixed.append(each)
            continue
        run = math.gcd(*terms_of(each.extent).values())
        varying.append(Range.named(f"{each.symbol}_run", each.extent // run))
        fixed.append(Range.named(f"{each.symbol}_in_run", run))
        joined.append(let(each.symbol, varying[-1].symbol * run + fixed[-1].symbol))
    block = [*decode(TASK, varying), *nest(fixed, [*joined, *body])]
    loops = (each for each in each_statement(block) if isinstance(each, Loop))
    return Kernel(name, block, points(varying), items=int(not any(symbols_of(x.start, x.stop) for x in loops)))
