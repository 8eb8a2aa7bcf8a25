"""Reading images at places that come from data: spatial transformers and deformable convolution."""

from functools import reduce
from itertools import product as combinations

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.ops.attributes import Ints
from headrace.ops.cells import shaped
from headrace.ops.define import operator
from headrace.ops.images import channels_first, explicit_padding
from headrace.ops.samples import Sample, exactly, floats, int32s
from headrace.ops.size_inputs import sizes
from headrace.sizes import Size, largest


def _neighbours(place: Value, size: Size) -> list[tuple[Value, Value]]:
    """The elements on either side of each place, and their weights. One outside the image has none."""
    below = g.floor(place)
    fraction, found = place - below, []
    for element, weight in ((below, 1 - fraction), (below + 1, fraction)):
        inside = (element >= 0) & (element < size)
        found.append((g.cast(g.where(inside, element, 0), g.INT64), g.where(inside, weight, 0)))
    return found


def _sampled(images: Value, rows: Value, columns: Value) -> Value:
    """Bilinearly, from [..., channel, row, column] at the places [..., place], giving [..., place, channel]."""
    *leading, channels, height, width = images.shape
    pixels = g.move_axis(g.reshape(images, (*leading, channels, height * width)), -2, -1)
    rows, columns = (g.along_axis(each, 0, pixels.rank) for each in (rows, columns))
    corners = combinations(_neighbours(rows, height), _neighbours(columns, width))
    terms = (g.gather(pixels, row * width + column, -2) * (down * across) for (row, down), (column, across) in corners)
    return reduce(Value.__add__, terms)


def _lattice(height: Size, width: Size, dtype: DType) -> Value:
    """(x, y, 1) for each place, where x and y run from -1 to 1."""
    shape = (height, width, 1)
    x, y = (g.cast(g.iota(shape, axis) * 2, dtype) / largest(shape[axis] - 1, 1) - 1 for axis in (1, 0))
    return g.concat([x, y, g.full(shape, 1, dtype)], 2)


@operator(
    "Theta OutputShape? -> Output",
    gradient="Output@GRAD OutputShape? -> Theta@GRAD",
    samples=[Sample(floats(2, 2, 3), output_shape=[2, 1, 4, 5]), Sample(floats(3, 2, 3), int32s(3, 2, 2, 3))],
    rejects=[
        (Sample(floats(2, 3, 3), output_shape=[2, 1, 4, 5]), "Theta must have the shape [2, 2, 3]"),
        (Sample(floats(2, 2, 3), output_shape=[4, 5]), "the 4 sizes"),
    ],
)
def affine_grid(theta: Value, given_shape: Value | None, *, output_shape: Ints = ()) -> Value:
    """Where each matrix takes each place of an image. Only the height and width in the shape count."""
    shape = sizes(output_shape, None if output_shape else given_shape)
    fits = len(shape) == 4 and all(g.size_at_least(side, 1) for side in shape[2:])
    g.require(fits, f"the output's shape must be the 4 sizes of NCHW images, got {shape}")
    theta = shaped(theta, "Theta", *theta.shape[:1], 2, 3)
    return g.contract("nck,hwk->nhwc", theta, _lattice(shape[2], shape[3], theta.dtype))


@affine_grid.gradient
def _affine_grid_grad(d_grid: Value, given_shape: Value | None) -> Value:
    return g.contract("nhwc,hwk->nck", d_grid, _lattice(d_grid.shape[1], d_grid.shape[2], d_grid.dtype))


@operator(
    "X Grid -> Output",
    gradient="Grid Output@GRAD X -> Grid@GRAD X@GRAD",
    samples=[
        Sample(floats(2, 3, 4, 5), floats(2, 4, 5, 2, low=-1.5, high=1.5)),
        Sample(floats(1, 2, 2, 2), exactly([[[[-1, -1], [1, 1]], [[0, 1], [-3, 50]]]])),
    ],
    rejects=[(Sample(floats(2, 3, 4, 5), floats(2, 4, 5, 3)), "an x and a y")],
)
def grid_sampler(x: Value, grid: Value) -> Value:
    """The corner elements of the images lie at -1 and 1, and zeros lie beyond."""
    batch, channels, height, width = channels_first(x, "NCHW").shape
    fits = grid.rank == 4 and g.shapes_equal(grid.shape[::3], (batch, 2))
    g.require(fits, f"needs an x and a y for each place of each of {batch} images, got {grid}")
    places = grid.shape[1:3]
    across, down = (g.reshape(each + 1, (batch, places[0] * places[1])) * 0.5 for each in g.split(grid, [1, 1], 3))
    sampled = _sampled(x, down * (height - 1), across * (width - 1))
    return g.move_axis(g.reshape(sampled, (batch, *places, channels)), 3, 1)


