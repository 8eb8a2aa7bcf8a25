"""Convolution of images and volumes, and padding."""

import math
from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Initializer, Normal
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.windows import (
    PaddingSpec,
    Sides,
    channel_axis,
    image_axes,
    padding_attributes,
    per_axis,
    planar_layout,
)
from headrace.fluid.param_attr import ParamSpec

__all__ = ["conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "deformable_conv", "pad2d"]


class _Convolution:
    """One call of `layer`, on images with `rank` axes."""

    def __init__(
        self,
        layer: str,
        rank: int,
        x: Variable,
        stride: Sides,
        padding: PaddingSpec,
        dilation: Sides,
        groups: int | None,
        use_cudnn: bool,
        data_format: str,
    ) -> None:
        if not isinstance(x, Variable):
            raise TypeError(f"{layer} takes a Variable as input, got {type(x).__name__}")
        self.layer, self.rank, self.x, self.channel_axis = layer, rank, x, channel_axis(data_format, rank)
        if len(x.shape) != rank + 2 or x.shape[self.channel_axis] <= 0:
            wanted = f"{data_format} images with a known number of channels"
            raise user_line().error(f"{layer} needs {wanted}, but {x.name} is declared {list(x.shape)}")
        self.channels, self.extents = x.shape[self.channel_axis], x.shape[image_axes(data_format, rank)]
        self.attrs: dict[str, Any] = {
            "strides": per_axis(stride, rank, "stride"),
            "dilations": per_axis(dilation, rank, "dilation"),
            "groups": 1 if groups is None else groups,
            "use_cudnn": use_cudnn,
            "data_format": data_format,
            **padding_attributes(padding, data_format, rank, "padding"),
        }

    def direct(self, helper: LayerHelper, num_filters: int, filter_size: Sides) -> Variable:
        return self._append(helper, *self.direct_filters(num_filters, filter_size), self.attrs)

    def direct_filters(self, num_filters: int, filter_size: Sides) -> tuple[list[int], Initializer]:
        """Their shape, and how they start by default."""
        size = per_axis(filter_size, self.rank, "filter_size")
        if min(num_filters, *size) <= 0:
            raise user_line().error(
                f"{self.layer}: num_filters and filter_size must be positive, got {num_filters} and {size}"
            )
        shape = [num_filters, self._per_group(self.channels, "channels"), *size]
        return shape, Normal(0, math.sqrt(2 / (self.channels * math.prod(size))))

    def transposed(
        self, helper: LayerHelper, num_filters: int, output_size: Sides | None, filter_size: Sides | None
    ) -> Variable:
        wanted = [] if output_size is None else per_axis(output_size, self.rank, "output_size")
        size = self._filter_size_for(wanted) if filter_size is None else per_axis(filter_size, self.rank, "filter_size")
        shape = [self.channels, self._per_group(num_filters, "filters"), *size]
        layout = planar_layout(self.attrs["data_format"], self.rank)
        return self._append(helper, shape, None, self.attrs | {"output_size": wanted, "data_format": layout})

    def _per_group(self, count: int, noun: str) -> int:
        groups: int = self.attrs["groups"]
        if groups <= 0 or count % groups:
            raise user_line().error(f"{self.layer}: {count} {noun} do not divide into {groups} groups")
        return count // groups

    def _filter_size_for(self, output_size: list[int]) -> list[int]:
        """The largest filter with which a transposed convolution gives no more than `output_size`."""
        strides, paddings, dilations = (self.attrs[name] for name in ("strides", "paddings", "dilations"))
        if not output_size or min(self.extents) < 0:
            raise user_line().error(f"{self.layer} needs filter_size, or output_size and an input of known size")
        if min(dilations) <= 0:
            raise user_line().error(f"{self.layer}: dilation must be positive, got {dilations}")
        totals = map(sum, zip(paddings, paddings) if len(paddings) == self.rank else zip(paddings[::2], paddings[1::2]))
        return [
            (wanted - (extent - 1) * stride + total - 1) // dilation + 1
            for wanted, extent, stride, total, dilation in zip(output_size, self.extents, strides, totals, dilations)
        ]

    def _append(
        self, helper: LayerHelper, shape: list[int], initializer: Initializer | None, attrs: dict[str, Any]
    ) -> Variable:
        filters = helper.create_parameter(helper.param_attr, shape, self.x.dtype, default_initializer=initializer)
        out = helper.emit(helper.layer_type, {"Input": self.x, "Filter": filters}, "Output", **attrs)
        return helper.append_activation(helper.append_bias_op(out, self.channel_axis, self.channel_axis + 1))


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: Sides,
    stride: Sides = 1,
    padding: PaddingSpec = 0,
    dilation: Sides = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Convolution, then a bias for each filter. `use_cudnn` affects only the names of the operator and variables."""
    call = _Convolution("conv2d", 2, input, stride, padding, dilation, groups, use_cudnn, data_format)
    is_depthwise = groups == call.channels and num_filters % call.channels == 0 and not use_cudnn
    op_type = "depthwise_conv2d" if is_depthwise else "conv2d"
    helper = LayerHelper(op_type, param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    return call.direct(helper, num_filters, filter_size)


def conv3d(
    input: Variable,
    num_filters: int,
    filter_size: Sides,
    stride: Sides = 1,
    padding: PaddingSpec = 0,
    dilation: Sides = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    """As conv2d, on volumes."""
    call = _Convolution("conv3d", 3, input, stride, padding, dilation, groups, use_cudnn, data_format)
    helper = LayerHelper("conv3d", param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    return call.direct(helper, num_filters, filter_size)


def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Sides | None = None,
    filter_size: Sides | None = None,
    padding: PaddingSpec = 0,
    stride: Sides = 1,
    dilation: Sides = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """The transpose of conv2d, which enlarges images. `output_size` and `filter_size` can each imply the other."""
    call = _Convolution("conv2d_transpose", 2, input, stride, padding, dilation, groups, use_cudnn, data_format)
    is_depthwise = groups == call.channels == num_filters and not use_cudnn
    op_type = "depthwise_conv2d_transpose" if is_depthwise else "conv2d_transpose"
    helper = LayerHelper(op_type, param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    return call.transposed(helper, num_filters, output_size, filter_size)


def conv3d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Sides | None = None,
    filter_size: Sides | None = None,
    padding: PaddingSpec = 0,
    stride: Sides = 1,
    dilation: Sides = 1,
    groups: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    """As conv2d_transpose, on volumes."""
    call = _Convolution("conv3d_transpose", 3, input, stride, padding, dilation, groups, use_cudnn, data_format)
    helper = LayerHelper("conv3d_transpose", param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    return call.transposed(helper, num_filters, output_size, filter_size)


def deformable_conv(
    input: Variable,
    offset: Variable,
    mask: Variable | None,
    num_filters: int,
    filter_size: Sides,
    stride: Sides = 1,
    padding: Sides = 0,
    dilation: Sides = 1,
    groups: int | None = None,
    deformable_groups: int | None = None,
    im2col_step: int | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    modulated: bool = True,
    name: str | None = None,
) -> Variable:
    """A convolution whose taps move by `offset`, down and across, and if `modulated` are weighted by `mask`.

    Each of `deformable_groups` runs of channels has its own.

    Unlike Fluid on a CPU, it gives the same results for any `im2col_step`, which is meant only to tune memory.
    """
    padding = per_axis(padding, 2, "padding")
    convolution = _Convolution("deformable_conv", 2, input, stride, padding, dilation, groups, False, "NCHW")
    helper = LayerHelper("deformable_conv", bias_attr=bias_attr, name=name)
    shape, initializer = convolution.direct_filters(num_filters, filter_size)
    filters = helper.create_parameter(param_attr, shape, input.dtype, default_initializer=initializer)
    out = helper.emit(
        "deformable_conv" if modulated else "deformable_conv_v1",
        {"Input": input, "Filter": filters, "Offset": offset} | ({"Mask": mask} if modulated else {}),
        "Output",
        deformable_groups=deformable_groups,
        im2col_step=im2col_step,
        **{each: convolution.attrs[each] for each in ("strides", "paddings", "dilations", "groups")},
    )
    return helper.append_bias_op(out, 1, 2)


def pad2d(
    input: Variable,
    paddings: Sequence[int] | Variable = [0, 0, 0, 0],  # noqa: B006
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Pad the top, bottom, left and right of images. `mode` is "constant", "reflect" or "edge"."""
    widths, variable = ([], paddings) if isinstance(paddings, Variable) else (paddings, None)
    return LayerHelper("pad2d", name=name).emit(
        "pad2d",
        {"X": input, "Paddings": variable},
        paddings=widths,
        mode=mode,
        pad_value=pad_value,
        data_format=data_format,
    )
