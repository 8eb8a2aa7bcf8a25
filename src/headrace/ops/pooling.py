"""The maximum or the average of each window of an image or a volume."""

from collections.abc import Callable

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.images import DEFAULT_LAYOUTS, channels_first, in_layout
from headrace.ops.requirements import require_floats
from headrace.ops.samples import Sample, floats
from headrace.ops.windows import Pooling, Windows
from headrace.sizes import product

_VOLUMES = floats(2, 3, 5, 6, 4)


def _fill(x: Value, pooling_type: str) -> float:
    """What lies outside the image. It is finite, as in Fluid, because a window may hold nothing else."""
    g.require(pooling_type in ("max", "avg"), f"pooling_type must be max or avg, got {pooling_type!r}")
    require_floats(x)
    return float(np.finfo(x.dtype).min) if pooling_type == "max" else 0


def _share(windows: Windows, exclusive: bool) -> Value:
    """The weight of each element in the average of its window."""
    return 1 / g.as_value(windows.coverage if exclusive else product(windows.tap_shape), windows.values.dtype)


def _is_first_maximum(windows: Windows, maxima: Value) -> Value:
    values, tap_count = windows.values, product(windows.tap_shape)
    tap_number = g.cast(g.reshape(g.iota([tap_count], 0), windows.tap_shape), values.dtype)
    candidates = g.where(g.equal(values, windows.for_each_tap(maxima)), tap_number, tap_count)
    return g.equal(tap_number, g.reduce_min(candidates, windows.taps, keep=True))


def _pool(rank: int) -> Callable[..., Value]:
    def pool(
        x: Value,
        *,
        pooling_type: str,
        ksize: Ints,
        strides: Ints = (1,) * rank,
        paddings: Ints = (0,) * rank,
        global_pooling: bool = False,
        adaptive: bool = False,
        ceil_mode: bool = False,
        exclusive: bool = True,
        padding_algorithm: str = "EXPLICIT",
        data_format: str = DEFAULT_LAYOUTS[rank],
    ) -> Value:
        """An `exclusive` average counts only the elements inside the image."""
        pooling = Pooling(ksize, strides, paddings, global_pooling, adaptive, ceil_mode, padding_algorithm)
        windows = pooling.windows(channels_first(x, data_format, rank), _fill(x, pooling_type))
        if pooling_type == "max":
            return in_layout(windows.as_images(g.reduce_max(windows.values, windows.taps)), data_format)
        sums = windows.as_images(g.reduce_sum(windows.values, windows.taps))
        return in_layout(sums * _share(windows, exclusive or adaptive), data_format)

    return pool


def _pool_gradient(rank: int) -> Callable[..., Value]:
    def gradient(
        out: Value,
        d_out: Value,
        x: Value,
        *,
        pooling_type: str,
        ksize: Ints,
        strides: Ints = (1,) * rank,
        paddings: Ints = (0,) * rank,
        global_pooling: bool = False,
        adaptive: bool = False,
        ceil_mode: bool = False,
        exclusive: bool = True,
        padding_algorithm: str = "EXPLICIT",
        data_format: str = DEFAULT_LAYOUTS[rank],
    ) -> Value:
        """Of several equal maxima only the first gets the gradient, where a reduction would give it to all."""
        pooling = Pooling(ksize, strides, paddings, global_pooling, adaptive, ceil_mode, padding_algorithm)
        windows = pooling.windows(channels_first(x, data_format, rank), _fill(x, pooling_type))
        out, d_out = channels_first(out, data_format, rank), channels_first(d_out, data_format, rank)
        if pooling_type == "max":
            d_windows = g.where(_is_first_maximum(windows, out), windows.for_each_tap(d_out), 0)
        else:
            d_windows = windows.for_each_tap(d_out * _share(windows, exclusive or adaptive))
        return g.vjp({windows.values: d_windows}, [x])[0]

    return gradient


pool2d = operator(
    "X -> Out",
    type="pool2d",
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
)(_pool(2))
pool2d.gradient(_pool_gradient(2))

