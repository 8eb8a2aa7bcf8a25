"""Reading a tensor between its elements: along one axis to resize it, or at the points of a grid."""

import itertools
from collections.abc import Callable
from functools import reduce

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.requirements import require_choice
from headrace.ops.samples import Sample, exactly, floats
from headrace.sizes import Size, largest, product

Taps = list[tuple[Value, Value]]
"""Whole places, as floats, and their weights."""


def _to_even(place: Value) -> Value:
    above = g.floor(place + 0.5)
    return above - g.where(g.equal(above - place, 0.5), above - 2 * g.floor(above / 2), 0)


_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "floor": g.floor,
    "ceil": lambda place: -g.floor(-place),
    "round_prefer_floor": lambda place: -g.floor(0.5 - place),
    "round_prefer_ceil": lambda place: g.floor(place + 0.5),
    "round_prefer_even": _to_even,
}
_RADII = {"linear": 1, "cubic": 2}


def _require_method(method: str) -> None:
    known = [*_RADII, *_ROUNDINGS]
    require_choice("the method", method, known)


def _kernel(offset: Value, method: str, sharpness: float) -> Value:
    distance = g.absolute(offset)
    if method == "linear":
        return g.maximum(1 - distance, 0)
    inner = 1 + distance * distance * ((sharpness + 2) * distance - (sharpness + 3))
    outer = sharpness * (distance - 1) * (distance - 2) * (distance - 2)
    return g.where(distance <= 1, inner, g.where(distance < 2, outer, 0))


def _taps(places: Value, method: str, sharpness: float) -> Taps:
    if method in _ROUNDINGS:
        return [(_ROUNDINGS[method](places), g.constant(1, places.dtype))]
    wholes = (g.floor(places) + offset for offset in range(1 - _RADII[method], 1 + _RADII[method]))
    return [(whole, _kernel(whole - places, method, sharpness)) for whole in wholes]


def _is_inside(place: Value, size: Size) -> Value:
    return (place >= 0) & (place <= size - 1)


def _smoothed(x: Value, places: Value, scale: Value, method: str, sharpness: float, exclude_outside: bool) -> Value:
    """The kernel is stretched over all that shrinks to one element, so the last axis goes through a whole matrix."""
    size, shrink = x.shape[-1], g.minimum(scale, 1)
    margin = 0 if exclude_outside else g.measure(g.cast(_RADII[method] / shrink, g.INT64) + 1)
    wholes = g.iota([size + 2 * margin, 1], 0) - margin
    weights = _kernel((g.cast(wholes, places.dtype) - places) * shrink, method, sharpness)
    weights = g.scatter(weights / g.reduce_sum(weights, [0], keep=True), wholes, 0, size)  # the edges are repeated
    rows = g.reshape(x, (product(x.shape[:-1]), size))
    return g.reshape(g.matmul(rows, g.cast(weights, x.dtype)), x.shape[:-1] + places.shape)


_PLACES = exactly([-0.25, 0.5, 1.75, 3.0])
_RAMP = exactly([[0, 1, 2, 3, 4, 5, 6, 7]])


@operator(
    "X Places Scale? -> Out",
    lod_from="",
    samples=[
        Sample(floats(5, 4), _PLACES, axis=1, method="linear").against(
            lambda x, places: np.array([np.interp(places, range(4), row) for row in x], "float32")
        ),
        Sample(floats(4, 2), _PLACES, axis=0, method="round_prefer_floor").against(lambda x, _: x[[0, 0, 2, 3]]),
        Sample(_RAMP, exactly([2.25, 4.5]), axis=1, method="cubic", sharpness=-0.5).against(lambda _, at: at[None]),
        Sample(_RAMP, exactly([0.5, 4.5]), exactly([0.5]), axis=1, method="linear").against(
            lambda *_: exactly([[5 / 8, 4.5]])
        ),
    ],
    rejects=[(Sample(floats(4), _PLACES, axis=0, method="area"), "the method must be")],
)
def headrace_resample(
    x: Value,
    places: Value,
    scale: Value | None = None,
    *,
    axis: int,
    method: str,
    sharpness: float = -0.75,
    exclude_outside: bool = False,
) -> Value:
    """`x` at those places along `axis`. With a `scale` below 1, it is smoothed against aliasing.

    Beyond its ends the edges are repeated, or with `exclude_outside` get no weight.
    """
    _require_method(method)
    g.require(places.rank == 1 and places.dtype.kind == "f", f"needs a vector of places, got {places}")
    axis = g.axis_of(x, axis)
    if scale is not None and method in _RADII:
        smooth = _smoothed(g.move_axis(x, axis, -1), places, g.reshape(scale, ()), method, sharpness, exclude_outside)
        return g.move_axis(smooth, -1, axis)
    taps = _taps(g.along_axis(places, axis, x.rank), method, sharpness)
    values = [g.gather(x, g.cast(whole, g.INT64), axis) for whole, _ in taps]
    if method in _ROUNDINGS:
        return values[0]
    weights = [g.where(_is_inside(whole, x.shape[axis]), each, 0) if exclude_outside else each for whole, each in taps]
    weights = [each / reduce(Value.__add__, weights) for each in weights] if exclude_outside else weights
    return reduce(Value.__add__, (value * g.cast(weight, x.dtype) for value, weight in zip(values, weights)))


