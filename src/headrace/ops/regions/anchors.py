"""The boxes from which a region proposal network starts, at every place of a feature map."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Floats
from headrace.ops.define import operator
from headrace.ops.detection.boxes import corners
from headrace.ops.samples import Sample, floats

_USUAL = {"anchor_sizes": [32, 64.5], "aspect_ratios": [0.5, 1, 2], "variances": [0.1, 0.1, 0.2, 0.2]}


@operator(
    "Input -> Anchors Variances",
    lod_from="",
    samples=[Sample(floats(2, 1, 3, 4), **_USUAL), Sample(floats(1, 2, 2, 3), **_USUAL, stride=[5, 8], offset=0.25)],
    rejects=[
        (Sample(floats(2, 3, 4), **_USUAL), "needs a batch of feature maps"),
        (Sample(floats(2, 1, 3, 4), **_USUAL | {"aspect_ratios": [0]}), "aspect_ratios must be positive numbers"),
        (Sample(floats(2, 1, 3, 4), **_USUAL | {"variances": [1]}), "needs 2 strides and 4 variances"),
    ],
)
def anchor_generator(
    features: Value,
    *,
    anchor_sizes: Floats,
    aspect_ratios: Floats,
    variances: Floats,
    stride: Floats = (16.0, 16.0),
    offset: float = 0.5,
) -> tuple[Value, Value]:
    """Both are [height, width, anchors, 4], with the anchors in order of ratio and then of size."""
    g.require(features.rank == 4 and features.dtype.kind == "f", f"needs a batch of feature maps, got {features}")
    g.require((len(stride), len(variances)) == (2, 4), f"needs 2 strides and 4 variances, got {stride} and {variances}")
    for name, numbers in {"anchor_sizes": anchor_sizes, "aspect_ratios": aspect_ratios, "stride": stride}.items():
        g.require(min(numbers, default=0) > 0, f"{name} must be positive numbers, got {list(numbers)}")
    dtype, shape = features.dtype, (*features.shape[2:], len(aspect_ratios) * len(anchor_sizes))

    # One cell is reshaped to each ratio, in whole pixels, and then scaled to each size.
    ratios = np.array(aspect_ratios, dtype)
    cell_widths = np.floor(np.sqrt(stride[0] * stride[1] / ratios) + 0.5)
    cells = cell_widths, np.floor(cell_widths * ratios + 0.5)
    width, height = (
        g.constant(np.outer(cell, anchor_sizes).ravel() / step, dtype) for cell, step in zip(cells, stride)
    )
    x, y = (g.cast(g.iota(shape, axis), dtype) * step + offset * (step - 1) for axis, step in zip((1, 0), stride))
    return corners(x, y, width - 1, height - 1), g.broadcast(g.constant(variances, dtype), (*shape, 4))
