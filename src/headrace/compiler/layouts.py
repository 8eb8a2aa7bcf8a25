"""Chooses the order in which each value's axes lie in memory.

Shapes stay as they were declared. A contraction lays its result out the way its kernel writes it, which is channels
last for a convolution, and that order flows on through everything else. Inputs and outputs are row-major.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from headrace.compiler.structure import is_matmul, real_axes, reshape_groups
from headrace.graph import Value
from headrace.graph.core import Array, Axes, DType, Multiple, Primitive, Result, topological
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.heap import HeapWords, Keep, Recall
from headrace.graph.indexing import Check, Gather, ReplaceRows, Scatter
from headrace.graph.loops import Loop
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.sources import Constant, Input
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from headrace.graph.windows import Fold, Unfold
from headrace.sizes import Shape, typical

Orders = dict[Value, Axes]
"""Each value's real axes, from the one with the longest stride to the one with stride 1."""

_CACHED_ELEMENTS = 1 << 16
_MOST_SLICES = 9

VIEWS = (Reshape, Transpose, Broadcast, Slice, Unfold)
"""Primitives that only change the index at which their input is read."""


@dataclass(frozen=True)
class Arrange(Primitive):
    """Its input, written out in `order`."""

    order: Axes

    def infer(self, x: Value) -> tuple[Shape, DType]:
        return x.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x


def choose_layouts(outputs: Sequence[Value]) -> tuple[list[Value], Orders]:
    """Also gives each output a value of its own, which holds its elements in row-major order."""
    graph = topological(outputs)
    chooser = _Chooser()
    new: dict[Value, Value] = {}
    taps = {value.inputs[0]: value.op.window.rank for value in graph if isinstance(value.op, Fold)}
    pinned = set(outputs)
    for value in graph:
        rebuilt = replace(value, inputs=tuple(new[source] for source in value.inputs))
        new[value] = chooser.place(rebuilt, taps.get(value, 0), value in pinned)

    results: dict[Value, None] = {}
    for output in outputs:
        value = new[output]
        value = value.inputs[0] if isinstance(value.op, Reshape) else value
        if (
            value in results
            or isinstance(value.op, (Input, Constant, Result, *VIEWS))
            or not chooser.is_row_major(value)
        ):
            value = chooser.arranged(value, real_axes(value.shape))
        results[value] = None
    return list(results), chooser.orders


def _completed(axes: Iterable[int], shape: Shape) -> Axes:
    """An order for `shape` that keeps to `axes`. Each axis that they lack follows its predecessor."""
    real = real_axes(shape)
    order = [axis for axis in dict.fromkeys(axes) if axis in real]
    for position, axis in enumerate(real):
        if axis not in order:
            order.insert(order.index(real[position - 1]) + 1 if position else 0, axis)
    return tuple(order)


def _is_large_slice(value: Value) -> bool:
    whole = typical(value.inputs[0].size) if isinstance(value.op, Slice) else 0
    return _CACHED_ELEMENTS < whole <= typical(value.size) * _MOST_SLICES


def _batched(op: Contract, rows: list[str], right: list[str], batch: list[str], own: list[str]) -> list[str]:
    """The order of a batched product. Each matrix lies together, unless the second operand's columns are interleaved.

    Then so are the result's, which is how attention's heads are split and joined without a copy.
    """
    if right[-1] not in own or own != right[-len(own) :]:
        return batch + rows + own
    return [each for letter in right for each in (rows if letter in op.summed else [letter])]


