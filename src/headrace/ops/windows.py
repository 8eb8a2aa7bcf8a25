"""The windows that pooling reduces: ones that slide, that divide an image evenly, or that cover all of it."""

from dataclasses import dataclass
from functools import reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Operand
from headrace.graph.windows import Padding
from headrace.ops.attributes import Ints
from headrace.ops.images import require_positive, window_padding
from headrace.sizes import Shape, ceil_div, product, smallest


@dataclass(frozen=True)
class Windows:
    values: Value
    places: Shape
    """The size of the resulting images."""
    coverage: Operand
    """How many elements of the image each window holds."""

    @property
    def taps(self) -> range:
        """The axes that run over the elements of one window."""
        return range(-len(self.places), 0)

    @property
    def tap_shape(self) -> Shape:
        return self.values.shape[-len(self.places) :]

    def as_images(self, reduced: Value) -> Value:
        """One number for each window, channels first."""
        return g.reshape(reduced, self.values.shape[:2] + self.places)

    def for_each_tap(self, images: Value) -> Value:
        """The inverse of `as_images`, broadcast over the elements of each window."""
        expected = self.values.shape[:2] + self.places
        g.require(g.shapes_equal(images.shape, expected), f"expected the shape {list(expected)}, got {images}")
        rank = len(self.places)
        return g.broadcast(g.reshape(images, self.values.shape[:-rank] + (1,) * rank), self.values.shape)


@dataclass(frozen=True)
class Pooling:
    """The attributes that place the windows. If `adaptive`, `ksize` is the size of the result."""

    ksize: Ints
    strides: Ints
    paddings: Ints
    global_pooling: bool
    adaptive: bool
    ceil_mode: bool = False
    padding_algorithm: str = "EXPLICIT"

    def windows(self, x: Value, fill: float) -> Windows:
        """The windows over channels-first images, with `fill` wherever one reaches outside."""
        if self.global_pooling:
            return Windows(x, (1,) * (x.rank - 2), product(x.shape[2:]))
        require_positive(self.ksize, x.rank - 2, "ksize")
        return self._adaptive(x, fill) if self.adaptive else self._sliding(x, fill)

    def _sliding(self, x: Value, fill: float) -> Windows:
        padding = self._padding(x)
        values = g.unfold(x, g.Window(self.ksize, self.strides, (1,) * len(self.ksize)), padding, fill)
        places = values.shape[2 : x.rank]
        if all(widths == (0, 0) for widths in padding):
            return Windows(values, places, product(self.ksize))
        lengths = []
        for extent, count, size, stride, (before, _) in zip(x.shape[2:], places, self.ksize, self.strides, padding):
            starts = g.iota([count], 0) * stride - before
            lengths.append(g.maximum(g.minimum(starts + size, extent) - g.maximum(starts, 0), 1))
        return Windows(values, places, _areas(lengths, x))

    def _padding(self, x: Value) -> Padding:
        """The padding asked for, and as much more at the end as the last window overhangs."""
        asked = window_padding(x, self.ksize, self.strides, self.paddings, self.padding_algorithm)
        padding = []
        for extent, size, stride, (before, after) in zip(x.shape[2:], self.ksize, self.strides, asked):
            room = before + extent + after - size
            overhang = -room % stride if self.ceil_mode else 0
            if not g.size_at_least(room, 0):
                # Fluid's division rounds towards zero, so it lets a window be a little larger than the image.
                fits = g.size_at_least(room + (stride - 1) * self.ceil_mode, 1 - stride)
                g.require(fits, f"a window of {list(self.ksize)} does not fit in {x}")
                overhang = -room
            padding.append((before, after + overhang))
        return padding

    def _adaptive(self, x: Value, fill: float) -> Windows:
        values, lengths = x, []
        for count in self.ksize:
            values, length = _divide_last_axis(g.move_axis(values, 2, -1), count, fill)
            lengths.append(length)
        places, taps = range(2, values.rank, 2), range(3, values.rank, 2)
        return Windows(g.transpose(values, [0, 1, *places, *taps]), self.ksize, _areas(lengths, x))


def _areas(lengths: list[Value], x: Value) -> Value:
    """Of each window, from their lengths along each axis."""
    sides = (g.along_axis(each, axis, len(lengths)) for axis, each in enumerate(lengths))
    return g.cast(reduce(Value.__mul__, sides), x.dtype)


def _divide_last_axis(x: Value, count: int, fill: float) -> tuple[Value, Value]:
    """`count` equal parts, each widened to whole elements, on two axes; and the length of each."""
    extent = x.shape[-1]
    if extent % count == 0:
        return g.reshape(x, (*x.shape[:-1], count, extent // count)), g.full([count], extent // count, g.INT64)
    parts = g.iota([count, 1], 0)
    starts, ends = g.floor_divide(parts * extent, count), g.floor_divide((parts + 1) * extent + (count - 1), count)
    positions = starts + g.iota([count, smallest(ceil_div(extent, count) + 1, extent)], 1)
    taken = g.gather(x, g.along_axis(g.reshape(positions, [positions.size]), x.rank - 1, x.rank), -1)
    values = g.where(positions < ends, g.reshape(taken, x.shape[:-1] + positions.shape), fill)
    return values, g.reshape(ends - starts, [count])
