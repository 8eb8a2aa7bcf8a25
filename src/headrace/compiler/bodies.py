"""Turns each root, and whatever is computed inside it, into a group of scalar expressions."""

from collections import defaultdict
from typing import cast

from headrace.compiler.elements import Elements, ranges_over, under_window
from headrace.compiler.storage import Storage
from headrace.compiler.structure import (
    fills_vectors,
    is_folded_matmul,
    is_matmul,
    real_axes,
)
from headrace.compiler.units import Task
from headrace.graph import Value
from headrace.graph.closed import measures_used_by
from headrace.graph.indexing import Check, Gather, ReplaceRows, Scatter
from headrace.graph.reductions import Reduce, identity
from headrace.graph.views import Concat, resized
from headrace.graph.windows import Fold
from headrace.kernels.expressions import (
    Element,
    apply,
)
from headrace.kernels.group import Group, Range, filling
from headrace.sizes import (
    Size,
    Symbol,
    smallest,
    surely_at_least,
    typical,
)

_PARTS_IN_A_PASS = 8
_WORTH_TOTALS = 1 << 16


def groups_of(root: Value, storage: Storage) -> tuple[Task, frozenset[Symbol]]:
    """Also gives the measured sizes that it relies on."""
    body = _Body(root, storage)
    groups = body.groups(type(root.op).__name__.lower())
    is_closed = len(groups) != 1 or bool(groups[0].failures) or isinstance(root.op, Concat)
    visited = {root, *(value for value, _, _ in body.known)}
    gathered_from = {value.inputs[0] for value in visited if isinstance(value.op, Gather)}
    sizes = frozenset[Symbol]().union(*map(measures_used_by, visited | gathered_from))
    computed = [root, *(value for value, _, _ in body.known if value.inputs and value not in storage.buffers)]
    sites = [each.site for each in computed]
    return Task(groups, [storage.buffers[root]], is_closed=is_closed, sites=sites, as_totals=body.as_totals()), sizes


def _unless_empty(size: Size) -> tuple[Range, ...]:
    """A range that is passed once if there is anywhere to write."""
    return () if surely_at_least(size, 1) else (Range.named("not_empty", smallest(size, 1), collides=True),)


class _Body(Elements):
    """The loops and stores around those expressions."""

    def groups(self, name: str) -> list[Group]:
        root, storage = self.root, self.storage
        if isinstance(root.op, Concat):
            return self._parts(name, root.op.axis)
        if isinstance(root.op, Scatter):
            return [
                filling(storage.buffers[root], identity(root.op.combiner, root.dtype)),
                self._scatter(name, root.op),
            ]
        if is_folded_matmul(root) and root.inputs[0] not in storage.buffers:
            return [filling(storage.buffers[root], 0), self._folded_matmul(name)]
        self.kept, index = ranges_over(root.shape, storage.orders[root])
        value = self.compute(root, index, None)
        failures = (apply("invert", self.at(root.inputs[1], index, None)),) if isinstance(root.op, Check) else ()
        target = storage.element(root, index)
        whole = Group(name, self.kept, (target,), (value,), self.reduced, failures, is_matmul(root), self.slides)
        return [whole, self._replacement(name)] if isinstance(root.op, ReplaceRows) else [whole]

    def as_totals(self) -> Group | None:
        """A large sum over all but the innermost axis, in the form that can join the loops that compute its terms."""
        root = self.root
        if not isinstance(root.op, Reduce) or root.op.combiner != "add" or root.dtype.kind != "f":
            return None
        [x] = root.inputs
        order = self.storage.orders[x]
        kept = [axis for axis in order if axis not in root.op.axes]
        if len(order) < 2 or kept != [order[-1]] or not fills_vectors(root.size) or typical(x.size) < _WORTH_TOTALS:
            return None
        ranges, index = ranges_over(x.shape, order)
        total = Element(self.storage.buffers[root], ranges[-1].symbol)
        return Group("totals", ranges, (), (), totals=(total,), terms=(self.at(x, index, None),))

    def _parts(self, name: str, axis: int) -> list[Group]:
        """Parts of one shape are written in one pass, and share what they compute."""
        root, by_shape, start = self.root, defaultdict(list), cast(Size, 0)
        for part in root.inputs:
            by_shape[part.shape].append((start, part))
            start += part.shape[axis]
        order = dict.fromkeys([*self.storage.orders[root], axis])  # where the whole has size 1, a part may have 0
        groups = []
        for shape, parts in by_shape.items():
            ranges, index = ranges_over(shape, tuple(each for each in order if shape[each] != 1))
            for first in range(0, len(parts), _PARTS_IN_A_PASS):
                some = parts[first : first + _PARTS_IN_A_PASS]
                targets = tuple(
                    self.storage.element(root, resized(index, axis, index[axis] + start)) for start, _ in some
                )
                groups.append(Group(name, ranges, targets, tuple(self.at(part, index, None) for _, part in some)))
        return groups

    def _scatter(self, name: str, op: Scatter) -> Group:
        updates, positions = self.root.inputs
        ranges, index = ranges_over(updates.shape, self.storage.orders[updates], [op.axis])
        target = self.storage.element_at(self.root, index, op.axis, self.at(positions, index, None))
        return Group(
            name,
            _unless_empty(op.size) + ranges,
            (target,),
            (apply(op.combiner, target, self.at(updates, index, None)),),
        )

    def _replacement(self, name: str) -> Group:
        x, positions, rows = self.root.inputs
        ranges, index = ranges_over(rows.shape, real_axes(rows.shape))
        target = self.storage.element_at(self.root, index, 0, self.at(positions, index[:1], None))
        return Group(name, _unless_empty(x.shape[0]) + ranges, (target,), (self.at(rows, index, None),))

    def _folded_matmul(self, name: str) -> Group:
        root, source = self.root, self.root.inputs[0]
        assert isinstance(root.op, Fold)
        colliding = range(source.rank - 2 * root.op.window.rank, source.rank)
        ranges, index = ranges_over(source.shape, self.storage.orders[source], colliding)
        target = self.storage.element(root, under_window(index, root.op.window))
        total = apply("add", target, self.at(source, index, None))
        return Group(name, ranges, (target,), (total,), self.reduced, is_matmul=True)
