"""Moves to and from a GPU, which change nothing."""

from typing import Any

from headrace.theano.tensor.creation import zeros
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


class _Transfer:
    def __init__(self, context_name: Any = None) -> None:
        """There is one context."""

    def __call__(self, x: Any) -> TensorVariable:
        return as_tensor_variable(x)


class HostFromGpu(_Transfer):
    pass


class GpuFromHost(_Transfer):
    pass


class GpuContiguous(_Transfer):
    pass


class GpuAllocEmpty:
    def __init__(self, dtype: str = "float32", context_name: Any = None) -> None:
        self.dtype = dtype

    def __call__(self, *shape: Any) -> TensorVariable:
        return zeros(shape, self.dtype)


host_from_gpu, gpu_contiguous = HostFromGpu(), GpuContiguous()


def as_gpuarray_variable(x: Any, context_name: Any = None) -> TensorVariable:
    return as_tensor_variable(x)
