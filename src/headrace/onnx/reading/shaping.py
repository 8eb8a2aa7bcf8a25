"""Sizes, axes and changes of shape, for any rank and for sizes that vary.

A tensor gains or loses rank 0 only by `reshape2` and `headrace_scalar`, so it is easily rewritten for Fluid.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import require
from headrace.graph.core import Array
from headrace.onnx.reading import arithmetic
from headrace.onnx.reading.arithmetic import Number, as_tensor, broadcast_from, cast
from headrace.onnx.reading.building import builder, emit, unsure_of
from headrace.onnx.reading.tensors import Maker, Tensor, constant, filling_with
from headrace.ops.diagnostics import MAX_RANK
from headrace.program.desc import ELEMENT_TYPES
from headrace.sizes import Size, surely_at_least

Extent = int | Tensor
"""A size or a position. One that varies is an int64 vector of one element."""

FAR = 2**31 - 1
"""The end of any axis."""

NOT_CONSTANT = "must be constant"


def values_of(x: Tensor, noun: str) -> Array:
    if x.array is None:
        raise OperandError(f"the input {noun} {NOT_CONSTANT}")
    return x.array


def integers_of(x: Tensor | Sequence[int], noun: str) -> list[int]:
    """What was an attribute in early opsets, and is an input in later ones."""
    return list(map(int, values_of(x, noun).flat if isinstance(x, Tensor) else x))


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"there is no axis {axis} among {rank}")
    return axis % rank


def fixed_size(x: Tensor, axis: int) -> int:
    size = x.shape[axis_of(axis, x.rank)]
    if not isinstance(size, int):
        raise OperandError(f"the size of axis {axis} of {x} must not vary")
    return size


def shape_of(x: Tensor) -> Tensor:
    if all(isinstance(size, int) for size in x.shape):
        return constant(np.array(x.shape, g.INT64))
    return cast(emit("shape", x), g.INT64)


def extent(x: Tensor, axis: int) -> Extent:
    axis = axis_of(axis, x.rank)
    return size if isinstance(size := x.shape[axis], int) else cut(shape_of(x), 0, axis, axis + 1)


def extents(x: Tensor) -> list[Extent]:
    return [extent(x, axis) for axis in range(x.rank)]


def elements(x: Tensor | Sequence[int]) -> list[Extent]:
    """Of a short vector of integers."""
    if not isinstance(x, Tensor):
        return list(x)
    require(x.dtype.kind in "iu" and x.rank <= 1, f"needs a vector of integers, got {x}")
    x = cast(x if x.rank else reshape(x, [1]), g.INT64)
    require(fixed_size(x, 0) <= 2 * MAX_RANK, f"{x} is too long to describe axes")
    return [as_extent(cut(x, 0, at, at + 1)) for at in range(fixed_size(x, 0))]


def as_extent(x: Tensor) -> Extent:
    return int(x.array.item()) if x.array is not None else cast(reshape(x, [1]), g.INT64)


def vector(parts: Sequence[Extent]) -> Tensor:
    if all(isinstance(part, int) for part in parts):
        return constant(np.array(parts, g.INT64))
    return concat([constant([part], g.INT64) if isinstance(part, int) else part for part in parts], 0)


def _on_extents(
    plain: Callable[[int, int], int], emitted: Callable[[Number, Number], Tensor]
) -> Callable[[Extent, Extent], Extent]:
    return lambda a, b: plain(a, b) if isinstance(a, int) and isinstance(b, int) else as_extent(emitted(a, b))


plus = _on_extents(operator.add, arithmetic.add)
minus = _on_extents(operator.sub, arithmetic.subtract)
times = _on_extents(operator.mul, arithmetic.multiply)
larger = _on_extents(max, arithmetic.maximum)
over = _on_extents(operator.floordiv, arithmetic.divide)
"""For what is not negative."""


def volume(sizes: Iterable[Extent]) -> Extent:
    first, *others = list(sizes) or [1]
    return reduce(times, others, first)


def _size(part: Extent) -> Size | None:
    return part if isinstance(part, int) else known[0] if (known := part.known) else None


def scalar(x: Tensor) -> Tensor:
    return emit("headrace_scalar", x) if x.rank else x


def reshape(x: Tensor, sizes: Sequence[Extent]) -> Tensor:
    """One size may be -1. The shape is written as an attribute where that can say it."""
    if not sizes:
        return scalar(x)
    if (wanted := list(map(_size, sizes))) == list(x.shape):
        return x
    if 0 in wanted:  # which would keep a size
        require(g.sizes_equal(x.traced.size, 0) and -1 not in wanted, f"cannot reshape {x} to {wanted}")
        return full(sizes, constant(0, x.dtype))
    kept = {at for at, (old, new) in enumerate(zip(x.shape, wanted)) if old == new}
    listed = [size if isinstance(size, int) else 0 if at in kept else -1 for at, size in enumerate(wanted)]
    if listed.count(-1) <= 1 and None not in wanted:
        return emit("reshape2", x, shape=listed)
    is_sure = all(isinstance(size, int) or _is_natural(size) for size in sizes)  # or else one may turn out to be -1
    return unsure_of(emit("reshape2", x, vector(sizes)), () if is_sure else range(len(sizes)))


def unsqueeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    """`axes` are those of the result."""
    axes = list(axes)
    axes = sorted(axis_of(axis, x.rank + len(axes)) for axis in axes)
    return x if not axes else emit("unsqueeze2", x, axes=axes) if x.rank else reshape(x, [1] * len(axes))


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    axes = sorted({axis_of(axis, x.rank) for axis in axes})
    return x if not axes else emit("squeeze2", x, axes=axes) if len(axes) < x.rank else scalar(x)


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """`x` amid axes of size 1, so that its first axis is `axis` of `rank`."""
    return unsqueeze(x, [*range(axis), *range(axis + x.rank, rank)])


def transpose(x: Tensor, order: Iterable[int]) -> Tensor:
    order = list(order)
    return x if order == list(range(x.rank)) else emit("transpose2", x, axis=order)


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(axis_of(destination, x.rank), order.pop(axis_of(source, x.rank)))
    return transpose(x, order)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = axis_of(axis, parts[0].rank)
    parts = [part for part in parts if part.shape[axis : axis + 1] != (0,)] or parts[:1]
    return parts[0] if len(parts) == 1 else emit("concat", parts, axis=axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def split(x: Tensor, axis: int, widths: Sequence[Extent]) -> list[Tensor]:
    axis = axis_of(axis, x.rank)
    if all(isinstance(width, int) for width in widths):
        return builder().apply(Maker("split", [x], {"axis": axis, "sections": widths}), len(widths))
    parts = [vector([width]) for width in widths]
    return builder().apply(Maker("split", [x, None, parts], {"axis": axis, "sections": [-1] * len(parts)}), len(parts))


def cut(x: Tensor, axis: int, start: Extent, end: Extent, step: Extent = 1) -> Tensor:
    """Python's `start:end:step` on that axis."""
    if isinstance(step, int) and step < 0:
        return cut(emit("reverse", x, axis=[axis]), axis, minus(-1, start), minus(-1, end), -step)
    if isinstance(step, Tensor):  # going backwards, Fluid takes an end of -1 to be before the first element
        end = arithmetic.where(
            arithmetic.both(arithmetic.less(step, 0), arithmetic.equal(vector([end]), -1)), FAR, vector([end])
        )
    elif (start, step) == (0, 1) and isinstance(end, int) and (end >= FAR or surely_at_least(end, x.shape[axis])):
        return x
    bounds = {"starts": start, "ends": end} | ({} if step == 1 else {"strides": step})
    attrs = {name: [max(-FAR, min(each, FAR))] for name, each in bounds.items() if isinstance(each, int)}
    tensors = [each if isinstance(each, Tensor) else None for each in bounds.values()]
    out = emit("slice" if step == 1 else "strided_slice", x, *tensors, axes=[axis], **attrs)
    is_sure = all(isinstance(each, int) or _is_natural(each) for each in bounds.values())
    return out if is_sure else unsure_of(out, [axis])


