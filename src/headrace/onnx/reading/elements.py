"""ONNX's element types, as the dtypes that programs compute in."""

import numpy as np
from onnx import TensorProto

from headrace.graph import require
from headrace.graph.core import DType
from headrace.onnx.reading.building import builder

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)

_DTYPES: dict[int, str] = {
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "uint8",
    TensorProto.INT16: "int16",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    **dict.fromkeys(_HALVES, "float32"),
}


def dtype_of(element: int) -> DType:
    name = TensorProto.DataType.Name(element).lower() if element in TensorProto.DataType.values() else element
    require(element in _DTYPES, f"the element type {name} is not supported")
    if element in _HALVES:
        builder().notes["float16 and bfloat16 are widened to float32, in the inputs and outputs too"] = None
    return np.dtype(_DTYPES[element])
