"""The geometry of many boxes at once.

A box is (left, top, right, bottom) on the last axis, and the other axes broadcast. With `pixels`, the right and
bottom coordinates are inside the box, which is therefore larger by 1.
"""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value


def require_boxes(x: Value, rank: int, slot: str) -> None:
    fits = x.rank == rank and x.dtype.kind == "f" and g.sizes_equal(x.shape[-1], 4)
    g.require(fits, f"{slot} needs floats with {rank} axes, and 4 coordinates on the last; got {x}")


def columns(x: Value, count: int = 4) -> list[Value]:
    """The last axis, taken apart."""
    return [g.reshape(part, x.shape[:-1]) for part in g.split(x, [1] * count, -1)]


def from_columns(parts: Sequence[Value]) -> Value:
    return g.concat([g.reshape(part, (*part.shape, 1)) for part in parts], -1)


def extent(low: Value, high: Value, pixels: bool) -> Value:
    return high - low + 1 if pixels else high - low


def areas(boxes: Value, pixels: bool = False) -> Value:
    left, top, right, bottom = columns(boxes)
    return extent(left, right, pixels) * extent(top, bottom, pixels)


def overlaps(a: Value, b: Value, pixels: bool = False) -> Value:
    """Intersection over union. It is 0 for boxes that share no area."""
    ours, theirs = columns(a), columns(b)
    width, height = (
        g.maximum(extent(g.maximum(ours[low], theirs[low]), g.minimum(ours[high], theirs[high]), pixels), 0)
        for low, high in ((0, 2), (1, 3))
    )
    shared = width * height
    return g.where(g.equal(shared, 0), 0, shared / (areas(a, pixels) + areas(b, pixels) - shared))


def pairwise_overlaps(a: Value, b: Value, pixels: bool = False) -> Value:
    """A row for each box in the matrix `a`, and a column for each in `b`."""
    return overlaps(g.reshape(a, (a.shape[0], 1, 4)), b, pixels)


def centres_and_sizes(boxes: Value, pixels: bool = False) -> list[Value]:
    """x, y, width and height."""
    left, top, right, bottom = columns(boxes)
    width, height = extent(left, right, pixels), extent(top, bottom, pixels)
    return [left + width / 2, top + height / 2, width, height]


def corners(x: Value, y: Value, width: Value, height: Value, *, pixels: bool = False) -> Value:
    """The inverse of `centres_and_sizes`."""
    right, bottom = x + width / 2, y + height / 2
    return from_columns([x - width / 2, y - height / 2, *((right - 1, bottom - 1) if pixels else (right, bottom))])


def encode(targets: Value, priors: Value, pixels: bool = False) -> Value:
    """The deltas from `priors` to `targets`: moves of the centre in units of the prior's size, and logs of growth."""
    x, y, width, height = centres_and_sizes(targets, pixels)
    prior_x, prior_y, prior_width, prior_height = centres_and_sizes(priors, pixels)
    growths = (g.log(g.absolute(ratio)) for ratio in (width / prior_width, height / prior_height))
    return from_columns([(x - prior_x) / prior_width, (y - prior_y) / prior_height, *growths])


def decode(deltas: Value, priors: Value, pixels: bool = False, largest_growth: float | None = None) -> Value:
    """The inverse of `encode`. `largest_growth` limits the last two deltas."""
    dx, dy, *growths = columns(deltas)
    x, y, width, height = centres_and_sizes(priors, pixels)
    wider, taller = (g.exp(each if largest_growth is None else g.minimum(each, largest_growth)) for each in growths)
    return corners(dx * width + x, dy * height + y, wider * width, taller * height, pixels=pixels)
