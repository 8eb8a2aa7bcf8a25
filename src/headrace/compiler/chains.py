"""Chains units that go through their tensors slab by slab, and read from one another only within a slab.

A slab is what some outer ranges fix: a row for softmax and layer norm, a head for attention. So one test makes a single
kernel of a softmax with its cross-entropy, and of attention's two matmuls with whatever lies between them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from headrace.compiler.units import Unit
from headrace.kernels.expressions import Buffer, Element, Expr, elements_in, symbols_in, transform
from headrace.kernels.group import SLAB, Chain, Group, Range, coordinates, points
from headrace.sizes import Size, stride_along, substitute, surely_at_least, symbols_of, typical
from headrace.traversal import post_order

_LARGEST_SLAB = 1 << 16
"""In elements of one tensor. Larger ones would leave the cache, and be too few for the threads."""
_LONGEST_CHAIN, _MOST_MATMULS = 10, 4

Slabbed = dict[Size, Group]
"""For each number of slabs into which a group divides, its work on one."""


def _slab_ranges(group: Group) -> list[Sequence[Range]]:
    """The ways to choose ranges that leave a slab's loops as good as the whole group's."""
    if group.is_matmul:  # each slab packs the second factor, so each must have its own
        second = symbols_in(group.reductions[0].term.operands[1])
        batch = [each for each in group.ranges[:-1] if each.symbol in second]
        return [batch] if batch else []
    loads = elements_in(group.reductions)
    has_lanes = not loads or any(stride_along(each.index, group.reduced[-1].symbol) == 1 for each in loads)
    return [group.ranges[:count] for count in range(1, len(group.ranges) + has_lanes)]


def _slabbed(group: Group) -> Slabbed:
    ways = {}
    for outer in _slab_ranges(group):
        inner = tuple(each for each in group.ranges if each not in outer)
        size = points(inner if group.is_matmul else inner + group.reduced)
        if points(outer) != 0 and typical(size) <= _LARGEST_SLAB:
            ways[points(outer)] = replace(group.bound(coordinates(SLAB, outer)), ranges=inner)
    return ways


def _stays_in_slab(element: Element, group: Group, slabs: Size) -> bool:
    size, ranges = element.buffer.size // slabs, group.ranges + group.reduced
    within = element.index - SLAB * size
    strides = [stride_along(within, each.symbol) for each in ranges]
    if (
        element.offset
        or SLAB in symbols_of(within)
        or not all(s is not None and surely_at_least(s, 0) for s in strides)
    ):
        return False
    first = substitute(within, {each.symbol: 0 for each in ranges})
    last = substitute(within, {each.symbol: each.extent - 1 for each in ranges})
    return surely_at_least(first, 0) and surely_at_least(size - 1, last)


class _Links:
    """The units of a chain so far, and the numbers of slabs that suit them all."""

    def __init__(self, unit: Unit, ways: Slabbed) -> None:
        self.units = [unit]
        self.ways = {slabs: [group] for slabs, group in ways.items()}

    def take(self, unit: Unit, ways: Slabbed) -> bool:
        passed = {buffer for each in self.units for buffer in each.writes if buffer in unit.reads}
        longer = {slabs: [*self.ways[slabs], ways[slabs]] for slabs in self.ways if slabs in ways}
        longer = {slabs: groups for slabs, groups in longer.items() if _is_chain(groups, slabs, passed)}
        if longer:
            self.units.append(unit)
            self.ways = longer
        return bool(longer)

    def chain(self, read_elsewhere: Collection[Buffer]) -> Chain:
        slabs = max(self.ways, key=typical)
        own = [buffer for unit in self.units for buffer in unit.writes if buffer not in read_elsewhere]
        private = {each: replace(each, size=size) for each in own if isinstance(size := each.size // slabs, int)}

        def in_one_slab(expr: Expr) -> Expr:
            if isinstance(expr, Element) and expr.buffer in private:
                return replace(expr, buffer=private[expr.buffer], index=substitute(expr.index, {SLAB: 0}))
            return expr

        groups = tuple(group.changed(lambda roots: transform(roots, in_one_slab)) for group in self.ways[slabs])
        return Chain(slabs, groups, tuple(private.values()))


def _is_chain(groups: Sequence[Group], slabs: Size, passed: Collection[Buffer]) -> bool:
    return (
        len(groups) <= _LONGEST_CHAIN
        and sum(group.is_matmul for group in groups) <= _MOST_MATMULS
        and any(group.reduced for group in groups)
        and all(any(group.ranges or group.reduced for group in part) for part in (groups[:-1], groups))
        and all(
            _stays_in_slab(element, group, slabs)
            for group in groups
            for element in elements_in(group.expressions)
            if element.buffer in passed
        )
    )


def chained(units: Sequence[Unit], outputs: Collection[Buffer], apart: Collection[Buffer]) -> list[Unit]:
    """Units that write a buffer in `apart` are left as they are."""
    homes: dict[Unit, Unit] = {}
    links: dict[Unit, _Links] = {}
    originals = {unit: list(unit.after) for unit in units}
    for unit in post_order(units, originals.__getitem__):
        group, sources = unit.open_group, dict.fromkeys(homes[each] for each in originals[unit])
        is_plain = group and not group.slides and not group.totals and not any(each in apart for each in unit.writes)
        ways = _slabbed(group) if group and is_plain else {}
        open_chains = (each for each in sources if each in links and not any(other.follows(each) for other in sources))
        home = homes[unit] = next((each for each in open_chains if links[each].take(unit, ways)), unit)
        if home is unit:
            unit.after, unit.before, unit.ancestors = {}, {}, 0
            if ways:
                links[unit] = _Links(unit, ways)
        home.run_after(sources)

    read_elsewhere = set(outputs)
    writers = {buffer: homes[unit] for unit in units for buffer in unit.writes}
    read_elsewhere.update(buffer for unit in units for buffer in unit.reads if writers.get(buffer) is not homes[unit])
    for home, each in links.items():
        if len(each.units) > 1:
            home.become(each.chain(read_elsewhere), each.units)
    return [unit for unit in units if homes[unit] is unit]
