"""Arrays as BlobProto messages. Their numbers are moved as bytes, and never one by one."""

import math
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from headrace.errors import OperandError, Origin, abridged
from headrace.files import path_text
from headrace.program.caffe.prototxt import FilePath, looks_like_text, read_bytes, require_allowed
from headrace.program.caffe.schema import Message, enum_name, pb
from headrace.program.messages import message_classes

Array = NDArray[Any]

MOST_BINARY_BYTES = 2 << 30
"""Protobuf's own limit."""

_MOST_AXES = 32
_RAW_TYPES = {"DOUBLE": "<f8", "FLOAT": "<f4", "FLOAT16": "<f2", "INT": "<i4", "UINT": "<u4"}

# A packed field lies in a file just as bytes do.
_Blob = message_classes(
    "packed",
    """
Blob: 1 int32 num, 2 int32 channels, 3 int32 height, 4 int32 width, 5 bytes[] data, 6 bytes[] diff, 7 Shape shape,
    8 bytes[] double_data, 9 bytes[] double_diff, 10 Type raw_data_type, 11 Type raw_diff_type, 12 bytes raw_data,
    13 bytes raw_diff
Shape: 1 int64* dim
enum Type: DOUBLE=0 FLOAT=1 FLOAT16=2 INT=3 UINT=4
""",
)["Blob"]


def decode_blob(encoded: bytes, of_diff: bool = False) -> Array:
    """The data, or the diff, as float32, perhaps read-only. Raises OperandError or DecodeError."""
    blob = _Blob.FromString(encoded)
    is_legacy = any(map(blob.HasField, ("num", "channels", "height", "width")))
    shape = [blob.num, blob.channels, blob.height, blob.width] if is_legacy else list(blob.shape.dim)
    part = "diff" if of_diff else "data"
    raw, doubles, floats = (getattr(blob, form + part) for form in ("raw_", "double_", ""))
    if raw:
        data, dtype = raw, _RAW_TYPES[enum_name(blob, f"raw_{part}_type")]
    elif floats or doubles:
        data, dtype = b"".join(doubles or floats), "<f8" if doubles else "<f4"
    else:  # a writer that did not pack its numbers
        data, dtype = np.array(getattr(pb.BlobProto.FromString(encoded), part), "<f4").tobytes(), "<f4"
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MOST_BINARY_BYTES:
        raise OperandError(f"a blob cannot have the shape {abridged(str(shape))}")
    if len(data) != math.prod(shape) * np.dtype(dtype).itemsize:
        raise OperandError(f"a blob of the shape {shape} holds {len(data) // np.dtype(dtype).itemsize} numbers")
    return np.frombuffer(data, dtype).astype(np.float32, copy=False).reshape(shape)


def encode_blob(data: Array, diff: Array | None = None) -> bytes:
    blob = _Blob(shape={"dim": data.shape}, data=[np.asarray(data, "<f4").tobytes()])
    if diff is not None:
        blob.diff.append(np.asarray(diff, "<f4").tobytes())
    return bytes(blob.SerializeToString())


def parse_binary(data: bytes, message: Message, file: str, kind: str) -> Message:
    try:
        message.ParseFromString(data)
    except DecodeError:
        if looks_like_text(data):
            hint = "if it is a prototxt, the arguments may be swapped: the weights come second"
            raise Origin(file).error(f"is text, and not a {kind}", hint) from None
        raise Origin(file).error(f"is cut off, damaged, or not a {kind}") from None
    return message


def read_blob(path: FilePath) -> Array:
    """A .binaryproto file, such as a mean image."""
    require_allowed(path_text(path), "the net")
    file, data = path_text(path), read_bytes(path, "binaryproto file", MOST_BINARY_BYTES)
    parse_binary(data, _Blob(), file, "binaryproto file")
    try:
        return decode_blob(data)
    except (OperandError, DecodeError) as error:
        raise Origin(file).error(f"is not a binaryproto file: {error}") from None
