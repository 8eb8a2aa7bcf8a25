"""Convolutions. Arguments that only repeat an operand's shape have no effect."""

from collections.abc import Sequence
from typing import Any, ClassVar

from headrace.theano.problems import problem
from headrace.theano.tensor.nnet.geometry import Geometry
from headrace.theano.tensor.nnet.upsampling import bilinear_kernel_1D as bilinear_kernel_1D
from headrace.theano.tensor.nnet.upsampling import bilinear_kernel_2D as bilinear_kernel_2D
from headrace.theano.tensor.nnet.upsampling import bilinear_upsampling as bilinear_upsampling
from headrace.theano.tensor.shapes import shape_padright
from headrace.theano.tensor.var import TensorVariable

_LOGICAL_SHAPES = ("imshp_logical", "kshp_logical", "kshp_logical_top_aligned")
_OLD_HINTS = ("unroll_batch", "unroll_kern", "unroll_patch", "verbose", "version", "direction_hint", "openmp")


def require_only_hints(options: dict[str, Any]) -> None:
    """Those that chose among the old C implementations."""
    for name, value in options.items():
        if name in _LOGICAL_SHAPES and value is not None:
            raise problem(
                NotImplementedError, f"conv2d does not support {name}", "use filter_dilation or conv2d_transpose"
            )
    for name in options:
        if name not in _OLD_HINTS + _LOGICAL_SHAPES:
            raise problem(TypeError, f"conv2d has no argument {name!r}")


def conv2d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Any = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
    **kwargs: Any,
) -> TensorVariable:
    require_only_hints(kwargs)
    geometry = Geometry.of(2, border_mode, subsample, filter_dilation, filter_flip, num_groups, unshared)
    return geometry.convolve(input, filters)


def conv3d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1, 1),
    num_groups: int = 1,
) -> TensorVariable:
    return Geometry.of(3, border_mode, subsample, filter_dilation, filter_flip, num_groups).convolve(input, filters)


def causal_conv1d(
    input: Any,
    filters: Any,
    filter_shape: Any,
    input_shape: Any = None,
    subsample: int = 1,
    filter_flip: bool = True,
    filter_dilation: int = 1,
    num_groups: int = 1,
    unshared: bool = False,
) -> Any:
    border = ((filter_dilation * (filter_shape[2] - 1), 0), 0)
    geometry = Geometry.of(2, border, (subsample, 1), (filter_dilation, 1), filter_flip, num_groups, unshared)
    return geometry.convolve(shape_padright(input), shape_padright(filters))[:, :, :, 0]


def separable_conv2d(
    input: Any,
    depthwise_filters: Any,
    pointwise_filters: Any,
    num_channels: int,
    input_shape: Any = None,
    depthwise_filter_shape: Any = None,
    pointwise_filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1),
) -> TensorVariable:
    depthwise = Geometry.of(2, border_mode, subsample, filter_dilation, filter_flip, num_channels)
    return conv2d(depthwise.convolve(input, depthwise_filters), pointwise_filters, filter_flip=filter_flip)


def conv2d_grad_wrt_inputs(
    output_grad: Any,
    filters: Any,
    input_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> TensorVariable:
    geometry = Geometry.of(2, border_mode, subsample, filter_dilation, filter_flip, num_groups, unshared)
    return geometry.to_images(filters, output_grad, input_shape[-2:])


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    input_dilation: Any = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> TensorVariable:
    options = border_mode, input_dilation, filter_flip, filter_dilation, num_groups, unshared
    return conv2d_grad_wrt_inputs(input, filters, output_shape, filter_shape, *options)


def conv2d_grad_wrt_weights(
    input: Any,
    output_grad: Any,
    filter_shape: Any,
    input_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Any = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> TensorVariable:
    geometry = Geometry.of(2, border_mode, subsample, filter_dilation, filter_flip, num_groups, unshared)
    return geometry.to_filters(input, output_grad, filter_shape[-2:])


def get_conv_output_shape(
    image_shape: Sequence[Any],
    kernel_shape: Sequence[Any],
    border_mode: Any,
    subsample: Any,
    filter_dilation: Any = None,
) -> tuple[Any, ...]:
    """Sizes are numbers, variables, or None if they are not known."""
    geometry = Geometry.of(len(subsample), border_mode, subsample, filter_dilation)
    sizes = [image_shape[0], kernel_shape[0]]
    for axis, stride in enumerate(geometry.strides):
        extent, taps = image_shape[axis + 2], kernel_shape[axis - geometry.rank]
        is_known = extent is not None and taps is not None
        sizes.append((extent + geometry.growth(axis, taps) - 1) // stride + 1 if is_known else None)
    return tuple(sizes)


class _Configured:
    """Scripts make one and call it."""

    convdim: ClassVar[int] = 2

    def __init__(
        self,
        imshp: Any = None,
        kshp: Any = None,
        border_mode: Any = "valid",
        subsample: Any = None,
        filter_flip: bool = True,
        filter_dilation: Any = None,
        num_groups: int = 1,
        unshared: bool = False,
    ) -> None:
        self._geometry = Geometry.of(
            self.convdim, border_mode, subsample, filter_dilation, filter_flip, num_groups, unshared
        )


class AbstractConv2d(_Configured):
    def __call__(self, img: Any, kern: Any) -> TensorVariable:
        return self._geometry.convolve(img, kern)


class AbstractConv2d_gradInputs(_Configured):
    def __call__(self, kern: Any, topgrad: Any, shape: Any) -> TensorVariable:
        return self._geometry.to_images(kern, topgrad, shape)


class AbstractConv2d_gradWeights(_Configured):
    def __call__(self, img: Any, topgrad: Any, shape: Any) -> TensorVariable:
        return self._geometry.to_filters(img, topgrad, shape)


class AbstractConv3d(AbstractConv2d):
    convdim = 3


class AbstractConv3d_gradInputs(AbstractConv2d_gradInputs):
    convdim = 3


class AbstractConv3d_gradWeights(AbstractConv2d_gradWeights):
    convdim = 3
