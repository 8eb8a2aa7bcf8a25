"""Sliding windows, of which convolution is a contraction and pooling a reduction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.graph.core import Array, Axes, DType, Primitive, Value
from headrace.graph.facts import require, size_at_least, sizes_equal
from headrace.graph.views import concrete, pad, reshape
from headrace.sizes import Shape, Size

Padding = Sequence[tuple[Size, Size]]


@dataclass(frozen=True)
class Window:
    """How a window moves over the last `rank` axes of a tensor."""

    sizes: Axes
    strides: Axes
    dilations: Axes

    def __post_init__(self) -> None:
        numbers = self.sizes, self.strides, self.dilations
        valid = all(len(each) == self.rank and min(each, default=0) > 0 for each in numbers)
        require(
            valid,
            "a window's sizes, strides and dilations must be positive, one for each axis; got {}, {} and {}".format(
                *map(list, numbers)
            ),
        )

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def spans(self) -> Axes:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations))

    def places(self, extents: Shape) -> Shape:
        """In how many places it fits, along each axis."""
        return tuple((extent - span) // stride + 1 for extent, span, stride in zip(extents, self.spans, self.strides))

    def taps(self, places: Sequence[int]) -> list[tuple[Any, Any]]:
        """NumPy indices of each element of the window, and of the part of the tensor that it visits."""

        def visited(tap: Axes) -> Iterator[slice]:
            for k, dilation, stride, count in zip(tap, self.dilations, self.strides, places):
                yield slice(k * dilation, k * dilation + count * stride, stride)

        return [((..., *tap), (..., *visited(tap))) for tap in np.ndindex(self.sizes)]


@dataclass(frozen=True)
class Unfold(Primitive):
    """`out[..., place, tap] = x[..., place * stride + tap * dilation]`: all places, then all taps."""

    window: Window

    def infer(self, x: Value) -> tuple[Shape, DType]:
        window = self.window
        fits = x.rank >= window.rank and all(map(size_at_least, x.shape[-window.rank :], window.spans))
        require(fits, f"a window that spans {list(window.spans)} does not fit in {x}")
        return x.shape[: -window.rank] + window.places(x.shape[-window.rank :]) + window.sizes, x.dtype

    def evaluate(self, x: Array) -> Array:
        window = self.window
        places = concrete(window.places(x.shape[-window.rank :]))
        out = np.empty(x.shape[: -window.rank] + places + window.sizes, x.dtype)
        for tap, visited in window.taps(places):
            out[tap] = x[visited]
        return out

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [Fold(self.window, x.shape[-self.window.rank :])(cotangent)]


@dataclass(frozen=True)
class Fold(Primitive):
    """Adds windows into the places where Unfold would read them, in a tensor whose last axes are `extents`."""

    window: Window
    extents: Shape

    def infer(self, x: Value) -> tuple[Shape, DType]:
        rank = self.window.rank
        fits = all(map(sizes_equal, x.shape[-2 * rank :], self.window.places(self.extents) + self.window.sizes))
        require(fits, f"the windows {x} do not tile {list(self.extents)}")
        return x.shape[: -2 * rank] + self.extents, x.dtype

    def evaluate(self, x: Array) -> Array:
        rank = self.window.rank
        out = np.zeros(x.shape[: -2 * rank] + concrete(self.extents), x.dtype)
        for tap, visited in self.window.taps(x.shape[-2 * rank : -rank]):
            out[visited] += x[tap]
        return out

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [reshape(Unfold(self.window)(cotangent), x.shape)]


def unfold(x: Value, window: Window, padding: Padding = (), fill: float = 0) -> Value:
    return Unfold(window)(pad(x, padding, fill))
