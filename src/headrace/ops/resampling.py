"""Resizing one axis of a tensor: each new element is an old one, or a weighted sum of a few."""

from dataclasses import dataclass
from functools import reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.sizes import Size, clamp, largest

_SHARPNESS = -0.75
"""The slope of the cubic kernel at a distance of 1."""


@dataclass(frozen=True)
class Resampling:
    """The attributes that say where the new elements lie among the old, and how they are made."""

    method: str
    align_corners: bool
    align_mode: int

    def resized(self, x: Value, axis: int, size: Size) -> Value:
        if x.shape[axis] == size:
            return x
        places = g.along_axis(self._places(x.shape[axis], size), axis, x.rank)
        if self.method == "nearest":
            nearest = g.cast(places, g.FLOAT64) + 0.5 if self.align_corners else places
            return g.gather(x, g.cast(nearest, g.INT64), axis)
        if self.method == "bicubic":
            below = g.floor(places)
            weights = _cubic_weights(g.cast(places - below, x.dtype))
        else:
            places = g.maximum(places, 0)
            below = g.floor(places)
            fraction = g.cast(places - below, x.dtype)
            weights = {0: 1 - fraction, 1: fraction}
        # A gather reads the edge for any position beyond it.
        terms = (g.gather(x, g.cast(below, g.INT64) + offset, axis) * weight for offset, weight in weights.items())
        return reduce(Value.__add__, terms)

    def _places(self, old: Size, new: Size) -> Value:
        """They are rounded to float32 as in Fluid, since that decides which element is the nearest."""
        spanned, steps = (old - 1, new - 1) if self.align_corners else (old, new)
        spanned *= clamp(new - 1, 0, 1)  # a single new element lies at the start
        spacing = g.cast(g.as_value(spanned, g.FLOAT64) / g.as_value(largest(steps, 1), g.FLOAT64), g.FLOAT32)
        numbers = g.iota([new], 0)
        if not self._aligns_centres:
            return g.cast(numbers, g.FLOAT32) * spacing
        return g.cast((g.cast(numbers, g.FLOAT64) + 0.5) * g.cast(spacing, g.FLOAT64) - 0.5, g.FLOAT32)

    @property
    def _aligns_centres(self) -> bool:
        """Whether each element stands for a cell and lies at its centre, so that the images cover the same area."""
        if self.align_corners or self.method == "nearest":
            return False
        return self.method == "bicubic" or self.align_mode == 0


def _cubic_weights(fraction: Value) -> dict[int, Value]:
    """For a place that is `fraction` past an element, by offset from that element."""

    def inner(distance: Value) -> Value:
        return 1 + distance * distance * ((_SHARPNESS + 2) * distance - (_SHARPNESS + 3))

    rest = 1 - fraction
    outer = _SHARPNESS * fraction * rest
    return {-1: outer * rest, 0: inner(fraction), 1: inner(rest), 2: outer * fraction}