class _Chooser:
    def __init__(self) -> None:
        self.orders: Orders = {}
        self.weights: dict[Value, int] = {}
        """How many elements in memory stand behind each value's order."""
        self.copies: dict[tuple[Value, Axes], Value] = {}

    def is_row_major(self, value: Value) -> bool:
        return self.orders[value] == real_axes(value.shape)

    def arranged(self, value: Value, order: Axes) -> Value:
        copy = Value(Arrange(order), (value,), value.shape, value.dtype, value.site)
        self.orders[copy], self.weights[copy] = order, typical(value.size)
        return copy

    def row_major(self, value: Value) -> Value:
        """Or a reshape of one, which needs no memory of its own."""
        source = value.inputs[0] if isinstance(value.op, Reshape) else value
        return (
            value
            if self.is_row_major(source) and self.is_row_major(value)
            else self.arranged(value, real_axes(value.shape))
        )

    def in_order(self, value: Value, order: Axes) -> Value:
        if self.orders[value] == order or not self.weights[value]:
            return value
        if _is_large_slice(value):  # the phases of a strided convolution each take one of the same filters
            [whole] = value.inputs
            others = (axis for axis in self.orders[whole] if axis != order[-1])
            return self.place(replace(value, inputs=(self.in_order(whole, (*others, order[-1])),)), 0, False)
        if (value, order) not in self.copies:
            self.copies[value, order] = self.arranged(value, order)
        return self.copies[value, order]

    def place(self, value: Value, taps: int, is_output: bool) -> Value:
        """Give `value` an order, and copy any input that it needs in another. Its last `taps` axes will be folded."""
        op, inputs = value.op, value.inputs
        if isinstance(op, Multiple | Keep):
            # A loop overwrites what it carries, and the heap keeps what it is given: each needs a copy of its own.
            copied = op.carried if isinstance(op, Loop) else int(isinstance(op, Keep))
            own = [self.arranged(x, real_axes(x.shape)) for x in inputs[:copied]]
            value, order = replace(value, inputs=(*own, *map(self.row_major, inputs[copied:]))), real_axes(value.shape)
        elif isinstance(op, Result | Recall | HeapWords | ReplaceRows):
            order = real_axes(value.shape)
        elif isinstance(op, Arrange):
            order = op.order
        elif isinstance(op, Contract):
            order, b = self._contraction(value, op, taps)
            value = replace(value, inputs=(inputs[0], b))
        elif isinstance(op, Reshape) and self._reshaped(inputs[0], op.shape) is None:
            value = replace(value, inputs=(self.arranged(inputs[0], real_axes(inputs[0].shape)),))
            order = real_axes(value.shape)
        elif not inputs or (is_output and isinstance(op, Elementwise | Cast)):
            order = real_axes(value.shape)
        else:
            leader = max(inputs, key=lambda x: (self.weights[x], not self.is_row_major(x)))
            order = _completed(self._carried(op, leader), value.shape)

        self.orders[value] = order
        if isinstance(
            op, Input | Constant | Arrange | Contract | Reduce | Fold | Gather | Scatter | Result | Recall | ReplaceRows
        ):
            self.weights[value] = typical(value.size)
        else:
            self.weights[value] = min(max((self.weights[x] for x in value.inputs), default=0), typical(value.size))
        return value

    def _carried(self, op: Primitive, x: Value) -> Iterable[int]:
        """The order of `x`, in terms of the axes of the result."""
        order = self.orders[x]
        match op:
            case Transpose(perm):
                return map(perm.index, order)
            case Reshape(shape):
                return self._reshaped(x, shape) or ()
            case Reduce(_, axes):
                return (axis - sum(gone < axis for gone in axes) for axis in order if axis not in axes)
            case Unfold(window):
                first = x.rank - window.rank
                end = max((position + 1 for position, axis in enumerate(order) if axis >= first), default=len(order))
                return (*order[:end], *range(first, x.rank + window.rank), *order[end:])
            case Fold(window):
                return (axis - window.rank if axis >= x.rank - window.rank else axis for axis in order)
        assert isinstance(op, Elementwise | Cast | Check | Broadcast | Slice | Pad | Concat | Gather | Scatter), op
        return order

    def _reshaped(self, x: Value, shape: Shape) -> Axes | None:
        """None if axes that the reshape joins do not lie together."""
        order = self.orders[x]
        runs = []
        for old, new in reshape_groups(x.shape, shape):
            start = order.index(old[0]) if old else 0
            if order[start : start + len(old)] != old and self.weights[x]:
                return None
            runs.append((start, new))
        return tuple(axis for _, new in sorted(runs) for axis in new)

    def _contraction(self, value: Value, op: Contract, taps: int) -> tuple[Axes, Value]:
        """The result follows the first operand, then the second. The second is copied if it lies badly for that."""
        a, b = value.inputs
        left = [op.left[axis] for axis in self.orders[a]]
        right = [op.right[axis] for axis in self.orders[b]]
        own = [letter for letter in op.result if letter in right and letter not in op.left]
        own.sort(key=lambda letter: letter not in op.result[len(op.result) - taps :])
        result = [letter for letter in left if letter in op.result] + own

        if is_matmul(value):
            batch = [letter for letter in right if letter in left and letter in op.result]
            if batch and not taps and not isinstance(a.op, Unfold):
                result = _batched(op, [letter for letter in result if letter not in right], right, batch, own)
            wanted = batch + [letter for letter in left if letter in op.summed] + own
            packs_well = (
                len(wanted) - len(batch) <= 2 or [each for each in right if each not in batch] == wanted[len(batch) :]
            )
            if not packs_well and typical(b.size) > _CACHED_ELEMENTS:  # the fewer axes move, the better it streams
                wanted = [letter for letter in right if letter not in own] + own
            right = right if packs_well else wanted
        elif result and typical(b.size) < typical(a.size):
            kept = [letter for letter in left if letter in op.result]
            innermost = (kept if taps and kept else result)[-1]  # once taps are folded away
            right.sort(key=lambda letter: letter == innermost)
        order = _completed(map(op.result.index, result), value.shape)
        return order, self.in_order(b, _completed(map(op.right.index, right), b.shape))
