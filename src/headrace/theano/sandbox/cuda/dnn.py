"""cuDNN's operations as in `gpuarray.dnn`, but from before `dilation` came ahead of `conv_mode`."""

from typing import Any

from headrace.theano.gpuarray import dnn
from headrace.theano.gpuarray.dnn import GpuDnnConv, GpuDnnConvGradI, GpuDnnConvGradW, dnn_available, dnn_pool
from headrace.theano.tensor.var import TensorVariable

__all__ = [
    "GpuDnnConv",
    "GpuDnnConvDesc",
    "GpuDnnConvGradI",
    "GpuDnnConvGradW",
    "dnn_available",
    "dnn_conv",
    "dnn_conv3d",
    "dnn_pool",
]


def dnn_conv(
    img: Any, kerns: Any, border_mode: Any = "valid", subsample: Any = (1, 1), *more: Any, **named: Any
) -> TensorVariable:
    return dnn.dnn_conv(img, kerns, border_mode, subsample, None, *more, **named)


def dnn_conv3d(
    img: Any, kerns: Any, border_mode: Any = "valid", subsample: Any = (1, 1, 1), *more: Any, **named: Any
) -> TensorVariable:
    return dnn_conv(img, kerns, border_mode, subsample, *more, **named)


class GpuDnnConvDesc(dnn.GpuDnnConvDesc):
    def __init__(
        self, border_mode: Any, subsample: Any = (1, 1), conv_mode: str = "conv", precision: Any = None
    ) -> None:
        super().__init__(border_mode, subsample, conv_mode=conv_mode)
