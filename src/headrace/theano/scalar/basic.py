"""Scalar types. A variable of one is a tensor with no axes."""

from numpy.typing import DTypeLike

from headrace.theano.tensor.type import TensorType, upcast
from headrace.theano.tensor.var import as_tensor_variable as as_scalar
from headrace.theano.tensor.var import constant

__all__ = [
    "Scalar", "as_scalar", "constant", "float32", "float64", "get_scalar_type", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "upcast",
]  # fmt: skip


def get_scalar_type(dtype: DTypeLike) -> TensorType:
    return TensorType(dtype, ())


Scalar = get_scalar_type
int8, int16, int32, int64 = map(Scalar, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(Scalar, ("uint8", "uint16", "uint32", "uint64"))
float32, float64 = map(Scalar, ("float32", "float64"))
