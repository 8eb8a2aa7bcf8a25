"""The maximum or the average of each window of an image."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.images import channels_first, in_layout
from headrace.ops.samples import Sample, floats
from headrace.ops.windows import TAPS, Pooling, Windows
from headrace.sizes import product


def _fill(x: Value, pooling_type: str) -> float:
    """What lies outside the image. It is finite, as in Fluid, because a window may hold nothing else."""
    g.require(pooling_type in ("max", "avg"), f"pooling_type must be max or avg, got {pooling_type!r}")
    g.require(x.dtype.kind == "f", f"needs floating-point values, got {x}")
    return float(np.finfo(x.dtype).min) if pooling_type == "max" else 0


def _share(windows: Windows, exclusive: bool) -> Value:
    """The weight of each element in the average of its window."""
    return 1 / g.as_value(windows.coverage if exclusive else windows.tap_count, windows.values.dtype)


def _is_first_maximum(windows: Windows, maxima: Value) -> Value:
    values = windows.values
    tap_number = g.cast(g.reshape(g.iota([windows.tap_count], 0), values.shape[-2:]), values.dtype)
    candidates = g.where(g.equal(values, windows.for_each_tap(maxima)), tap_number, windows.tap_count)
    return g.equal(tap_number, g.reduce_min(candidates, TAPS, keep=True))


@operator(
    "X -> Out",
    gradient="Out Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(2, 3, 5, 6), pooling_type="max", ksize=[2, 2], strides=[2, 2]),
        Sample(floats(2, 2, 6, 5), pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1], ceil_mode=True),
        Sample(floats(1, 5, 6, 2), pooling_type="max", ksize=[3, 2], paddings=[0, 1, 1, 0], data_format="NHWC"),
        Sample(floats(2, 3, 2, 3), pooling_type="max", ksize=[1, 1], global_pooling=True),
        Sample(floats(2, 2, 2, 3), pooling_type="max", ksize=[3, 3], strides=[2, 2]),
        Sample(floats(2, 2, 4, 6), pooling_type="avg", ksize=[2, 3], strides=[2, 1]),
        Sample(floats(2, 2, 6, 5), pooling_type="avg", ksize=[3, 3], strides=[2, 2], paddings=[1, 1], ceil_mode=True),
        Sample(floats(1, 2, 6, 5), pooling_type="avg", ksize=[3, 3], strides=[2, 2], exclusive=False, ceil_mode=True),
        Sample(floats(1, 2, 4, 4), pooling_type="avg", ksize=[3, 3], paddings=[1, 1], exclusive=False),
        Sample(floats(1, 2, 5, 6), pooling_type="avg", ksize=[3, 3], strides=[2, 2], padding_algorithm="SAME"),
        Sample(floats(2, 3, 2, 4), pooling_type="avg", ksize=[-1, -1], global_pooling=True, data_format="NHWC"),
        Sample(floats(1, 2, 7, 2), pooling_type="avg", ksize=[4, 3], adaptive=True, exclusive=False),
        Sample(floats(2, 2, 2, 2), pooling_type="avg", ksize=[4, 3], strides=[4, 4]),
    ],
    rejects=[
        (Sample(floats(2, 3, 5, 6), pooling_type="min", ksize=[2, 2]), "max or avg"),
        (Sample(floats(2, 3, 5, 6), pooling_type="max", ksize=[-1, -1]), "2 positive numbers"),
        (Sample(floats(2, 3, 5, 6), pooling_type="avg", ksize=[7, 2], strides=[2, 2]), "does not fit"),
    ],
)
def pool2d(
    x: Value,
    *,
    pooling_type: str,
    ksize: Ints,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Value:
    """An `exclusive` average counts only the elements inside the image."""
    pooling = Pooling(ksize, strides, paddings, global_pooling, adaptive, ceil_mode, padding_algorithm)
    windows = pooling.windows(channels_first(x, data_format), _fill(x, pooling_type))
    if pooling_type == "max":
        return in_layout(windows.as_images(g.reduce_max(windows.values, TAPS)), data_format)
    sums = windows.as_images(g.reduce_sum(windows.values, TAPS))
    return in_layout(sums * _share(windows, exclusive or adaptive), data_format)


@pool2d.gradient
def _pool2d_grad(
    out: Value,
    d_out: Value,
    x: Value,
    *,
    pooling_type: str,
    ksize: Ints,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Value:
    """Of several equal maxima only the first gets the gradient, where a reduction would give it to all."""
    pooling = Pooling(ksize, strides, paddings, global_pooling, adaptive, ceil_mode, padding_algorithm)
    windows = pooling.windows(channels_first(x, data_format), _fill(x, pooling_type))
    out, d_out = channels_first(out, data_format), channels_first(d_out, data_format)
    if pooling_type == "max":
        d_windows = g.where(_is_first_maximum(windows, out), windows.for_each_tap(d_out), 0)
    else:
        d_windows = windows.for_each_tap(d_out * _share(windows, exclusive or adaptive))
    return g.vjp({windows.values: d_windows}, [x])[0]


@operator(
    "X -> Out Mask",
    gradient="Mask Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 2, 7, 6), ksize=[3, 2], adaptive=True),
        Sample(floats(1, 2, 5, 6), ksize=[3, 3], strides=[2, 2], paddings=[1, 1]),
        Sample(floats(2, 2, 3, 2), ksize=[1, 1], global_pooling=True),
    ],
    rejects=[(Sample(floats(2, 5, 6), ksize=[2, 2]), "4 axes")],
)
def max_pool2d_with_index(
    x: Value,
    *,
    ksize: Ints,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0),
    global_pooling: bool = False,
    adaptive: bool = False,
) -> tuple[Value, Value]:
    """Also gives the position of each maximum in its flattened image."""
    x = channels_first(x, "NCHW")
    pooling, area = Pooling(ksize, strides, paddings, global_pooling, adaptive), product(x.shape[2:])
    windows = pooling.windows(x, _fill(x, "max"))
    positions = pooling.windows(g.reshape(g.iota([area], 0), (1, 1, *x.shape[2:])), 0).values
    is_chosen = _is_first_maximum(windows, windows.as_images(g.reduce_max(windows.values, TAPS)))
    mask = g.cast(windows.as_images(g.reduce_max(g.where(is_chosen, positions, 0), TAPS)), g.INT32)
    index = g.reshape(g.cast(mask, g.INT64), (*x.shape[:2], product(windows.places)))
    return g.reshape(g.gather(g.reshape(x, (*x.shape[:2], area)), index, 2), mask.shape), mask
