"""Turns each root, and whatever is computed inside it, into a group of scalar expressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product as each_combination

from headrace.compiler.layouts import Arrange, Orders
from headrace.compiler.structure import is_folded_matmul, is_matmul, overlaps, real_axes, reshape_groups
from headrace.graph import Value
from headrace.graph.core import Axes
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.indexing import Check, Gather, Scatter
from headrace.graph.reductions import Combiner, Contract, Reduce, identity
from headrace.graph.sources import Constant, Extent, Iota
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose, resized
from headrace.graph.windows import Fold, Unfold, Window
from headrace.kernels.expressions import Apply, Buffer, Const, Element, Expr, Index, Reduction, all_of, apply, is_less
from headrace.kernels.group import Group, Range
from headrace.sizes import Shape, Size, flatten_index, product, surely_at_least, unflatten_index

_UNROLLED_TERMS = 9
"""A reduction this short is spelled out, and then fuses like elementwise work."""


@dataclass(frozen=True)
class Storage:
    """Where the values that are kept in memory lie."""

    buffers: Mapping[Value, Buffer]
    orders: Orders

    def element(self, value: Value, index: Shape) -> Element:
        order = self.orders[value]
        position = flatten_index((index[axis] for axis in order), (value.shape[axis] for axis in order))
        return Element(self.buffers[value], position)

    def element_at(self, value: Value, index: Shape, axis: int, position: Expr) -> Element:
        """The element whose coordinate on `axis` comes from data. It is kept inside the tensor whatever it is."""
        inside = apply("maximum", apply("minimum", position, Index(value.shape[axis] - 1)), 0)
        stride = self.element(value, resized((0,) * value.rank, axis, 1)).index
        return replace(self.element(value, resized(index, axis, 0)), offset=apply("multiply", inside, Index(stride)))


def groups_of(root: Value, storage: Storage) -> list[Group]:
    """One group, or for a root that is accumulated, one that clears it and one that adds to it."""
    body = _Body(root, storage)
    name = type(root.op).__name__.lower()
    ranges, index = _ranges(root.shape, storage.orders[root])
    target = storage.element(root, index)
    if isinstance(root.op, Scatter) or (is_folded_matmul(root) and root.inputs[0] not in storage.buffers):
        return [Group("clear", ranges, (target,), (Const(0, root.dtype),)), body.accumulation(name)]
    value = body.compute(root, index, None)
    failures = (apply("invert", body.at(root.inputs[1], index, None)),) if isinstance(root.op, Check) else ()
    return [Group(name, ranges, (target,), (value,), body.reduced, failures, is_matmul(root))]


def _ranges(
    shape: Shape, order: Axes, colliding: Sequence[int] = (), stem: str = "i"
) -> tuple[tuple[Range, ...], Shape]:
    """Ranges are named by position, so groups over the same extents share their symbols and can be compared."""
    ranges = {axis: Range.named(f"{stem}{number}", shape[axis], axis in colliding) for number, axis in enumerate(order)}
    return tuple(ranges.values()), tuple(ranges[axis].symbol if axis in ranges else 0 for axis in range(len(shape)))


def _inside(index: Size, size: Size) -> Expr | None:
    lower = None if surely_at_least(index, 0) else is_less(-1, index)
    return all_of([lower, None if surely_at_least(size - 1, index) else is_less(index, size)])


def _divided(distance: Size, step: int) -> tuple[Size, Expr | None]:
    """`distance / step`, and the condition that it is whole."""
    distance, step = (distance, step) if step > 0 else (-distance, -step)
    return distance // step, _inside(distance % step, 1)


def _under_window(index: Shape, window: Window) -> Shape:
    """The element that Unfold reads for this index of its result."""
    rank = window.rank
    numbers = zip(index[-2 * rank : -rank], window.strides, index[-rank:], window.dilations)
    return (*index[: -2 * rank], *(place * stride + tap * dilation for place, stride, tap, dilation in numbers))


class _Body:
    """Each method gives the expression for one element. Where `when` is false, nothing may be read."""

    def __init__(self, root: Value, storage: Storage) -> None:
        self.root, self.storage = root, storage
        self.reduced: tuple[Range, ...] = ()
        self.known: dict[tuple[Value, Shape, Expr | None], Expr] = {}

    def accumulation(self, name: str) -> Group:
        root, source = self.root, self.root.inputs[0]
        if isinstance(root.op, Scatter):
            ranges, index = _ranges(source.shape, self.storage.orders[source], [root.op.axis])
            target = self.storage.element_at(root, index, root.op.axis, self.at(root.inputs[1], index, None))
        else:
            assert isinstance(root.op, Fold)
            colliding = range(source.rank - 2 * root.op.window.rank, source.rank)
            ranges, index = _ranges(source.shape, self.storage.orders[source], colliding)
            target = self.storage.element(root, _under_window(index, root.op.window))
        total = apply("add", target, self.at(source, index, None))
        return Group(name, ranges, (target,), (total,), self.reduced, is_matmul=isinstance(root.op, Fold))

    def at(self, value: Value, index: Sequence[Size], when: Expr | None) -> Expr:
        key = value, tuple(0 if size == 1 else coordinate for coordinate, size in zip(index, value.shape)), when
        if key not in self.known:
            if value in self.storage.buffers:
                self.known[key] = replace(self.storage.element(value, key[1]), when=when)
            else:
                self.known[key] = self.compute(*key)
        return self.known[key]

    def compute(self, value: Value, index: Shape, when: Expr | None) -> Expr:
        inputs = value.inputs
        match value.op:
            case Constant() as op:
                return Const(op.evaluate().item(), value.dtype)
            case Extent(size):
                return Index(size)
            case Iota():
                return Index(index[0])
            case Elementwise(name):
                return Apply(name, tuple(self.at(x, index, when) for x in inputs), value.dtype)
            case Cast(dtype):
                return Apply("cast", (self.at(inputs[0], index, when),), dtype)
            case Broadcast() | Arrange() | Check():
                return self.at(inputs[0], index, when)
            case Transpose(perm):
                return self.at(inputs[0], [index[perm.index(axis)] for axis in range(value.rank)], when)
            case Reshape():
                return self._reshape(value, index, when)
            case Slice(starts, steps):
                return self.at(inputs[0], [start + step * i for start, step, i in zip(starts, steps, index)], when)
            case Unfold(window):
                return self.at(inputs[0], _under_window(index, window), when)
            case Pad() as op:
                return self._pad(op, inputs[0], index, when)
            case Concat(axis):
                return self._concat(inputs, axis, index, when)
            case Gather(axis):
                return replace(
                    self.storage.element_at(inputs[0], index, axis, self.at(inputs[1], index, when)), when=when
                )
            case Fold(window):
                return self._fold(inputs[0], window, index, when)
            case Reduce() as op:
                return self._reduce(op, inputs[0], index, when)
            case Contract() as op:
                return self._contract(op, value, index, when)
        raise AssertionError(f"{value.op} has no body")

    def _either(self, x: Value, index: Sequence[Size], valid: Expr | None, when: Expr | None, otherwise: Expr) -> Expr:
        inner = self.at(x, index, all_of([when, valid]))
        is_zero_anyway = isinstance(inner, Element) and isinstance(otherwise, Const) and otherwise.value == 0
        return inner if valid is None or is_zero_anyway else apply("where", valid, inner, otherwise)

    def _reshape(self, value: Value, index: Shape, when: Expr | None) -> Expr:
        [x] = value.inputs
        source: dict[int, Size] = {}
        for old, new in reshape_groups(x.shape, value.shape):
            position = flatten_index((index[axis] for axis in new), (value.shape[axis] for axis in new))
            source.update(zip(old, unflatten_index(position, tuple(x.shape[axis] for axis in old))))
        return self.at(x, [source.get(axis, 0) for axis in range(x.rank)], when)

    def _pad(self, op: Pad, x: Value, index: Shape, when: Expr | None) -> Expr:
        source, conditions = [], []
        for coordinate, start, step, size, padded in zip(index, op.starts, op.steps, x.shape, op.shape):
            inner, whole = _divided(coordinate - start, step)
            source.append(inner)
            conditions += [whole, _inside(inner, size)] if size != padded else []
        return self._either(x, source, all_of(conditions), when, Const(op.fill, x.dtype))

    def _concat(self, parts: Sequence[Value], axis: int, index: Shape, when: Expr | None) -> Expr:
        result: Expr = Const(0, parts[0].dtype)
        coordinate = index[axis]
        for part in parts:
            valid = _inside(coordinate, part.shape[axis])
            result = self._either(part, resized(index, axis, coordinate), valid, when, result)
            coordinate -= part.shape[axis]
        return result

    def _combined(
        self, combiner: Combiner, shape: Shape, order: Axes, term: Callable[[Shape], Expr], unroll: bool
    ) -> Expr:
        """Combine `term` at every index of `shape`."""
        count = product(shape)
        if count == 1 or (unroll and isinstance(count, int) and 0 < count <= _UNROLLED_TERMS):
            indices = each_combination(*(range(size) for size in shape if isinstance(size, int)))
            return reduce(lambda a, b: apply(combiner, a, b), map(term, indices))
        self.reduced, index = _ranges(shape, order, stem="r")
        first = term(index)
        return Reduction(combiner, first, identity(combiner, first.dtype))

    def _fold(self, x: Value, window: Window, index: Shape, when: Expr | None) -> Expr:
        rank = window.rank

        def term(choices: Shape) -> Expr:
            places, taps, conditions = [], [], []
            for axis, (coordinate, choice) in enumerate(zip(index[-rank:], choices)):
                size, stride, dilation = window.sizes[axis], window.strides[axis], window.dilations[axis]
                tap = coordinate % stride + choice * stride if dilation == 1 else choice
                place, whole = _divided(coordinate - tap * dilation, stride)
                places.append(place)
                taps.append(tap)
                conditions += [whole, _inside(place, x.shape[axis - 2 * rank])]
                if dilation == 1 and not surely_at_least(size, (choice + 1) * stride):
                    conditions.append(is_less(tap, size))
            return self._either(x, (*index[:-rank], *places, *taps), all_of(conditions), when, Const(0, x.dtype))

        counts = overlaps(window)
        return self._combined("add", counts, real_axes(counts), term, unroll=True)

    def _reduce(self, op: Reduce, x: Value, index: Shape, when: Expr | None) -> Expr:
        order = self.storage.orders[x]

        def term(inner: Shape) -> Expr:
            kept = iter(index)
            return self.at(x, [inner[axis] if axis in op.axes else next(kept) for axis in range(x.rank)], when)

        shape = tuple(size if axis in op.axes else 1 for axis, size in enumerate(x.shape))
        reduced = tuple(axis for axis in order if axis in op.axes)
        return self._combined(op.combiner, shape, reduced, term, unroll=order[-1] not in op.axes)

    def _contract(self, op: Contract, value: Value, index: Shape, when: Expr | None) -> Expr:
        a, b = value.inputs

        def term(inner: Shape) -> Expr:
            at = dict(zip(op.left + op.result, inner + index))
            return apply(
                "multiply",
                self.at(a, [at[each] for each in op.left], when),
                self.at(b, [at[each] for each in op.right], when),
            )

        shape = tuple(size if letter in op.summed else 1 for letter, size in zip(op.left, a.shape))
        reduced = tuple(axis for axis in self.storage.orders[a] if op.left[axis] in op.summed)
        return self._combined("add", shape, reduced, term, unroll=not is_matmul(value))
