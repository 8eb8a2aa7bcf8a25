"""A message: the length of a JSON header, the header, and then the bytes of each array that it lists.

Protobuf would copy every array twice more. Only numbers, strings and lists travel, so nothing that arrives is code.
"""

import json
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from headrace.distributed.values import Rows, Value, Values
from headrace.errors import ProgramError
from headrace.runtime.scope import Array

_Field = TypeVar("_Field")

_LENGTH = struct.Struct("<I")
_ALIGNMENT = 16
_LONGEST_HEADER = 16 << 20
MOST_AXES = 16
_ID = np.dtype("<i8")
_DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64")
}
_NAMES = {np.dtype(name): name for name in _DTYPES}


class Refusal(ProgramError):
    """A request is wrong. That is its sender's trouble alone: the server goes on."""


@dataclass(frozen=True)
class Message:
    fields: Mapping[str, Any] = field(default_factory=dict)
    values: Values = field(default_factory=dict)

    def get(self, name: str, kind: type[_Field]) -> _Field:
        if type(found := self.fields.get(name)) is not kind:
            raise Refusal(f"the message needs a field {name!r} that is a {kind.__name__}")
        return found

    def get_list(self, name: str, kind: type[_Field]) -> list[_Field]:
        if any(type(item) is not kind for item in self.get(name, list)):
            raise Refusal(f"the message's field {name!r} must list only {kind.__name__}s")
        return self.get(name, list)


def encode(message: Message) -> bytes:
    listed, arrays = [], []
    for name, value in message.values.items():
        array = value.values if isinstance(value, Rows) else value
        if array.dtype not in _NAMES:
            raise ProgramError(f"{name} is {array.dtype}, which cannot be sent")
        listed.append([name, _NAMES[array.dtype], array.shape, isinstance(value, Rows)])
        arrays += [value.ids.astype(_ID, copy=False)] if isinstance(value, Rows) else []
        arrays.append(array.astype(_DTYPES[_NAMES[array.dtype]], copy=False))
    header = json.dumps([message.fields, listed]).encode()
    parts: list[bytes | memoryview] = [_LENGTH.pack(len(header)) + header]
    parts += [np.ravel(array).view(np.uint8).data for array in arrays]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % _ALIGNMENT)))


def decode(data: bytes) -> Message:
    """The arrays are read-only views of `data`."""
    try:
        [length] = _LENGTH.unpack_from(data)
        if length > _LONGEST_HEADER:
            raise ValueError(f"its header has {length} bytes")
        fields, listed = json.loads(data[_LENGTH.size : _LENGTH.size + length])
        return Message({**fields}, dict(_values(data, _LENGTH.size + length, listed)))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, struct.error) as error:
        raise Refusal(f"the message is malformed: {str(error)[:200]}") from None


def _values(data: bytes, position: int, listed: Any) -> Iterator[tuple[str, Value]]:
    def take(dtype: np.dtype[Any], shape: list[int]) -> Array:
        nonlocal position
        if len(shape) > MOST_AXES or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("an array has an impossible shape")
        start = position + -position % _ALIGNMENT
        position = start + math.prod(shape) * dtype.itemsize
        if position > len(data):
            raise ValueError("it is cut short")
        return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)

    for name, dtype, shape, is_rows in listed:
        if not isinstance(name, str) or (is_rows and not shape):
            raise ValueError("an array has no name, or no rows")
        ids = take(_ID, shape[:1]) if is_rows else None
        values = take(_DTYPES[dtype], shape)
        yield name, values if ids is None else Rows(ids, values)
    if position + -position % _ALIGNMENT != len(data):
        raise ValueError("its length is not what its header says")
