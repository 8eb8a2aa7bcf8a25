"""Primitives that take positions from data, and the check that makes that safe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headrace.errors import OperandError
from headrace.graph.core import INT64, Array, DType, Primitive, Value
from headrace.graph.elementwise import cast, equal, where, zeros_like
from headrace.graph.facts import require, shapes_equal
from headrace.graph.reductions import Combiner, identity
from headrace.graph.views import along_axis, axis_of, broadcast, concrete, reshape, resized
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
    """`numpy.take_along_axis`. A position outside the axis reads its nearest end, and an empty axis gives zeros."""

    axis: int

    def infer(self, x: Value, index: Value) -> tuple[Shape, DType]:
        assert index.dtype == INT64
        fits = shapes_equal(resized(x.shape, self.axis, 1), resized(index.shape, self.axis, 1))
        require(fits, f"cannot index {x} with {index} along axis {self.axis}")
        return index.shape, x.dtype

    def evaluate(self, x: Array, index: Array) -> Array:
        if x.size == 0:
            return np.zeros(index.shape, x.dtype)
        return np.take_along_axis(x, index.clip(0, x.shape[self.axis] - 1), self.axis)

    def gradient(self, cotangent: Value, out: Value, x: Value, index: Value) -> Sequence[Value | None]:
        return reshape(Scatter(self.axis, x.shape[self.axis])(cotangent, index), x.shape), None


def _positions(index: Array, axis: int, size: int) -> tuple[Array, ...]:
    positions: list[Array] = list(np.indices(index.shape, sparse=True))
    positions[axis] = index.clip(0, size - 1)
    return tuple(positions)


@dataclass(frozen=True)
class Scatter(Primitive):
    """Combines each update into its position, in a tensor whose `axis` has `size`. With "add", Gather's adjoint."""

    axis: int
    size: Size
    combiner: Combiner = "add"

    def infer(self, updates: Value, index: Value) -> tuple[Shape, DType]:
        assert index.dtype == INT64 and updates.shape == index.shape and self.combiner != "multiply"
        return resized(updates.shape, self.axis, self.size), updates.dtype

    def evaluate(self, updates: Array, index: Array) -> Array:
        shape = concrete(resized(updates.shape, self.axis, self.size))
        out = np.full(shape, identity(self.combiner, updates.dtype), updates.dtype)
        if out.size:
            getattr(np, self.combiner).at(out, _positions(index, self.axis, shape[self.axis]), updates)
        return out

    def gradient(self, cotangent: Value, out: Value, updates: Value, index: Value) -> Sequence[Value | None]:
        taken = Gather(self.axis)(cotangent, index)
        return taken if self.combiner == "add" else where(equal(updates, Gather(self.axis)(out, index)), taken, 0), None


@dataclass(frozen=True)
class ReplaceRows(Primitive):
    """`x` with `rows` at the distinct positions `index`. If it updates `x` in place, it costs only those rows."""

    def infer(self, x: Value, index: Value, rows: Value) -> tuple[Shape, DType]:
        assert index.dtype == INT64 and index.rank == 1
        fits = rows.dtype == x.dtype and shapes_equal(rows.shape, index.shape + x.shape[1:])
        require(fits, f"cannot put {rows} in the rows {index} of {x}")
        return x.shape, x.dtype

    def evaluate(self, x: Array, index: Array, rows: Array) -> Array:
        out = np.array(x)
        if len(out):
            out[index.clip(0, len(out) - 1)] = rows
        return out

    def gradient(self, cotangent: Value, out: Value, x: Value, index: Value, rows: Value) -> Sequence[Value | None]:
        return self(cotangent, index, zeros_like(rows)), None, reshape(take_rows(cotangent, index), rows.shape)


@dataclass(frozen=True)
class Permute(Primitive):
    """`x[order]`. With the inverse permutation at hand, its gradient need not scatter."""

    def infer(self, x: Value, order: Value, inverse: Value) -> tuple[Shape, DType]:
        require(shapes_equal(x.shape[:1], order.shape), f"{x} does not have one row for each of {order}")
        return order.shape + x.shape[1:], x.dtype

    def evaluate(self, x: Array, order: Array, inverse: Array) -> Array:
        return x.take(order, 0, mode="clip")

    def gradient(self, cotangent: Value, out: Value, x: Value, order: Value, inverse: Value) -> Sequence[Value | None]:
        return reshape(self(cotangent, inverse, order), x.shape), None, None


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
    """`index` has the rank of `x`, and broadcasts on the other axes."""
    axis = axis_of(x, axis)
    require(index.rank == x.rank, f"cannot index {x} with {index}")
    return Gather(axis)(x, broadcast(index, resized(x.shape, axis, index.shape[axis])))


def scatter(updates: Value, index: Value, axis: int, size: Size, combiner: Combiner = "add") -> Value:
    """`index` has the rank of `updates`, and broadcasts to it. Where no update lands, the combiner's identity is."""
    return Scatter(axis_of(updates, axis), size, combiner)(updates, broadcast(index, updates.shape))


def take_rows(x: Value, index: Value) -> Value:
    """`x[index]`, for a vector of positions."""
    return gather(x, along_axis(index, 0, x.rank), 0)


def scatter_rows(rows: Value, index: Value, count: Size, combiner: Combiner = "add") -> Value:
    return scatter(rows, along_axis(index, 0, rows.rank), 0, count, combiner)


def replace_rows(x: Value, index: Value, rows: Value) -> Value:
    return ReplaceRows()(x, index, rows)


def permute_rows(x: Value, order: Value, inverse: Value) -> Value:
    return Permute()(x, order, inverse)