def _is_natural(x: Tensor) -> bool:
    return (size := _size(x)) is not None and surely_at_least(size, 0)


def item(x: Tensor, axis: int, index: int) -> Tensor:
    """`x[index]` on that axis."""
    size = x.shape[axis]
    require(not isinstance(size, int) or -size <= index < size, f"axis {axis} of {x} has no index {index}")
    return squeeze(cut(x, axis, index, index + 1 or FAR), [axis])


def expand(x: Tensor, sizes: Sequence[Extent]) -> Tensor:
    """NumPy's broadcasting of `x` with that shape."""
    wanted = tuple(builder().new_size() if (size := _size(part)) is None else size for part in sizes)
    x = unsqueeze(x, range(len(sizes) - x.rank))
    if all(new in (1, old) for old, new in zip(x.shape[::-1], wanted[::-1])):
        return x
    return broadcast_from(emit("headrace_broadcast", x, vector(sizes)), x.shape, wanted)


def full(sizes: Sequence[Extent], fill: Tensor) -> Tensor:
    if fill.array is None or not sizes:
        return expand(scalar(fill), sizes)
    attrs = filling_with(fill.array) | {"dtype": ELEMENT_TYPES[fill.dtype]}
    if all(isinstance(size, int) for size in sizes):
        return emit("fill_constant", shape=sizes, **attrs)
    return emit("fill_constant", None, vector(sizes), **attrs)


def positions(count: Extent, axis: int = 0, rank: int = 1) -> Tensor:
    """0 to `count - 1`, along that axis."""
    return along(emit("range", vector([0]), vector([count]), vector([1])), axis, rank)


def from_front(index: Tensor, size: Extent) -> Tensor:
    """Indices that may count from the end."""
    require(index.dtype.kind in "iu", f"each index must be an integer, got {index}")
    index, length = cast(index, g.INT64), scalar(as_tensor(size, g.INT64))
    if index.array is not None and (index.array >= 0).all():
        return index
    return arithmetic.add(index, arithmetic.multiply(cast(arithmetic.less(index, 0), g.INT64), length))
