"""The protocol's gRPC messages. They have a pool of their own, so a client's may be imported beside them."""

import math
from typing import Any

import numpy as np

from headrace.graph.core import Array, DType
from headrace.program.messages import message_classes
from headrace.serving import protocol
from headrace.serving.protocol import DATATYPES, DTYPES, MOST_TENSORS, Answer, Refusal, Request, quoted

# On the wire, a map is a list of entries, and messages with the same fields are the same.
_MESSAGES = """
Nothing: 1 bool unused
Flag: 1 bool value
Model: 1 string name, 2 string version
ServerMetadata: 1 string name, 2 string version, 3 string[] extensions
ModelMetadata: 1 string name, 2 string[] versions, 3 string platform, 4 Tensor[] inputs, 5 Tensor[] outputs
Infer: 1 string model_name, 2 string model_version, 3 bytes id, 4 Entry[] parameters, 5 Tensor[] inputs,
    6 Wanted[] outputs, 7 bytes[] raw_input_contents
Inferred: 1 string model_name, 2 string model_version, 3 bytes id, 5 Tensor[] outputs, 6 bytes[] raw_output_contents
Streamed: 1 string error_message, 2 Inferred infer_response
Tensor: 1 string name, 2 string datatype, 3 int64* shape, 4 Entry[] parameters, 5 Contents contents
Wanted: 1 string name, 2 Entry[] parameters
Contents: 1 bool* bool_contents, 2 int32* int_contents, 3 int64* int64_contents, 4 uint32* uint_contents,
    5 uint64* uint64_contents, 6 float* fp32_contents, 7 double* fp64_contents, 8 bytes[] bytes_contents
Entry: 1 string key, 2 Parameter value
Parameter: 1 bool bool_param, 2 int64 int64_param, 3 string string_param, 4 double double_param, 5 uint64 uint64_param
Configured: 1 Config config
Config: 1 string name, 2 string platform, 4 int32 max_batch_size, 5 Input[] input, 6 Output[] output,
    11 Batching dynamic_batching, 17 string backend
Input: 1 string name, 2 DataType data_type, 4 int64* dims, 8 bool optional
Output: 1 string name, 2 DataType data_type, 3 int64* dims
Batching: 2 uint64 max_queue_delay_microseconds
IndexWanted: 1 string repository_name, 2 bool ready
Index: 1 Listed[] models
Listed: 1 string name, 2 string version, 3 string state, 4 string reason
Health: 1 int32 status
enum DataType: TYPE_INVALID=0 TYPE_BOOL=1 TYPE_UINT8=2 TYPE_UINT16=3 TYPE_UINT32=4 TYPE_UINT64=5 TYPE_INT8=6
    TYPE_INT16=7 TYPE_INT32=8 TYPE_INT64=9 TYPE_FP16=10 TYPE_FP32=11 TYPE_FP64=12
"""
MESSAGES = message_classes("inference", _MESSAGES)

_CONTENTS = {
    "BOOL": ("bool_contents", "BOOL"),
    **dict.fromkeys(("INT8", "INT16", "INT32"), ("int_contents", "INT32")),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), ("uint_contents", "UINT32")),
    **{name: (f"{name.lower()}_contents", name) for name in ("INT64", "UINT64", "FP32", "FP64")},
}
"""The field for each datatype, and that field's own."""


def read_request(message: Any, size: int) -> Request:
    inputs, raw = message.inputs, message.raw_input_contents
    if max(len(inputs), len(message.outputs)) > MOST_TENSORS:
        raise Refusal(f"a request may name at most {MOST_TENSORS} inputs, and as many outputs")
    if raw and len(raw) != len(inputs):
        raise Refusal(f"there are {len(inputs)} inputs, but {len(raw)} raw_input_contents")
    tensors: dict[str, Array] = {}
    for number, each in enumerate(inputs):
        name, shape = each.name, each.shape[: protocol.MOST_AXES + 1]
        dtype = protocol.checked_type(name, each.datatype, shape, tensors)
        _parameters(each)
        if raw and each.HasField("contents") and each.contents.ListFields():
            raise Refusal(f"{quoted(name)} has both contents and raw_input_contents")
        tensors[name] = protocol.from_bytes(name, raw[number], dtype, shape) if raw else _typed(each, dtype, shape)
    for each in message.outputs:
        _parameters(each)
    patience = protocol.patience_of(_parameters(message).get("timeout"))
    return Request(tensors, [each.name for each in message.outputs], message.model_version, patience, size)


def write_answer(request: Any, answer: Answer) -> Any:
    """Always as raw contents, the only kind that tritonclient reads."""
    message = MESSAGES["Inferred"](model_name=request.model_name, model_version=answer.version, id=request.id)
    for name, tensor in answer.tensors.items():
        message.outputs.add(name=name, datatype=DATATYPES[tensor.dtype], shape=tensor.shape)
        message.raw_output_contents.append(tensor.tobytes())
    return message


def _parameters(message: Any) -> dict[str, Any]:
    if not message.parameters:
        return {}
    parameters = {entry.key: value for entry in message.parameters for _, value in entry.value.ListFields()}
    protocol.refuse_unsupported(parameters)
    return parameters


def _typed(tensor: Any, dtype: DType, shape: list[int]) -> Array:
    if tensor.datatype not in _CONTENTS:
        raise Refusal(f"{quoted(tensor.name)} is {tensor.datatype}, which travels only as raw_input_contents")
    field, datatype = _CONTENTS[tensor.datatype]
    values = getattr(tensor.contents, field)
    protocol.require_count(tensor.name, shape, len(values), math.prod(shape), f"elements in {field}")
    return protocol.narrowed(tensor.name, np.fromiter(values, DTYPES[datatype], len(values)), dtype).reshape(shape)
