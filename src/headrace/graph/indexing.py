"""Primitives that take positions from data, and the check that makes that safe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headrace.errors import OperandError
from headrace.graph.core import INT64, Array, DType, Primitive, Value
from headrace.graph.elementwise import cast, equal
from headrace.graph.facts import require, shapes_equal, size_at_least
from headrace.graph.views import axis_of, broadcast, concrete, reshape, resized
from headrace.sizes import Shape, Size


@dataclass(frozen=True)
class Check(Primitive):
    """Gives back its first input, and fails the step unless its second is true throughout.

    `message` is formatted with the offending `value`, its `position` and the `sizes`.
    """

    message: str
    sizes: Shape = ()

    def infer(self, x: Value, valid: Value) -> tuple[Shape, DType]:
        assert x.shape == valid.shape
        return x.shape, x.dtype

    def evaluate(self, x: Array, valid: Array) -> Array:
        if not valid.all():
            position = np.argwhere(~valid)[0].tolist()
            raise OperandError(self.message.format(*self.sizes, value=x[tuple(position)], position=position))
        return x

    def gradient(self, cotangent: Value, out: Value, x: Value, valid: Value) -> Sequence[Value | None]:
        return cotangent, None


@dataclass(frozen=True)
class Gather(Primitive):
    """`numpy.take_along_axis`. Positions from users' data go through `checked_index` first."""

    axis: int

    def infer(self, x: Value, index: Value) -> tuple[Shape, DType]:
        assert index.dtype == INT64
        fits = shapes_equal(resized(x.shape, self.axis, 1), resized(index.shape, self.axis, 1))
        require(fits, f"cannot index {x} with {index} along axis {self.axis}")
        require(size_at_least(x.shape[self.axis], 1), f"there is nothing to take from axis {self.axis} of {x}")
        return index.shape, x.dtype

    def evaluate(self, x: Array, index: Array) -> Array:
        return np.take_along_axis(x, index.clip(0, x.shape[self.axis] - 1), self.axis)

    def gradient(self, cotangent: Value, out: Value, x: Value, index: Value) -> Sequence[Value | None]:
        return reshape(Scatter(self.axis, x.shape[self.axis])(cotangent, index), x.shape), None


@dataclass(frozen=True)
class Scatter(Primitive):
    """The adjoint of Gather: adds each update at its position, in zeros whose `axis` has `size`."""

    axis: int
    size: Size

    def infer(self, updates: Value, index: Value) -> tuple[Shape, DType]:
        assert index.dtype == INT64 and updates.shape == index.shape
        require(size_at_least(self.size, 1), f"there is nowhere to add {updates}")
        return resized(updates.shape, self.axis, self.size), updates.dtype

    def evaluate(self, updates: Array, index: Array) -> Array:
        out = np.zeros(concrete(resized(updates.shape, self.axis, self.size)), updates.dtype)
        positions: list[Array] = list(np.indices(index.shape, sparse=True))
        positions[self.axis] = index.clip(0, out.shape[self.axis] - 1)
        np.add.at(out, tuple(positions), updates)
        return out

    def gradient(self, cotangent: Value, out: Value, updates: Value, index: Value) -> Sequence[Value | None]:
        return Gather(self.axis)(cotangent, index), None


@dataclass(frozen=True)
class ArgTop(Primitive):
    """Positions of the `count` largest on the last axis, largest first. Ties keep their order; NaN is largest."""

    count: Size

    def infer(self, x: Value) -> tuple[Shape, DType]:
        fits = x.rank > 0 and size_at_least(self.count, 1) and size_at_least(x.shape[-1], self.count)
        require(fits, f"cannot take the top {self.count} of each row of {x}")
        return (*x.shape[:-1], self.count), INT64

    def evaluate(self, x: Array) -> Array:
        ascending_from_end: Array = np.argsort(x[..., ::-1], kind="stable")
        return np.asarray(x.shape[-1] - 1 - ascending_from_end[..., ::-1])[..., : concrete((self.count,))[0]]


def check(x: Value, valid: Value, message: str, *sizes: Size) -> Value:
    return Check(message, sizes)(x, broadcast(valid, x.shape))


def checked_index(index: Value, size: Size, noun: str, ignore: int | None = None) -> Value:
    """`index` as int64. The step fails unless each element is in `range(size)` or is `ignore`."""
    require(index.dtype.kind in "iu", f"each {noun} must be an integer, got {index}")
    index = cast(index, INT64)
    valid = (index >= 0) & (index < size)
    if ignore is not None:
        valid = valid | equal(index, ignore)
    return check(index, valid, f"the {noun} {{value}} at {{position}} is outside [0, {{0}})", size)


def gather(x: Value, index: Value, axis: int) -> Value:
    """`index` has the rank of `x`, and broadcasts on the other axes. A position outside `x` reads its nearest end."""
    axis = axis_of(x, axis)
    require(index.rank == x.rank, f"cannot index {x} with {index}")
    return Gather(axis)(x, broadcast(index, resized(x.shape, axis, index.shape[axis])))


def arg_top(x: Value, count: Size) -> Value:
    return ArgTop(count)(x)
