"""Primitives that move elements about and compute nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import add
from typing import cast

import numpy as np

from headrace.errors import OperandError
from headrace.graph.core import Array, Axes, DType, Primitive, Value
from headrace.graph.facts import require, shapes_equal, size_at_least, sizes_equal
from headrace.sizes import Shape, Size, product, total


def concrete(shape: Shape) -> tuple[int, ...]:
    """A shape among the attributes of a primitive that has been bound."""
    return cast(tuple[int, ...], shape)


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def infer(self, x: Value) -> tuple[Shape, DType]:
        fits = all(size_at_least(size, 0) for size in self.shape) and sizes_equal(x.size, product(self.shape))
        if not fits:
            raise OperandError(f"cannot reshape {x} to {list(self.shape)}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x.reshape(concrete(self.shape))

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [reshape(cotangent, x.shape)]


@dataclass(frozen=True)
class Transpose(Primitive):
    perm: Axes

    def infer(self, x: Value) -> tuple[Shape, DType]:
        require(sorted(self.perm) == list(range(x.rank)), f"{list(self.perm)} is not an order of the axes of {x}")
        return tuple(x.shape[axis] for axis in self.perm), x.dtype

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [transpose(cotangent, [self.perm.index(axis) for axis in range(x.rank)])]


@dataclass(frozen=True)
class Broadcast(Primitive):
    """Repeats axes of size 1. The rank stays."""

    shape: Shape

    def infer(self, x: Value) -> tuple[Shape, DType]:
        fits = x.rank == len(self.shape) and all(
            old == 1 or sizes_equal(old, new) or sizes_equal(old, 1) for old, new in zip(x.shape, self.shape)
        )
        if not fits:
            raise OperandError(f"cannot broadcast {x} to {list(self.shape)}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, concrete(self.shape))

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        from headrace.graph.reductions import reduce_sum  # whose own gradient is a broadcast

        repeated = [axis for axis, size in enumerate(x.shape) if size == 1 and self.shape[axis] != 1]
        return [reshape(reduce_sum(cotangent, repeated), x.shape)]


def _numpy_slices(starts: Shape, steps: Axes, counts: Shape) -> tuple[slice, ...]:
    def one(start: int, step: int, count: int) -> slice:
        stop = start + step * count
        return slice(start, stop if stop >= 0 else None, step) if count else slice(0)

    return tuple(map(one, concrete(starts), steps, concrete(counts)))


def _stays_inside(starts: Shape, steps: Axes, counts: Shape, shape: Shape) -> bool:
    def inside(start: Size, step: int, count: Size, size: Size) -> bool:
        low, high = (start, start + step * (count - 1))[:: 1 if step > 0 else -1]
        ends_inside = size_at_least(low, 0) and size_at_least(size - 1, high)
        return size_at_least(count, 0) and (ends_inside or sizes_equal(count, 0))

    return len(counts) == len(shape) and all(map(inside, starts, steps, counts, shape))


@dataclass(frozen=True)
class Slice(Primitive):
    """`out[i] = x[start + step * i]` on each axis. A step may be negative."""

    starts: Shape
    steps: Axes
    shape: Shape

    def infer(self, x: Value) -> tuple[Shape, DType]:
        inside = _stays_inside(self.starts, self.steps, self.shape, x.shape)
        require(inside, f"a slice of shape {list(self.shape)} from {list(self.starts)} reaches outside {x}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x[_numpy_slices(self.starts, self.steps, self.shape)]

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [Pad(self.starts, self.steps, x.shape, 0)(cotangent)]


@dataclass(frozen=True)
class Pad(Primitive):
    """`out[start + step * i] = x[i]` on each axis, and `fill` elsewhere."""

    starts: Shape
    steps: Axes
    shape: Shape
    fill: float

    def infer(self, x: Value) -> tuple[Shape, DType]:
        inside = _stays_inside(self.starts, self.steps, x.shape, self.shape)
        require(inside, f"cannot pad {x} to {list(self.shape)} from {list(self.starts)}")
        return self.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        out = np.full(concrete(self.shape), self.fill, x.dtype)
        out[_numpy_slices(self.starts, self.steps, x.shape)] = x
        return out

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [Slice(self.starts, self.steps, x.shape)(cotangent)]


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int

    def infer(self, *parts: Value) -> tuple[Shape, DType]:
        first = parts[0]
        for part in parts:
            fits = part.rank == first.rank and part.dtype == first.dtype
            fits = fits and shapes_equal(resized(first.shape, self.axis, 1), resized(part.shape, self.axis, 1))
            if not fits:
                raise OperandError(f"cannot join {first} and {part} along axis {self.axis}")
        return resized(first.shape, self.axis, total(part.shape[self.axis] for part in parts)), first.dtype

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def gradient(self, cotangent: Value, out: Value, *parts: Value) -> Sequence[Value]:
        return split(cotangent, [part.shape[self.axis] for part in parts], self.axis)


def resized(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def axis_of(x: Value, axis: int) -> int:
    """`axis` counted from the front."""
    require(-x.rank <= axis < x.rank, f"{x} has no axis {axis}")
    return axis % x.rank


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    """One size may be -1, for whatever is left."""
    sizes = tuple(shape)
    if -1 in sizes:
        rest = product(size for size in sizes if size != -1)
        require(sizes.count(-1) == 1 and sizes_equal(x.size % rest, 0), f"cannot reshape {x} to {list(sizes)}")
        sizes = resized(sizes, sizes.index(-1), x.size // rest)
    return x if sizes == x.shape else Reshape(sizes)(x)


def along_axis(x: Value, axis: int, rank: int) -> Value:
    """`x` amid axes of size 1, so that its first axis is `axis` of `rank`."""
    return reshape(x, (1,) * axis + x.shape + (1,) * (rank - axis - x.rank))


def transpose(x: Value, perm: Sequence[int]) -> Value:
    return x if list(perm) == list(range(x.rank)) else Transpose(tuple(perm))(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    perm = list(range(x.rank))
    perm.insert(axis_of(x, destination), perm.pop(axis_of(x, source)))
    return transpose(x, perm)


def broadcast(x: Value, shape: Sequence[Size]) -> Value:
    """NumPy's rule: missing axes go in front."""
    if (shape := tuple(shape)) == x.shape:
        return x
    if x.rank > len(shape):
        raise OperandError(f"cannot broadcast {x} to {list(shape)}")
    x = along_axis(x, len(shape) - x.rank, len(shape))
    # A run-time size takes on the spelling that it is found equal to, so only a literal 1 is ever repeated.
    x = reshape(
        x,
        [
            old if old == 1 else new if sizes_equal(old, new) else 1 if sizes_equal(old, 1) else old
            for old, new in zip(x.shape, shape)
        ],
    )
    return x if x.shape == shape else Broadcast(shape)(x)


