"""Shapes, and moving elements about without looking at them."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import builder, emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.tensors import Tensor, constant

Listed = Tensor | Sequence[int]

converts("Identity", takes_sequences=True)(lambda x: x)
converts("Size")(lambda x: s.scalar(s.vector([s.volume(s.extents(x))])))
converts("Concat")(lambda *parts, axis: s.concat(parts, axis))
converts("Expand")(lambda x, shape: s.expand(x, s.elements(shape)))
converts("Transpose")(lambda x, *, perm=(): s.transpose(x, perm or reversed(range(x.rank))))
converts("Unsqueeze")(lambda x, axes: s.unsqueeze(x, s.integers_of(axes, "axes")))


@converts("Shape")
def shape(x: Tensor, *, start: int = 0, end: int = s.FAR) -> Tensor:
    return s.cut(s.shape_of(x), 0, start, end)


@converts("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    """Without `allowzero`, a 0 keeps a size, as in Fluid."""
    sizes = s.elements(shape)
    if not allowzero:
        sizes = [s.extent(x, axis) if size == 0 else size for axis, size in enumerate(sizes)]
    elif sizes and shape.known is None:
        # A size that is read back from a shape is taken as it is, even if it is 0.
        rest = s.over(s.volume(s.extents(x)), a.maximum(emit("abs", s.vector([s.volume(sizes)])), 1))
        sizes = s.extents(s.full(s.elements(a.where(a.equal(shape, -1), rest, shape)), constant(0, x.dtype)))
    return s.reshape(x, sizes)


@converts("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis += x.rank * (axis < 0)
    return emit("flatten2", x, axis=axis) if x.rank else s.reshape(x, [1, 1])


@converts("Squeeze")
def squeeze(x: Tensor, axes: Listed = ()) -> Tensor:
    if listed := s.integers_of(axes, "axes"):
        return s.squeeze(x, listed)
    if not all(isinstance(size, int) for size in x.shape):
        builder().notes["a Squeeze with no axes keeps those whose size varies, even when that is 1"] = None
    return s.squeeze(x, [axis for axis, size in enumerate(x.shape) if size == 1])


@converts("Split")
def split(x: Tensor, split: Listed = (), *, axis: int = 0, num_outputs: int = 0, outputs: int) -> tuple[Tensor, ...]:
    if isinstance(split, Tensor) and split.array is not None:
        split = s.integers_of(split, "split")
    if not (widths := s.elements(split)):
        require(num_outputs <= outputs, f"has {outputs} outputs for {num_outputs} parts")
        size = s.extent(x, axis)
        width = s.over(s.plus(size, outputs - 1), outputs)
        widths = [width] * (outputs - 1) + [s.minus(size, s.times(width, outputs - 1))]
    return tuple(s.split(x, axis, widths))


@converts("Slice")
def take_slice(
    x: Tensor, starts: Listed, ends: Listed, axes: Listed | None = None, steps: Tensor | None = None
) -> Tensor:
    firsts = s.elements(starts)
    along = range(len(firsts)) if axes is None else s.integers_of(axes, "axes")
    strides = s.elements(steps or [1] * len(firsts))
    for axis, start, end, step in zip(along, firsts, s.elements(ends), strides, strict=True):
        x = s.cut(x, s.axis_of(axis, x.rank), start, end, step)
    return x


@converts("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = s.elements(repeats)
    require(len(counts) == x.rank, f"needs a count for each axis of {x}, got {repeats}")
    if 0 in counts:
        return s.full(list(map(s.times, s.extents(x), counts)), constant(0, x.dtype))
    if all(isinstance(count, int) for count in counts):
        return emit("expand", x, expand_times=counts) if set(counts) - {1} else x
    return emit("expand", x, None, [s.vector([count]) for count in counts])


def padded(x: Tensor, widths: Sequence[s.Extent], mode: str = "constant", fill: Tensor | None = None) -> Tensor:
    """`widths` are before and after each axis in turn."""
    fill = fill or constant(0, x.dtype)
    if all(width == 0 for width in widths):
        return x
    if x.dtype == g.FLOAT32 and fill.array is not None and all(isinstance(n, int) and n >= 0 for n in widths):
        if mode == "constant":
            return emit("pad", x, paddings=widths, pad_value=fill.array.item())
        limits = [size for size in x.shape[2:] for _ in range(2)]
        fits = all(not isinstance(size, int) or n in range(size) for n, size in zip(widths[4:], limits))
        if x.rank == 4 and not any(widths[:4]) and mode in ("reflect", "edge") and fits:
            return emit("pad2d", x, paddings=widths[4:], mode=mode)
    return emit("headrace_pad", x, [s.vector([width]) for width in widths], s.scalar(fill), mode=mode)


@converts("Pad")
def pad(
    x: Tensor, pads: Listed, value: a.Number | None = None, axes: Tensor | None = None, *, mode: str = "constant"
) -> Tensor:
    along, given = s.integers_of(axes or range(x.rank), "axes"), s.elements(pads)
    require(len(given) == 2 * len(along), f"needs {2 * len(along)} pads, got {len(given)}")
    pairs = {s.axis_of(axis, x.rank): given[at :: len(along)] for at, axis in enumerate(along)}
    widths = [width for axis in range(x.rank) for width in pairs.get(axis, [0, 0])]
    return padded(x, widths, mode, None if value is None else a.as_tensor(value, x.dtype))


def _is_channels_last(mode: str) -> bool:
    require(mode in ("DCR", "CRD"), f"the mode must be DCR or CRD, got {mode!r}")
    return mode == "DCR"


@converts("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if not _is_channels_last(mode):
        return emit("pixel_shuffle", x, upscale_factor=blocksize)
    batch, channels, height, width = s.extents(x)
    depth = s.over(channels, blocksize**2)
    blocks = s.transpose(s.reshape(x, [batch, blocksize, blocksize, depth, height, width]), [0, 3, 4, 1, 5, 2])
    return s.reshape(blocks, [batch, depth, s.times(height, blocksize), s.times(width, blocksize)])


@converts("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = s.extents(x)
    rows, columns = s.over(height, blocksize), s.over(width, blocksize)
    blocks = s.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    order = [0, 3, 5, 1, 2, 4] if _is_channels_last(mode) else [0, 1, 3, 5, 2, 4]
    return s.reshape(s.transpose(blocks, order), [batch, s.times(channels, blocksize**2), rows, columns])


@converts("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    offsets = a.subtract(s.positions(s.extent(x, -1), 1, 2), s.positions(s.extent(x, -2), 0, 2))
    return a.where((a.at_least if upper else a.at_most)(offsets, s.scalar(k) if k else 0), x, 0)
