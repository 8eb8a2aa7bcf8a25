"""Moves to and from a GPU, which change nothing."""

from headrace.theano.gpuarray.basic_ops import (
    GpuAllocEmpty,
    GpuContiguous,
    GpuFromHost,
    HostFromGpu,
    gpu_contiguous,
    host_from_gpu,
)

__all__ = [
    "GpuAllocEmpty",
    "GpuContiguous",
    "GpuFromHost",
    "HostFromGpu",
    "as_cuda_ndarray_variable",
    "gpu_alloc_empty",
    "gpu_contiguous",
    "gpu_from_host",
    "host_from_gpu",
]

gpu_from_host = as_cuda_ndarray_variable = GpuFromHost()
gpu_alloc_empty = GpuAllocEmpty()