pool3d = operator(
    "X -> Out",
    type="pool3d",
    gradient="Out Out@GRAD X -> X@GRAD",
    samples=[
        Sample(_VOLUMES, pooling_type="max", ksize=[2, 3, 3], strides=[2, 2, 2], paddings=[0, 1, 1], ceil_mode=True),
        Sample(_VOLUMES, pooling_type="max", ksize=[2, 3, 2], paddings=[0, 1, 1, 0, 1, 1], data_format="NDHWC"),
        Sample(_VOLUMES, pooling_type="max", ksize=[1, 1, 1], global_pooling=True),
        Sample(_VOLUMES, pooling_type="avg", ksize=[2, 3, 3], strides=[2, 2, 2], paddings=[0, 1, 1], ceil_mode=True),
        Sample(_VOLUMES, pooling_type="avg", ksize=[3, 2, 3], paddings=[1, 0, 1], exclusive=False),
        Sample(_VOLUMES, pooling_type="avg", ksize=[3, 3, 3], strides=[2, 2, 2], padding_algorithm="SAME"),
        Sample(_VOLUMES, pooling_type="avg", ksize=[-1, -1, -1], global_pooling=True, data_format="NDHWC"),
        Sample(_VOLUMES, pooling_type="avg", ksize=[2, 3, 4], adaptive=True),
    ],
    rejects=[
        (Sample(_VOLUMES, pooling_type="max", ksize=[2, 2]), "3 positive numbers"),
        (Sample(floats(2, 3, 5, 6), pooling_type="max", ksize=[2, 2, 2]), "5 axes"),
    ],
)(_pool(3))
pool3d.gradient(_pool_gradient(3))


def _max_pool_with_index(rank: int) -> Callable[..., tuple[Value, Value]]:
    def pool(
        x: Value,
        *,
        ksize: Ints,
        strides: Ints = (1,) * rank,
        paddings: Ints = (0,) * rank,
        global_pooling: bool = False,
        adaptive: bool = False,
    ) -> tuple[Value, Value]:
        """Also gives the position of each maximum in its flattened image."""
        x = channels_first(x, "NCHW", rank)
        pooling, area = Pooling(ksize, strides, paddings, global_pooling, adaptive), product(x.shape[2:])
        windows = pooling.windows(x, _fill(x, "max"))
        positions = pooling.windows(g.reshape(g.iota([area], 0), (1, 1, *x.shape[2:])), 0).values
        is_chosen = _is_first_maximum(windows, windows.as_images(g.reduce_max(windows.values, windows.taps)))
        mask = g.cast(windows.as_images(g.reduce_max(g.where(is_chosen, positions, 0), windows.taps)), g.INT32)
        index = g.reshape(g.cast(mask, g.INT64), (*x.shape[:2], product(windows.places)))
        return g.reshape(g.gather(g.reshape(x, (*x.shape[:2], area)), index, 2), mask.shape), mask

    return pool


max_pool2d_with_index = operator(
    "X -> Out Mask",
    type="max_pool2d_with_index",
    gradient="Mask Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 2, 7, 6), ksize=[3, 2], adaptive=True),
        Sample(floats(1, 2, 5, 6), ksize=[3, 3], strides=[2, 2], paddings=[1, 1]),
        Sample(floats(2, 2, 3, 2), ksize=[1, 1], global_pooling=True),
    ],
    rejects=[(Sample(floats(2, 5, 6), ksize=[2, 2]), "4 axes")],
)(_max_pool_with_index(2))

max_pool3d_with_index = operator(
    "X -> Out Mask",
    type="max_pool3d_with_index",
    gradient="Mask Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 2, 5, 4, 7), ksize=[2, 2, 3], adaptive=True),
        Sample(floats(1, 2, 4, 5, 6), ksize=[2, 3, 3], strides=[1, 2, 2], paddings=[0, 1, 1]),
        Sample(floats(2, 2, 2, 3, 2), ksize=[1, 1, 1], global_pooling=True),
    ],
    rejects=[(Sample(floats(2, 2, 5, 6), ksize=[2, 2, 2]), "5 axes")],
)(_max_pool_with_index(3))
