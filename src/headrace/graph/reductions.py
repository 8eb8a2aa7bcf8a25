"""Sums and extremes over axes, and sums of products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from headrace.graph.core import Array, Axes, DType, Primitive, Value
from headrace.graph.elementwise import as_value, broadcast_shape, cast, equal, iota, where
from headrace.graph.facts import require, sizes_equal
from headrace.graph.views import axis_of, broadcast, reshape
from headrace.sizes import Shape, Size, product

Combiner = Literal["add", "multiply", "maximum", "minimum"]


def identity(combiner: Combiner, dtype: DType) -> float:
    """The result of reducing nothing."""
    if combiner in ("add", "multiply"):
        return int(combiner == "multiply")
    if dtype.kind == "b":
        return combiner == "minimum"
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if combiner == "maximum" else high


@dataclass(frozen=True)
class Reduce(Primitive):
    """Drops `axes`. The maximum of booleans is "any", and their minimum is "all"."""

    combiner: Combiner
    axes: Axes

    def infer(self, x: Value) -> tuple[Shape, DType]:
        require(x.dtype.kind != "b" or self.combiner in ("maximum", "minimum"), f"needs numbers, got {x}")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes), x.dtype

    def evaluate(self, x: Array) -> Array:
        dtype = np.float64 if x.dtype.kind == "f" else x.dtype
        initial = identity(self.combiner, x.dtype)
        return np.asarray(getattr(np, self.combiner).reduce(x, self.axes, dtype, initial=initial))

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        cotangent, out = (broadcast(_with_unit_axes(value, x, self.axes), x.shape) for value in (cotangent, out))
        if self.combiner == "add":
            return [cotangent]
        if self.combiner == "multiply":
            return [cotangent * _product_of_others(x, self.axes)]
        return [where(equal(x, out), cotangent, 0)]  # every tie gets all of it


def _product_of_others(x: Value, axes: Axes) -> Value:
    is_zero = equal(x, 0)
    nonzero, zeros = where(is_zero, 1, x), cast(is_zero, x.dtype)
    no_other_zero = equal(reduce_sum(zeros, axes, keep=True), zeros)
    return where(no_other_zero, reduce("multiply", nonzero, axes, keep=True) / nonzero, 0)


def _with_unit_axes(reduced: Value, x: Value, axes: Axes) -> Value:
    return reshape(reduced, [1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _axes_of(x: Value, axes: Sequence[int] | None) -> Axes:
    return tuple(range(x.rank) if axes is None else sorted({axis_of(x, axis) for axis in axes}))


def reduce(combiner: Combiner, x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    """Over all axes by default. With `keep`, the reduced ones stay, with size 1."""
    axes = _axes_of(x, axes)
    out = Reduce(combiner, axes)(x) if axes else x
    return _with_unit_axes(out, x, axes) if keep else out


def reduce_sum(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    return reduce("add", x, axes, keep)


def reduce_max(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    return reduce("maximum", x, axes, keep)


def reduce_min(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    return reduce("minimum", x, axes, keep)


def reduce_mean(x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    count = product(x.shape[axis] for axis in _axes_of(x, axes))
    return reduce_sum(x, axes, keep) / as_value(count, x.dtype)


def first_true(mask: Value, axis: int, keep: bool = False) -> Value:
    """The first position on `axis` where `mask` holds, or the size of that axis."""
    return reduce_min(where(mask, iota(mask.shape, axis), mask.shape[axis]), [axis], keep)


@dataclass(frozen=True)
class Contract(Primitive):
    """`numpy.einsum` of two operands, where each letter stands in at least two of the three terms.

    Kernels vectorise along axes that only the second operand gives, so weights go there.
    """

    left: str
    right: str
    result: str

    def sizes(self, a: Value, b: Value) -> dict[str, Size]:
        return dict(zip(self.right + self.left, b.shape + a.shape))

    @property
    def summed(self) -> str:
        return "".join(letter for letter in self.left if letter not in self.result)

    def infer(self, a: Value, b: Value) -> tuple[Shape, DType]:
        ranks = len(self.left), len(self.right)
        require((a.rank, b.rank) == ranks, f"cannot multiply {a} by {b}: they need {ranks[0]} and {ranks[1]} axes")
        require(a.dtype == b.dtype and a.dtype.kind != "b", f"cannot multiply {a} by {b}", "cast one of them")
        sizes = self.sizes(a, b)
        for letter, size in zip(self.right, b.shape):
            require(sizes_equal(sizes[letter], size), f"cannot multiply {a} by {b}: {sizes[letter]} is not {size}")
        return tuple(sizes[letter] for letter in self.result), a.dtype

    def evaluate(self, a: Array, b: Array) -> Array:
        if a.dtype.kind == "f":  # a reference must not drift over long sums
            a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
        return np.asarray(np.einsum(f"{self.left},{self.right}->{self.result}", a, b, optimize=True))

    def gradient(self, cotangent: Value, out: Value, a: Value, b: Value) -> Sequence[Value]:
        of_a = Contract(self.result, self.right, self.left)(cotangent, b)
        of_b = Contract(self.left, self.result, self.right)(a, cotangent)
        return reshape(of_a, a.shape), reshape(of_b, b.shape)


def contract(spec: str, a: Value, b: Value) -> Value:
    """For example `contract("mk,kn->mn", x, weights)`."""
    return Contract(*spec.replace("->", ",").split(","))(a, b)


def matmul(a: Value, b: Value) -> Value:
    """The product over the last two axes. Leading axes broadcast."""
    require(a.rank >= 2 and b.rank >= 2, f"cannot multiply {a} by {b} as matrices")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    letters = "".join(chr(ord("A") + axis) for axis in range(len(batch)))
    if b.rank == 2:
        return contract(f"{letters}mk,kn->{letters}mn", a, b)
    a, b = broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])
    return contract(f"{letters}mk,{letters}kn->{letters}mn", a, b)
