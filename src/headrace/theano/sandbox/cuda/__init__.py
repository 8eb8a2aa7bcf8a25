"""The names of Theano's first GPU back end. They run wherever the rest of the graph does."""

from headrace.theano.sandbox.cuda import basic_ops, blas, dnn
from headrace.theano.sandbox.cuda.basic_ops import (
    GpuFromHost,
    HostFromGpu,
    as_cuda_ndarray_variable,
    gpu_from_host,
    host_from_gpu,
)
from headrace.theano.settings import config

cuda_available = True


def use(device: str, *options: object, **named: object) -> None:
    """As if THEANO_FLAGS had named the device. The options have no effect."""
    config.device = device


def __getattr__(name: str) -> bool:
    if name != "cuda_enabled":
        raise AttributeError(f"module 'theano.sandbox.cuda' has no attribute {name!r}")
    return bool(config.device.startswith("gpu"))