_DEFORMED = floats(2, 4, 5, 4), floats(2, 24, 3, 2, low=-2, high=2)
_GEOMETRY = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2], "groups": 2, "deformable_groups": 2}
_PADDED, _STILL = {"paddings": [1, 1], "im2col_step": 1}, exactly([[[[0] * 3] * 3] * 18])


@operator(
    "Input Offset Mask Filter -> Output",
    gradient="Filter Input Mask Offset Output@GRAD -> Filter@GRAD Input@GRAD Mask@GRAD Offset@GRAD",
    ignores="im2col_step",
    lod_from="",
    samples=[
        Sample(*_DEFORMED, floats(2, 12, 3, 2), floats(6, 2, 3, 2), im2col_step=1, **_GEOMETRY),
        Sample(floats(1, 2, 3, 3), _STILL, floats(1, 9, 3, 3), floats(2, 2, 3, 3), **_PADDED),
    ],
    rejects=[
        (Sample(*_DEFORMED, floats(2, 6, 3, 2), floats(6, 2, 3, 2), **_GEOMETRY), "Mask must have the shape [2, 12,"),
        (Sample(*_DEFORMED, floats(2, 12, 3, 2), floats(6, 4, 3, 2), **_GEOMETRY), "do not fit 4 channels in 2"),
    ],
)
def deformable_conv(
    x: Value,
    offset: Value,
    mask: Value | None,
    filters: Value,
    *,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    dilations: Ints = (1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
) -> Value:
    """Each tap has its own offset, down and then across, and its own weight in `mask`, at each place."""
    (batch, channels, *extents), parts = channels_first(x, "NCHW").shape, deformable_groups
    fits = filters.rank == 4 and groups > 0 and g.sizes_equal(filters.shape[1] * groups, channels)
    fits = fits and g.sizes_equal(filters.shape[0] % groups, 0)
    g.require(fits, f"the filters {filters} do not fit {channels} channels in {groups} groups")
    g.require(parts > 0 and g.sizes_equal(channels % parts, 0), f"{channels} channels do not make {parts} equal groups")
    window, padding = g.Window(tuple(map(g.fixed, filters.shape[2:])), strides, dilations), explicit_padding(paddings)
    places = g.unfold(x, window, padding).shape[2:4]
    taps, area = window.sizes[0] * window.sizes[1], places[0] * places[1]
    reads = (batch, parts, taps * area)

    offset = g.reshape(shaped(offset, "Offset", batch, parts * taps * 2, *places), (batch, parts, taps, 2, area))
    targets, every_tap = [], (*window.sizes, *places)
    for axis, shift in enumerate(g.split(offset, [1, 1], 3)):
        usual = g.iota(every_tap, 2 + axis) * strides[axis] + g.iota(every_tap, axis) * dilations[axis]
        targets.append(g.reshape(shift, reads) + g.cast(g.reshape(usual - padding[axis][0], reads[2:]), x.dtype))
    # As in Fluid, a tap that rests on the padding is not pulled towards the image.
    rows, columns = (g.where(each > -1, each, -2) for each in targets)
    sampled = _sampled(g.reshape(x, (batch, parts, channels // parts, *extents)), rows, columns)
    if mask is not None:
        sampled = sampled * g.reshape(shaped(mask, "Mask", batch, parts * taps, *places), (*reads, 1))

    windows = g.reshape(g.move_axis(sampled, 3, 2), (batch, groups, filters.shape[1], taps, area))
    grouped = g.reshape(filters, (groups, filters.shape[0] // groups, filters.shape[1], taps))
    return g.reshape(g.contract("ngitp,goit->ngop", windows, grouped), (batch, filters.shape[0], *places))


@operator(
    "Input Offset Filter -> Output",
    gradient="Filter Input Offset Output@GRAD -> Filter@GRAD Input@GRAD Offset@GRAD",
    ignores="im2col_step",
    lod_from="",
    samples=[Sample(*_DEFORMED, floats(6, 2, 3, 2), im2col_step=1, **_GEOMETRY)],
    rejects=[(Sample(*_DEFORMED, floats(6, 4, 3, 2)), "Offset must have the shape [2, 12, 3, 3]")],
)
def deformable_conv_v1(
    x: Value,
    offset: Value,
    filters: Value,
    *,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    dilations: Ints = (1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
) -> Value:
    """deformable_conv without a mask."""
    window = {"strides": strides, "paddings": paddings, "dilations": dilations}
    out: Value = deformable_conv(x, offset, None, filters, groups=groups, deformable_groups=deformable_groups, **window)
    return out
