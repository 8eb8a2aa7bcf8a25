"""Pooling over any number of axes, with gaps in the windows and padding that may vary."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.reductions import identity
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, int32s
from headrace.ops.size_inputs import Parts, sizes
from headrace.sizes import Size, ceil_div, largest, product, smallest


def _overhang(size: Size, before: Size, after: Size, span: int, stride: int) -> Size:
    """How far one more window reaches past the padding. It may not begin in the padding."""
    last = smallest(ceil_div(before + size + after - span, stride), (before + size - 1) // stride)
    return largest(last * stride + span - before - size - after, 0)


def _sample(pooling_type: str, exclusive: bool = True) -> Sample:
    def reference(x: Array, _: object) -> tuple[Array, Array]:
        taps = [[1, 3], [1, 3, 5], [3, 5]]
        windows = [x[..., each] for each in taps]
        if pooling_type == "max":
            places = [np.take(each, window.argmax(-1)) for each, window in zip(taps, windows)]
            return np.stack([window.max(-1) for window in windows], -1), np.stack(places, -1)
        counts = [1] * 3 if pooling_type == "sum" else [2, 3, 2] if exclusive else [3, 3, 2]
        out = np.stack([window.sum(-1) / count for window, count in zip(windows, counts)], -1)
        return out, np.zeros(out.shape, np.int64)

    attrs = {"ksize": [3], "strides": [2], "dilations": [2], "ceil_mode": True, "exclusive": exclusive}
    return Sample(floats(2, 3, 6), [int32s(1), int32s(1)], pooling_type=pooling_type, **attrs).against(reference)


@operator(
    "X Widths[] -> Out Mask",
    samples=[_sample("max"), _sample("avg"), _sample("avg", exclusive=False), _sample("sum")],
    rejects=[
        (Sample(floats(1, 1, 4), [int32s(0)] * 2, pooling_type="min", ksize=[2], strides=[1], dilations=[1]), "'min'"),
        (Sample(floats(1, 4), [int32s(0)] * 2, pooling_type="max", ksize=[2], strides=[1], dilations=[1]), "3 axes"),
    ],
)
def headrace_pool(
    x: Value,
    widths: Parts,
    *,
    pooling_type: str,
    ksize: Ints,
    strides: Ints,
    dilations: Ints,
    ceil_mode: bool = False,
    exclusive: bool = True,
) -> tuple[Value, Value]:
    """`widths` are before and after each axis in turn. The mask has each maximum's first place in its flat image.

    An average that is not `exclusive` counts the padding, but not what `ceil_mode` adds to that.
    """
    g.require(pooling_type in ("max", "avg", "sum"), f"pooling_type must be max, avg or sum, got {pooling_type!r}")
    window, found, image = g.Window(ksize, strides, dilations), sizes((), None, widths), x.shape[2:]
    g.require(
        len(found) == 2 * len(image) == 2 * window.rank, f"needs {window.rank + 2} axes and their widths, got {x}"
    )
    asked, taps = list(zip(found[::2], found[1::2])), range(-window.rank, 0)
    beyond = [
        (0, _overhang(size, *pair, span, stride) if ceil_mode else 0)
        for size, pair, span, stride in zip(image, asked, window.spans, strides)
    ]
    padding = [(before, after + more) for (before, after), (_, more) in zip(asked, beyond)]
    if pooling_type == "max":
        values = g.unfold(x, window, padding, identity("maximum", x.dtype))
        area = product(image)
        places = g.unfold(g.reshape(g.iota([area], 0), image), window, padding, -1)
        is_best = ~(values < g.reduce_max(values, taps, keep=True)) & (places >= 0)
        return g.reduce_max(values, taps), g.reduce_min(g.where(is_best, places, area), taps)
    out = g.reduce_sum(g.unfold(x, window, padding), taps)
    if pooling_type == "avg":
        counted = g.pad(g.full(image, 1, x.dtype), asked, 0 if exclusive else 1)
        out /= g.reduce_sum(g.unfold(counted, window, beyond), taps)
    return out, g.full(out.shape, 0, g.INT64)
