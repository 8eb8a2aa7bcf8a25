"""Prior boxes: the same few boxes round every cell of a feature map, in fractions of the image."""

from collections.abc import Sequence
from math import inf, sqrt

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Floats, Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats

_SAME_RATIO = 1e-6
_MOST_PER_CELL = 1 << 16
_VARIANCES = (0.1, 0.1, 0.2, 0.2)


class _Grid:
    """Each property has a last axis for (left, top, right, bottom)."""

    def __init__(self, features: Value, image: Value, step_w: float, step_h: float, offset: float) -> None:
        g.require(features.rank == image.rank == 4, f"needs NCHW features and images, got {features} and {image}")
        g.require(min(step_w, step_h) >= 0, f"the steps must not be negative, got {step_w} and {step_h}")
        self.dtype = features.dtype if features.dtype.kind == "f" else g.FLOAT32
        self.shape = (*features.shape[2:], 1, 4)
        self.image_size = self.pair(*(g.as_value(size, self.dtype) for size in image.shape[:1:-1]))
        cells = self.pair(*(g.as_value(size, self.dtype) for size in features.shape[:1:-1]))
        self.steps = g.constant([step_w, step_h] * 2, self.dtype) if step_w and step_h else self.image_size / cells
        self.centres = (
            g.cast(self.pair(g.iota(self.shape, 1), g.iota(self.shape, 0)), self.dtype) + offset
        ) * self.steps

    def pair(self, x: Value, y: Value) -> Value:
        return g.where(g.constant([True, False] * 2, g.BOOL), x, y)

    def boxes(self, centres: Value, sizes: Sequence[tuple[float, float]]) -> Value:
        halves = np.array(sizes) / 2
        return (centres + g.constant(np.concatenate([-halves, halves], 1), self.dtype)) / self.image_size


def _with_variances(boxes: Value, variances: Floats, clip: bool) -> tuple[Value, Value]:
    _require_positive(variances, "variance")
    g.require(len(variances) == 4, f"variance must hold 4 numbers, got {list(variances)}")
    clipped = g.minimum(g.maximum(boxes, 0), 1) if clip else boxes
    return clipped, g.broadcast(g.constant(variances, boxes.dtype), boxes.shape)


def _require_positive(numbers: Sequence[float], name: str) -> None:
    fits = bool(numbers) and all(0 < number < inf for number in numbers)
    g.require(fits, f"{name} must hold positive numbers, got {list(numbers)}")


def _distinct_ratios(ratios: Floats, flip: bool) -> list[float]:
    """Those besides 1, which is always used."""
    found = [1.0]
    for ratio in ratios:
        if all(abs(ratio - other) >= _SAME_RATIO for other in found):
            found += [ratio, 1 / ratio] if flip else [ratio]
    return found[1:]


def _stretched(side: float, ratio: float) -> tuple[float, float]:
    return side * sqrt(ratio), side / sqrt(ratio)


def _on_a_map(**attrs: object) -> Sample:
    return Sample(floats(2, 1, 3, 4), floats(2, 1, 30, 44), **({"variances": _VARIANCES} | attrs))


