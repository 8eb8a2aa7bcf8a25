"""The forms of convolutions, pooling and resizing."""

from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.windows import Padding
from headrace.onnx.writing.forms import form, node
from headrace.ops.attributes import Ints
from headrace.ops.control.items import size_vector
from headrace.ops.images import channels_first, in_layout, window_padding
from headrace.ops.windows import Pooling
from headrace.sizes import Size, symbols_of


def _pads(padding: Padding) -> list[Size]:
    return [widths[side] for side in (0, 1) for widths in padding]


def _first(layout: str, *images: Value) -> list[Value]:
    return [channels_first(each, layout, each.rank - 2) for each in images]


def _window(x: Value, filters: Value, attrs: dict[str, Any]) -> dict[str, Any]:
    strides, algorithm = attrs["strides"], attrs["padding_algorithm"]
    return {
        "kernel_shape": filters.shape[2:],
        "strides": strides,
        "dilations": (1,) * len(strides) if algorithm == "SAME" else attrs["dilations"],
        "group": attrs["groups"],
        "pads": _pads(window_padding(x, filters.shape[2:], strides, attrs["paddings"], algorithm)),
    }


@form("conv2d depthwise_conv2d conv3d", "Output")
def _convolution(out: Value, x: Value, filters: Value, *, data_format: str, **attrs: Any) -> Value | None:
    out, x = _first(data_format, out, x)
    window = _window(x, filters, attrs)
    if symbols_of(*filters.shape[2:]):
        return None
    if symbols_of(*window["pads"]):
        del window["pads"]
        window["auto_pad"] = "SAME_UPPER"
    return in_layout(node("Conv", out, x, filters, **window), data_format)


@form("conv2d_transpose depthwise_conv2d_transpose conv3d_transpose", "Output")
def _transposed(out: Value, x: Value, filters: Value, *, data_format: str, **attrs: Any) -> Value | None:
    out, x = _first(data_format, out, x)
    window, rank = _window(x, filters, attrs), x.rank - 2
    extra = [
        new - (old - 1) * stride - (size - 1) * dilation - 1 + sum(window["pads"][axis::rank])
        for axis, (new, old, stride, size, dilation) in enumerate(
            zip(out.shape[2:], x.shape[2:], window["strides"], filters.shape[2:], window["dilations"])
        )
    ]
    if symbols_of(*extra, *window["pads"], *filters.shape[2:]):
        return None
    return in_layout(node("ConvTranspose", out, x, filters, **window, output_padding=extra), data_format)


@form("pool2d pool3d")
def _pool(out: Value, x: Value, *, pooling_type: str, exclusive: bool, data_format: str, **attrs: Any) -> Value | None:
    (out, x), pooling = _first(data_format, out, x), Pooling(**attrs)
    node_type, rank = "MaxPool" if pooling_type == "max" else "AveragePool", x.rank - 2
    if pooling.global_pooling or (pooling.adaptive and set(pooling.ksize) == {1}):
        return in_layout(node(f"Global{node_type}", out, x), data_format)
    if pooling.adaptive:
        return None
    window: dict[str, Any] = {"kernel_shape": pooling.ksize, "strides": pooling.strides}
    if pooling_type == "avg":
        window["count_include_pad"] = int(not exclusive)
    pads = _pads(padding := pooling._padding(x))
    asked = _pads(window_padding(x, pooling.ksize, pooling.strides, pooling.paddings, pooling.padding_algorithm))
    if _are_within(pads, pooling.ksize, (1,) * rank):
        window["pads"] = pads
    elif pooling.ceil_mode and _are_within(asked, pooling.ksize, pooling.strides) and exclusive:
        window |= {"pads": asked, "ceil_mode": 1}  # no window begins past the image, where ONNX would drop it
    elif pooling_type == "max" or not exclusive:
        x = g.pad(x, padding, float(np.finfo(np.float32).min) if pooling_type == "max" else 0)
    else:
        return None
    return in_layout(node(node_type, out, x, **window), data_format)


def _are_within(pads: list[Size], sizes: Ints, margins: Ints) -> bool:
    limits = [size - 1 for size in sizes] + [size - margin for size, margin in zip(sizes, margins)]
    return all(isinstance(width, int) and width <= limit for width, limit in zip(pads, limits))


@form("bilinear_interp nearest_interp trilinear_interp")
def _resize(
    out: Value, x: Value, *_: Any, interp_method: str, align_corners: bool, align_mode: int, data_layout: str, **__: Any
) -> Value | None:
    """Which element is the nearest hangs on rounding, unless the image grows by a power of two."""
    out, x = _first(data_layout, out, x)
    doubles = all(any(new == old * 2**k for k in range(6)) for old, new in zip(x.shape, out.shape))
    if interp_method == "nearest" and doubles and not align_corners:
        how = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    elif interp_method in ("bilinear", "trilinear"):
        places = "align_corners" if align_corners else "pytorch_half_pixel" if align_mode == 0 else "asymmetric"
        how = {"mode": "linear", "coordinate_transformation_mode": places}
    else:
        return None
    return in_layout(node("Resize", out, x, None, None, size_vector(out.shape), **how), data_layout)