def _brought_inside(place: Value, size: Size, padding: str, align_corners: bool) -> Value:
    if padding == "reflection":
        edge, span = (0.0, largest(size - 1, 1)) if align_corners else (-0.5, size)
        phase = g.fmod(g.absolute(place - edge), 2 * span)
        place = edge + g.minimum(phase, 2 * span - phase)
    return place if padding == "zeros" else g.minimum(g.maximum(place, 0), size - 1)


def _axis_taps(coordinate: Value, size: Size, method: str, padding: str, align_corners: bool) -> Taps:
    """A cubic's taps are brought inside one by one, and otherwise the place itself is."""
    place = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    place = place if method == "cubic" else _brought_inside(place, size, padding, align_corners)
    taps = [(_brought_inside(whole, size, padding, align_corners), each) for whole, each in _taps(place, method, -0.75)]
    return [(g.where(_is_inside(at, size), at, 0), g.where(_is_inside(at, size), each, 0)) for at, each in taps]


_PADDINGS = ("zeros", "border", "reflection")
_GRID = exactly([[[[-1, -1], [0, 0], [2, 1]]]])


def _grid_sample(padding: str, beyond: Callable[[Array], object]) -> Sample:
    return Sample(floats(1, 2, 2, 3), _GRID, method="linear", padding=padding, align_corners=True).against(
        lambda x, _: np.stack([x[..., :1, 0], x[..., 1].mean(-1, keepdims=True), np.asarray(beyond(x))], -1)
    )


@operator(
    "X Grid -> Out",
    samples=[
        _grid_sample("zeros", lambda x: 0 * x[..., :1, 0]),
        _grid_sample("border", lambda x: x[..., 1:, 2]),
        _grid_sample("reflection", lambda x: x[..., 1:, 1]),
    ],
    rejects=[
        (Sample(floats(1, 2, 3), _GRID, method="linear"), "needs a coordinate for each axis"),
        (Sample(floats(1, 2, 2, 3), _GRID, method="linear", padding="wrap"), "the padding must be"),
    ],
)
def headrace_sample_grid(
    x: Value, grid: Value, *, method: str, padding: str = "zeros", align_corners: bool = False
) -> Value:
    """`grid[image, ..., :]` has coordinates from -1 to 1, with that of the last axis first."""
    _require_method(method)
    require_choice("the padding", padding, _PADDINGS)
    image, places = x.shape[2:], grid.shape[1:-1]
    fits = 3 <= x.rank == grid.rank <= 5 and g.shapes_equal(grid.shape[:: x.rank - 1], (x.shape[0], len(image)))
    g.require(fits, f"needs a coordinate for each axis of the images {x}, up to three, got {grid}")
    columns = (g.reshape(each, (x.shape[0], 1, product(places))) for each in g.split(grid, [1] * len(image), -1)[::-1])
    flat, terms = g.reshape(x, (*x.shape[:2], product(image))), []
    for corner in itertools.product(
        *(_axis_taps(*each, method, padding, align_corners) for each in zip(columns, image))
    ):
        index = g.constant(0, g.INT64)
        for (whole, _), size in zip(corner, image):
            index = index * size + g.cast(whole, g.INT64)
        weight = reduce(Value.__mul__, (each for _, each in corner))
        terms.append(g.gather(flat, index, 2) * g.cast(weight, x.dtype))
    return g.reshape(reduce(Value.__add__, terms), x.shape[:2] + places)