@operator(
    "Input Image -> Boxes Variances",
    lod_from="",
    samples=[
        _on_a_map(min_sizes=(8, 12), max_sizes=(10, 20), aspect_ratios=(2, 1, 0.5, 3)),
        _on_a_map(min_sizes=(8, 9), max_sizes=(10, 20), aspect_ratios=(2,), min_max_aspect_ratios_order=True),
        _on_a_map(min_sizes=(30,), aspect_ratios=(2,), flip=False, clip=False, step_w=8, step_h=6, offset=0.25),
        _on_a_map(min_sizes=(5,), aspect_ratios=(), step_w=8),
    ],
    rejects=[
        (_on_a_map(min_sizes=(), aspect_ratios=()), "min_sizes must hold positive numbers"),
        (_on_a_map(min_sizes=(8,), aspect_ratios=(0,)), "aspect_ratios must hold positive numbers"),
        (_on_a_map(min_sizes=(8,), aspect_ratios=(inf,)), "aspect_ratios must hold positive numbers"),
        (_on_a_map(min_sizes=(8,), max_sizes=(4,), aspect_ratios=()), "a larger size for each of min_sizes"),
        (_on_a_map(min_sizes=(8,), aspect_ratios=(), variances=(1,)), "variance must hold 4 numbers"),
    ],
)
def prior_box(
    features: Value,
    image: Value,
    *,
    min_sizes: Floats,
    max_sizes: Floats = (),
    aspect_ratios: Floats,
    variances: Floats,
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0,
    step_h: float = 0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Value, Value]:
    """For each of `min_sizes`: a square, a box of that area for each ratio, and a square halfway to its max size."""
    _require_positive(min_sizes, "min_sizes")
    _require_positive(aspect_ratios or [1], "aspect_ratios")
    paired = len(max_sizes) == len(min_sizes) and all(large > small for small, large in zip(min_sizes, max_sizes))
    g.require(paired or not max_sizes, f"max_sizes needs a larger size for each of min_sizes, got {list(max_sizes)}")
    sizes = []
    for number, side in enumerate(min_sizes):
        oblongs = [_stretched(side, ratio) for ratio in _distinct_ratios(aspect_ratios, flip)]
        larger = [_stretched(sqrt(side * max_sizes[number]), 1)] if max_sizes else []
        sizes += [(side, side), *(larger + oblongs if min_max_aspect_ratios_order else oblongs + larger)]
    grid = _Grid(features, image, step_w, step_h, offset)
    return _with_variances(grid.boxes(grid.centres, sizes), variances, clip)


@operator(
    "Input Image -> Boxes Variances",
    lod_from="",
    samples=[
        _on_a_map(densities=(3, 1), fixed_sizes=(8, 20), fixed_ratios=(1, 2), clip=False),
        _on_a_map(densities=(2,), fixed_sizes=(4.5,), fixed_ratios=(1,), step_w=16, step_h=9, flatten_to_2d=True),
        _on_a_map(densities=(2,), fixed_sizes=(4,), fixed_ratios=(1,), step_w=16, step_h=15, clip=False, offset=0),
    ],
    rejects=[
        (_on_a_map(densities=(2,), fixed_sizes=(4, 8), fixed_ratios=(1,)), "a density for each of fixed_sizes"),
        (_on_a_map(densities=(0,), fixed_sizes=(4,), fixed_ratios=(1,)), "densities must hold positive numbers"),
        (_on_a_map(densities=(10**6,), fixed_sizes=(4,), fixed_ratios=(1,)), "boxes for a cell"),
    ],
)
def density_prior_box(
    features: Value,
    image: Value,
    *,
    variances: Floats,
    clip: bool = True,
    flatten_to_2d: bool = False,
    step_w: float = 0,
    step_h: float = 0,
    offset: float = 0.5,
    fixed_sizes: Floats = (),
    fixed_ratios: Floats = (),
    densities: Ints = (),
) -> tuple[Value, Value]:
    """Each size and ratio is repeated on a lattice within the cell, `density` points a side and whole pixels apart."""
    for name, numbers in (("densities", densities), ("fixed_sizes", fixed_sizes), ("fixed_ratios", fixed_ratios)):
        _require_positive(numbers, name)
    g.require(len(densities) == len(fixed_sizes), f"needs a density for each of fixed_sizes, got {list(densities)}")
    count = len(fixed_ratios) * sum(density**2 for density in densities)
    g.require(count <= _MOST_PER_CELL, f"makes at most {_MOST_PER_CELL} boxes for a cell, not {count}")
    sizes, lattices, points = zip(
        *(
            (_stretched(side, ratio), [density], [column + 0.5, row + 0.5] * 2)
            for side, density in zip(fixed_sizes, densities)
            for ratio in fixed_ratios
            for row, column in np.ndindex(density, density)
        )
    )
    grid = _Grid(features, image, step_w, step_h, offset)
    cell = g.floor(g.reduce_mean(g.slice_axis(grid.steps, 0, 0, 2)))
    shifts = g.floor(cell / g.constant(lattices, grid.dtype)) * g.constant(points, grid.dtype) - cell / 2
    boxes = grid.boxes(grid.centres + shifts, sizes)
    # Even without `clip`, a box does not reach outwards past an edge of the image.
    boxes = g.where(g.iota([4], 0) < 2, g.maximum(boxes, 0), g.minimum(boxes, 1))
    return _with_variances(g.reshape(boxes, (-1, 4)) if flatten_to_2d else boxes, variances, clip)
