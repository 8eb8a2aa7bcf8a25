"""Convolution, its transpose, and the windows that it multiplies."""

import math
from dataclasses import dataclass

import numpy as np

from headrace.caffe.definitions import MANY, LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.requirements import require_alike
from headrace.graph import require
from headrace.program.caffe.schema import Message


@dataclass(frozen=True)
class _Geometry:
    axis: int
    kernel: list[int]
    strides: list[int]
    paddings: list[int]
    dilations: list[int]

    @classmethod
    def of(cls, given: Message, x: Tensor) -> "_Geometry":
        axis = x.axis(given.axis)
        rank = x.rank - axis - 1
        require(rank <= 3, f"convolves at most 3 axes, and {list(x.shape)} has {rank} after its channels")

        def per_axis(name: str, prefix: str, default: int) -> list[int]:
            values, sides = list(getattr(given, name)), [f"{prefix}_h", f"{prefix}_w"] if prefix else []
            if any(map(given.HasField, sides)):
                require(rank == 2 and not values, f"{' and '.join(sides)} are for images, and instead of {name}")
                return [getattr(given, side) for side in sides]
            require(len(values) in (0, 1, rank), f"needs one {name}, or one for each of {rank} axes")
            return values if len(values) == rank else (values or [default]) * rank

        kernel, strides = per_axis("kernel_size", "kernel", 0), per_axis("stride", "stride", 1)
        require(0 not in kernel + strides, "needs a kernel_size, and strides that are not 0")
        return cls(axis, kernel, strides, per_axis("pad", "pad", 0), per_axis("dilation", "", 1))

    def apply(self, suffix: str, x: Tensor, filters: Tensor, groups: int, bias: Tensor | None = None) -> Tensor:
        """The operators take one batch axis, and two or three after the channels."""
        missing = max(2 - len(self.kernel), 0)
        images = x if self.axis == 1 else x.reshape_to(-1, *x.sizes(self.axis))
        if missing:
            images, filters = (each.reshape(*[0] * each.rank, *[1] * missing) for each in (images, filters))
        out = images.then(
            f"conv{images.rank - 2}d{suffix}",
            filters,
            strides=self.strides + [1] * missing,
            paddings=self.paddings + [0] * missing,
            dilations=self.dilations + [1] * missing,
            groups=groups,
        )
        out = out if bias is None else out.then("elementwise_add", bias, axis=1)
        out = out.reshape(*[0] * (out.rank - missing)) if missing else out
        return out if self.axis == 1 else out.reshape_to(*x.sizes(0, self.axis), *out.sizes(1))


@layer_type("Convolution Deconvolution DepthwiseConvolution ConvolutionDepthwise", bottoms=(1, MANY), tops=(1, MANY))
def convolution(layer: LayerEmitter, *bottoms: Tensor) -> list[Tensor]:
    given, is_transposed = layer.spec.convolution_param, layer.spec.type == "Deconvolution"
    require_alike(bottoms)
    require(len(bottoms) == len(layer.spec.top), "needs a top for each bottom")
    geometry = _Geometry.of(given, bottoms[0])
    channels, count = bottoms[0].shape[geometry.axis], given.num_output
    groups = channels if layer.spec.type == "ConvolutionDepthwise" else given.group
    require(count > 0, "needs a num_output")
    is_even = groups > 0 and channels % groups == count % groups == 0
    require(is_even, f"group {groups} must divide both its {channels} channels and num_output {count}")
    outer, inner = (channels, count) if is_transposed else (count, channels)
    filters = layer.weight((outer, inner // groups, *geometry.kernel), given.weight_filler)
    bias = layer.weight((count,), given.bias_filler) if given.bias_term else None
    return [geometry.apply("_transpose" * is_transposed, x, filters, groups, bias) for x in bottoms]


@layer_type("Im2col")
def im2col(layer: LayerEmitter, x: Tensor) -> Tensor:
    """A convolution in which each filter picks one element of one channel's window."""
    geometry = _Geometry.of(layer.spec.convolution_param, x)
    channels, taps = layer.fixed(x)[geometry.axis], math.prod(geometry.kernel)
    pickers = layer.constant(np.eye(taps).reshape(taps, 1, *geometry.kernel))
    return geometry.apply("", x, pickers.then("expand", expand_times=[channels] + [1] * (pickers.rank - 1)), channels)
