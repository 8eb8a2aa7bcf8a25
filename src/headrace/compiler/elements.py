"""The scalar expression for one element of a value, with all that is computed inside it spelled out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product as each_combination

from headrace.compiler.layouts import Arrange
from headrace.compiler.storage import Storage, heap_as
from headrace.compiler.structure import (
    is_depthwise,
    is_matmul,
    overlaps,
    real_axes,
    reshape_groups,
)
from headrace.graph import Value
from headrace.graph.core import Axes
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.heap import Keep, Recall
from headrace.graph.indexing import Check, Gather, ReplaceRows
from headrace.graph.reductions import Combiner, Contract, Reduce, identity
from headrace.graph.sources import Constant, Extent, Iota
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose, resized
from headrace.graph.windows import Fold, Unfold, Window
from headrace.kernels.expressions import (
    INT64,
    AddressOf,
    Apply,
    Const,
    Element,
    Expr,
    Index,
    Reduction,
    all_of,
    apply,
    is_less,
)
from headrace.kernels.group import Range, Slide
from headrace.sizes import (
    Shape,
    Size,
    flatten_index,
    product,
    surely_at_least,
    unflatten_index,
)

_UNROLLED_TERMS = 9
"""A reduction this short is spelled out, and then fuses like elementwise work."""


def ranges_over(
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


def under_window(index: Shape, window: Window) -> Shape:
    """The element that Unfold reads for this index of its result."""
    rank = window.rank
    numbers = zip(index[-2 * rank : -rank], window.strides, index[-rank:], window.dilations)
    return (*index[: -2 * rank], *(place * stride + tap * dilation for place, stride, tap, dilation in numbers))


class Elements:
    """Each method gives the expression for one element. Where `when` is false, nothing may be read."""

    def __init__(self, root: Value, storage: Storage) -> None:
        self.root, self.storage = root, storage
        self.kept: tuple[Range, ...] = ()
        self.reduced: tuple[Range, ...] = ()
        self.slides: tuple[Slide, ...] = ()
        self.known: dict[tuple[Value, Shape, Expr | None], Expr] = {}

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
            case Broadcast():
                is_safe = all(size == 1 or _inside(i, size) is None for i, size in zip(index, inputs[0].shape))
                return self.at(inputs[0], index, None if is_safe else when)
            case Arrange() | Check() | ReplaceRows():
                return self.at(inputs[0], index, when)
            case Transpose(perm):
                return self.at(inputs[0], [index[perm.index(axis)] for axis in range(value.rank)], when)
            case Reshape():
                return self._reshape(value, index, when)
            case Slice(starts, steps):
                return self.at(inputs[0], [start + step * i for start, step, i in zip(starts, steps, index)], when)
            case Unfold(window):
                return self.at(inputs[0], under_window(index, window), when)
            case Pad() as op:
                return self._pad(op, inputs[0], index, when)
            case Concat(axis):
                return self._concat(inputs, axis, index, when)
            case Gather(axis):
                element = self.storage.element_at(inputs[0], index, axis, self.at(inputs[1], index, when))
                return replace(element, when=all_of([when, _inside(0, inputs[0].shape[axis])]))
            case Keep():
                return apply("subtract", AddressOf(self.storage.buffers[inputs[0]]), AddressOf(heap_as(INT64)))
            case Recall(shape, dtype):
                handle = self.at(inputs[0], index[: inputs[0].rank], when)
                start = apply("right_shift", handle, dtype.itemsize.bit_length() - 1)
                return Element(heap_as(dtype), flatten_index(index[inputs[0].rank :], shape), start, when)
            case Fold(window):
                return self._fold(inputs[0], window, index, when)
            case Reduce() as op:
                return self._reduce(op, inputs[0], index, when)
            case Contract() as op:
                return self._contract(op, value, index, when)
        raise AssertionError(f"{value.op} has no body")

    def _either(self, x: Value, index: Sequence[Size], valid: Expr | None, when: Expr | None, otherwise: Expr) -> Expr:
        inner = self.at(x, index, all_of([when, valid]))
        is_masked = isinstance(inner, Element) and inner.when is not None
        is_zero_anyway = is_masked and isinstance(otherwise, Const) and otherwise.value == 0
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
        self.reduced, index = ranges_over(shape, order, stem="r")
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
        is_tiled = is_matmul(value) or is_depthwise(value, self.storage.orders)
        has_slides = is_tiled and value is self.root and isinstance(a.op, Unfold) and a not in self.storage.buffers

        def term(inner: Shape) -> Expr:
            at = dict(zip(op.left + op.result, inner + index))
            left = tuple(at[each] for each in op.left)
            first = self._image(a, left, when) if has_slides else self.at(a, left, when)
            return Apply("multiply", (first, self.at(b, [at[each] for each in op.right], when)), value.dtype)

        shape = tuple(size if letter in op.summed else 1 for letter, size in zip(op.left, a.shape))
        reduced = tuple(axis for axis in self.storage.orders[a] if op.left[axis] in op.summed)
        return self._combined("add", shape, reduced, term, unroll=not is_tiled)

    def _image(self, windows: Value, index: Shape, when: Expr | None) -> Expr:
        """An element of some windows, as that of their image at the slides that it records."""
        assert isinstance(windows.op, Unfold)
        window, [image] = windows.op.window, windows.inputs
        ranges: dict[Size, Range] = {each.symbol: each for each in self.kept + self.reduced}
        position = under_window(index, window)
        for axis in range(-window.rank, 0):
            place, tap = ranges.get(index[axis - window.rank]), ranges.get(index[axis])
            if place and tap and (place in self.kept) != (tap in self.kept):
                along = Range.named(f"y{len(self.slides)}", image.shape[axis])
                self.slides += (Slide(along, place, tap, window.strides[axis], window.dilations[axis]),)
                position = resized(position, image.rank + axis, along.symbol)
        return self.at(image, position, when)
