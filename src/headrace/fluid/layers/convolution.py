"""Convolution of images, and padding."""

import math
from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Normal
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.windows import PaddingSpec, Pair, channel_axis, image_axes, padding_attributes, pair
from headrace.fluid.param_attr import ParamSpec

__all__ = ["conv2d", "conv2d_transpose", "pad2d"]


def _channels(layer: str, x: Variable, data_format: str) -> int:
    if not isinstance(x, Variable):
        raise TypeError(f"{layer} takes a Variable as input, got {type(x).__name__}")
    axis = channel_axis(data_format)
    if len(x.shape) != 4 or x.shape[axis] <= 0:
        wanted = f"{data_format} images with a known number of channels"
        raise user_line().error(f"{layer} needs {wanted}, but {x.name} is declared {list(x.shape)}")
    return x.shape[axis]


def _attributes(
    stride: Pair, padding: PaddingSpec, dilation: Pair, groups: int | None, use_cudnn: bool, data_format: str
) -> dict[str, Any]:
    return {
        "strides": pair(stride, "stride"),
        "dilations": pair(dilation, "dilation"),
        "groups": 1 if groups is None else groups,
        "use_cudnn": use_cudnn,
        "data_format": data_format,
        **padding_attributes(padding, data_format, "padding"),
    }


def _per_group(layer: str, count: int, noun: str, groups: int) -> int:
    if groups <= 0 or count % groups:
        raise user_line().error(f"{layer}: {count} {noun} do not divide into {groups} groups")
    return count // groups


def _convolve(helper: LayerHelper, x: Variable, filters: Variable, attrs: dict[str, Any]) -> Variable:
    out = helper.emit(helper.layer_type, {"Input": x, "Filter": filters}, "Output", **attrs)
    axis = channel_axis(attrs["data_format"])
    return helper.append_activation(helper.append_bias_op(out, axis, axis + 1))


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: Pair,
    stride: Pair = 1,
    padding: PaddingSpec = 0,
    dilation: Pair = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Convolution, then a bias for each filter. `use_cudnn` affects only the names of the operator and variables."""
    channels, size = _channels("conv2d", input, data_format), pair(filter_size, "filter_size")
    attrs = _attributes(stride, padding, dilation, groups, use_cudnn, data_format)
    if min(num_filters, *size) <= 0:
        raise user_line().error(f"conv2d: num_filters and filter_size must be positive, got {num_filters} and {size}")
    is_depthwise = groups == channels and num_filters % channels == 0 and not use_cudnn
    helper = LayerHelper("depthwise_conv2d" if is_depthwise else "conv2d", bias_attr=bias_attr, act=act, name=name)
    shape = [num_filters, _per_group("conv2d", channels, "channels", attrs["groups"]), *size]
    initializer = Normal(0, math.sqrt(2 / (channels * math.prod(size))))
    filters = helper.create_parameter(param_attr, shape, input.dtype, default_initializer=initializer)
    return _convolve(helper, input, filters, attrs)


def _filter_size_for(output_size: list[int], x: Variable, attrs: dict[str, Any]) -> list[int]:
    """The largest filter with which a transposed convolution gives no more than `output_size`."""
    extents, paddings = x.shape[image_axes(attrs["data_format"])], attrs["paddings"]
    if not output_size or min(extents) < 0:
        raise user_line().error("conv2d_transpose needs filter_size, or output_size and an input of known size")
    if min(attrs["dilations"]) <= 0:
        raise user_line().error(f"conv2d_transpose: dilation must be positive, got {attrs['dilations']}")
    totals = [2 * each for each in paddings] if len(paddings) == 2 else [sum(paddings[:2]), sum(paddings[2:])]
    return [
        (wanted - (extent - 1) * stride + total - 1) // dilation + 1
        for wanted, extent, stride, total, dilation in zip(
            output_size, extents, attrs["strides"], totals, attrs["dilations"]
        )
    ]


def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Pair | None = None,
    filter_size: Pair | None = None,
    padding: PaddingSpec = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """The transpose of conv2d, which enlarges images. `output_size` and `filter_size` can each imply the other."""
    channels = _channels("conv2d_transpose", input, data_format)
    attrs = _attributes(stride, padding, dilation, groups, use_cudnn, data_format)
    attrs["output_size"] = wanted = [] if output_size is None else pair(output_size, "output_size")
    size = _filter_size_for(wanted, input, attrs) if filter_size is None else pair(filter_size, "filter_size")
    is_depthwise = groups == channels == num_filters and not use_cudnn
    op_type = "depthwise_conv2d_transpose" if is_depthwise else "conv2d_transpose"
    helper = LayerHelper(op_type, bias_attr=bias_attr, act=act, name=name)
    shape = [channels, _per_group("conv2d_transpose", num_filters, "filters", attrs["groups"]), *size]
    return _convolve(helper, input, helper.create_parameter(param_attr, shape, input.dtype), attrs)


def pad2d(
    input: Variable,
    paddings: Sequence[int] = [0, 0, 0, 0],
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Pad the top, bottom, left and right of images. `mode` is "constant", "reflect" or "edge"."""
    return LayerHelper("pad2d", name=name).emit(
        "pad2d", {"X": input}, paddings=paddings, mode=mode, pad_value=pad_value, data_format=data_format
    )
