"""Facts about graph values that several passes ask for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import mul

from headrace.graph import Value
from headrace.graph.core import INT32, Array, Axes, Type
from headrace.graph.reductions import Contract
from headrace.graph.windows import Fold, Unfold, Window
from headrace.sizes import Shape, Size, fixed, product, typical

_BLOCK_COLUMNS = 256
_MOST_DEPTHWISE_TAPS = 49
_LARGEST_DEPTHWISE_WINDOW = 1 << 17
"""In elements, over all channels. A few of them must fit in scratch memory."""


@dataclass(frozen=True)
class WideContract(Contract):
    """Of narrow integers, summed in int32."""

    def infer(self, a: Value, b: Value) -> Type:
        sizes = self.sizes(a, b)
        return tuple(sizes[letter] for letter in self.result), INT32

    def evaluate(self, a: Array, b: Array) -> Array:
        return super().evaluate(a.astype(INT32), b.astype(INT32))


def real_axes(shape: Shape) -> Axes:
    """The axes whose size is not a constant 1. No pass has to think about the others."""
    return tuple(axis for axis, size in enumerate(shape) if size != 1)


def reshape_groups(old: Shape, new: Shape) -> list[tuple[Axes, Axes]]:
    """The smallest runs of real axes in each shape that hold the same elements."""
    olds, news = real_axes(old), real_axes(new)
    new_ends = {size: end for end, size in enumerate(accumulate((new[axis] for axis in news), mul), 1)}
    cuts = [(0, 0)]
    for old_end, size in enumerate(accumulate((old[axis] for axis in olds[:-1]), mul), 1):
        if size != 0 and cuts[-1][1] < new_ends.get(size, 0) < len(news):
            cuts.append((old_end, new_ends[size]))
    cuts.append((len(olds), len(news)))
    return [(olds[a:b], news[c:d]) for (a, c), (b, d) in pairwise(cuts)]


def is_matmul(value: Value) -> bool:
    """Whether it is a contraction that a register tile suits: one with rows, columns and a sum."""
    op = value.op
    if not isinstance(op, Contract) or not (value.dtype.kind == "f" or isinstance(op, WideContract)):
        return False
    sizes = op.sizes(*value.inputs)
    rows, columns = set(op.result) - set(op.right), set(op.result) - set(op.left)
    return all(product(sizes[letter] for letter in letters) != 1 for letters in (rows, columns, op.summed))


def is_wide_matmul(value: Value) -> bool:
    """Whether it has several blocks of columns, each of which reads the first factor again."""
    if not (is_matmul(value) and isinstance(op := value.op, Contract)):
        return False
    return (
        typical(product(size for letter, size in zip(op.result, value.shape) if letter not in op.left)) > _BLOCK_COLUMNS
    )


def overlaps(window: Window) -> Axes:
    """At most how many windows must be looked at to find all that cover an element, along each axis."""
    numbers = zip(window.sizes, window.strides, window.dilations)
    return tuple(-(-size // stride) if dilation == 1 else size for size, stride, dilation in numbers)


def is_folded_matmul(value: Value) -> bool:
    """Whether it is best computed by adding each tile of a matmul straight into overlapping windows."""
    return isinstance(value.op, Fold) and max(overlaps(value.op.window)) > 1 and is_matmul(value.inputs[0])


def is_depthwise(value: Value, orders: Mapping[Value, Axes]) -> bool:
    """Whether it convolves each channel of images that lie channels last, or is the gradient of such filters."""
    op = value.op
    if not isinstance(op, Contract) or value.dtype.kind != "f" or not isinstance(unfold := value.inputs[0].op, Unfold):
        return False
    windows, window, sizes = value.inputs[0], unfold.window, op.sizes(*value.inputs)
    if window.rank != 2 or 1 in windows.shape[-4:]:
        return False
    channel, taps = op.left[orders[windows][-1]], set(op.left[-2:])
    summed, kept = ({letter for letter in letters if sizes[letter] != 1} for letters in (op.summed, op.result))
    is_convolution = summed == taps and kept <= set(op.left) and not set(op.left[-4:-2]) & set(op.right)
    return (
        (is_convolution or (kept == {channel, *taps} and not taps & set(op.right)))
        and channel in op.right
        and channel == op.result[orders[value][-1]]
        and channel not in op.left[-4:]
        and fills_vectors(sizes[channel])
        and math.prod(window.sizes) <= _MOST_DEPTHWISE_TAPS
        and fixed(sizes[channel]) * math.prod(window.spans) <= _LARGEST_DEPTHWISE_WINDOW
    )


def fills_vectors(size: Size) -> bool:
    return isinstance(size, int) and size >= 8
