"""Correlation, which is convolution with filters that are not flipped, and its adjoints."""

from typing import Any

from headrace.theano.problems import problem
from headrace.theano.tensor.nnet.geometry import Geometry
from headrace.theano.tensor.var import TensorVariable


class _Correlation:
    def __init__(
        self, border_mode: Any = "valid", subsample: Any = (1, 1), filter_dilation: Any = (1, 1), pad: Any = (0, 0)
    ) -> None:
        """`pad` is the earlier way to give widths."""
        if pad != (0, 0) and border_mode != "valid":
            raise problem(ValueError, f"pad needs border_mode='valid', got {border_mode!r}")
        self._geometry = Geometry.of(2, border_mode if pad == (0, 0) else pad, subsample, filter_dilation, flips=False)


class GpuCorrMM(_Correlation):
    def __call__(self, img: Any, kern: Any) -> TensorVariable:
        return self._geometry.convolve(img, kern)


class GpuCorrMM_gradInputs(_Correlation):
    def __call__(self, kern: Any, topgrad: Any, shape: Any = None) -> TensorVariable:
        if shape is None:
            if self._geometry.strides != (1, 1):
                raise problem(ValueError, "with a subsample, the shape of the images must be given")
            shape = [topgrad.shape[2 + axis] - self._geometry.growth(axis, kern.shape[2 + axis]) for axis in (0, 1)]
        return self._geometry.to_images(kern, topgrad, shape)


class GpuCorrMM_gradWeights(_Correlation):
    def __call__(self, img: Any, topgrad: Any, shape: Any) -> TensorVariable:
        return self._geometry.to_filters(img, topgrad, shape)