def slice_axis(x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    axis = axis_of(x, axis)
    steps = tuple(step if other == axis else 1 for other in range(x.rank))
    return Slice(resized((0,) * x.rank, axis, start), steps, resized(x.shape, axis, count))(x)


def flip(x: Value, axes: Sequence[int]) -> Value:
    steps = tuple(-1 if axis in axes else 1 for axis in range(x.rank))
    return Slice(tuple(size - 1 if step < 0 else 0 for size, step in zip(x.shape, steps)), steps, x.shape)(x)


def pad(x: Value, widths: Sequence[tuple[Size, Size]], fill: float = 0) -> Value:
    """`widths` holds (before, after) for each of the last axes."""
    require(len(widths) <= x.rank, f"cannot pad {len(widths)} axes of {x}")
    widths = [(0, 0)] * (x.rank - len(widths)) + list(widths)
    if all(before == after == 0 for before, after in widths):
        return x
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, widths))
    return Pad(tuple(before for before, _ in widths), (1,) * x.rank, shape, fill)(x)


def concat(parts: Sequence[Value], axis: int) -> Value:
    require(len(parts) > 0, "there is nothing to join")
    axis = axis_of(parts[0], axis)
    return parts[0] if len(parts) == 1 else Concat(axis)(*parts)


def split(x: Value, sizes: Sequence[Size], axis: int) -> list[Value]:
    axis = axis_of(x, axis)
    require(sizes_equal(x.shape[axis], total(sizes)), f"cannot split axis {axis} of {x} into {list(sizes)}")
    return [slice_axis(x, axis, start, size) for start, size in zip(accumulate(sizes, add, initial=0), sizes)]
