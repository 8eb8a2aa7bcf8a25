"""cuDNN's operations, on the CPU. Options that choose an algorithm, a workspace or a precision have no effect."""

from typing import Any

from headrace.theano.lowering.sketches import get_vector_length
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.nnet.geometry import Geometry
from headrace.theano.tensor.signal.pool import Pool
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def dnn_available(context_name: Any = None) -> bool:
    return True


dnn_present = dnn_available


def _geometry(border_mode: Any, subsample: Any, dilation: Any, conv_mode: str, groups: int) -> Geometry:
    if conv_mode not in ("conv", "cross"):
        raise problem(ValueError, f"conv_mode must be 'conv' or 'cross', got {conv_mode!r}")
    return Geometry.of(len(subsample), border_mode, subsample, dilation, conv_mode == "conv", groups)


def dnn_conv(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    dilation: Any = None,
    conv_mode: str = "conv",
    direction_hint: Any = None,
    workmem: Any = None,
    algo: Any = None,
    precision: Any = None,
    num_groups: int = 1,
) -> TensorVariable:
    return _geometry(border_mode, subsample, dilation, conv_mode, num_groups).convolve(img, kerns)


def dnn_conv3d(
    img: Any, kerns: Any, border_mode: Any = "valid", subsample: Any = (1, 1, 1), *more: Any, **named: Any
) -> TensorVariable:
    return dnn_conv(img, kerns, border_mode, subsample, *more, **named)


def dnn_pool(img: Any, ws: Any, stride: Any = None, mode: str = "max", pad: Any = None) -> TensorVariable:
    """Unlike in `pool_2d`, the stride is 1 by default."""
    rank = get_vector_length(ws) if isinstance(ws, TensorVariable) else len(ws)
    pool = Pool(True, "average_inc_pad" if mode == "average" else mode, rank)
    return pool(img, ws, (1,) * rank if stride is None else stride, pad)


class GpuDnnConvDesc:
    def __init__(
        self,
        border_mode: Any,
        subsample: Any = (1, 1),
        dilation: Any = None,
        conv_mode: str = "conv",
        precision: Any = None,
        num_groups: int = 1,
    ) -> None:
        self._geometry = _geometry(border_mode, subsample, dilation, conv_mode, num_groups)

    def __call__(self, *shapes: Any) -> Geometry:
        """The shapes have no effect."""
        return self._geometry


class _Described:
    """It gives `alpha * result + beta * output`."""

    def __init__(self, algo: Any = None, inplace: bool = False, num_groups: int = 1, workmem: Any = None) -> None:
        """The descriptor has the number of groups too."""

    def __call__(self, a: Any, b: Any, output: Any, desc: Geometry, alpha: Any = None, beta: Any = None) -> Any:
        result = self._result(desc, a, b, as_tensor_variable(output).shape[2:])
        result = result if alpha is None else result * cast(alpha, result.dtype)
        return result if beta is None else result + output * cast(beta, result.dtype)

    def _result(self, desc: Geometry, a: Any, b: Any, extents: Any) -> TensorVariable:
        raise NotImplementedError


class GpuDnnConv(_Described):
    def _result(self, desc: Geometry, a: Any, b: Any, extents: Any) -> TensorVariable:
        return desc.convolve(a, b)


class GpuDnnConvGradI(_Described):
    def _result(self, desc: Geometry, a: Any, b: Any, extents: Any) -> TensorVariable:
        return desc.to_images(a, b, extents)


class GpuDnnConvGradW(_Described):
    def _result(self, desc: Geometry, a: Any, b: Any, extents: Any) -> TensorVariable:
        return desc.to_filters(a, b, extents)
