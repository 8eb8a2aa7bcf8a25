"""What HTTP and gRPC have in common: element types, requests, and the reasons to refuse one."""

import math
import reprlib
from collections.abc import Container, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from headrace.graph.core import Array, DType

DTYPES: dict[str, DType] = {
    "BOOL": np.dtype(bool),
    **{f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits}") for kind in ("UINT", "INT") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}

MOST_AXES = 32
MOST_TENSORS = 4096
_LONGEST_AXIS = 2**31 - 1
_UNSUPPORTED = ("classification", "shared_memory_region", "sequence_id")

_short = reprlib.Repr()
_short.maxstring, _short.maxlevel, _short.maxlist = 120, 2, 8
quoted = _short.repr
"""For what a client has sent, which may be of any length."""


class Status(Enum):
    """With HTTP's number, and gRPC's name where it has one."""

    INVALID_ARGUMENT = 400
    UNAUTHENTICATED = 401
    NOT_FOUND = 404
    METHOD_NOT_ALLOWED = 405
    TOO_SLOW = 408
    TOO_LARGE = 413
    UNKNOWN_ENCODING = 415
    RESOURCE_EXHAUSTED = 429
    INTERNAL = 500
    UNIMPLEMENTED = 501
    UNAVAILABLE = 503
    DEADLINE_EXCEEDED = 504


class Refusal(Exception):
    """Its text is for the client."""

    def __init__(self, message: str, status: Status = Status.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class Request(NamedTuple):
    tensors: dict[str, Array]
    outputs: Sequence[str] = ()
    """With none named, it wants them all."""
    version: str = ""
    """Empty for whichever is being served."""
    patience: float | None = None
    """The seconds for which it may wait in the queue."""
    size: int = 0
    """In bytes."""


class Answer(NamedTuple):
    version: str
    tensors: dict[str, Array]


def checked_type(name: Any, datatype: Any, shape: Any, earlier: Container[str]) -> DType:
    """That of an input's elements."""
    if not isinstance(name, str):
        raise Refusal(f"each input needs a name, got {quoted(name)}")
    if name in earlier:
        raise Refusal(f"the input {quoted(name)} is given twice")
    if not isinstance(datatype, str) or datatype not in DTYPES:
        raise Refusal(f"the datatype of {quoted(name)} must be one of {', '.join(DTYPES)}, got {quoted(datatype)}")
    if type(shape) is not list or len(shape) > MOST_AXES or not all(type(n) is int and n >= 0 for n in shape):
        expected = f"a list of at most {MOST_AXES} whole numbers, none negative"
        raise Refusal(f"the shape of {quoted(name)} must be {expected}, got {quoted(shape)}")
    if 0 in shape and math.prod(filter(None, shape)) > _LONGEST_AXIS:  # which the size of no request limits
        raise Refusal(f"the shape {quoted(shape)} of {quoted(name)} is too large")
    return DTYPES[datatype]


def require_count(name: str, shape: list[int], found: int, needed: int, unit: str) -> None:
    if found != needed:
        raise Refusal(f"{quoted(name)} has {found} {unit}, but its shape {quoted(shape)} needs {quoted(needed)}")


def from_bytes(name: str, data: bytes | memoryview, dtype: DType, shape: list[int]) -> Array:
    require_count(name, shape, len(data), math.prod(shape) * dtype.itemsize, "bytes")
    if dtype.kind == "b":  # kernels take a boolean to be 0 or 1
        return np.frombuffer(data, np.uint8).astype(bool).reshape(shape)
    return np.ndarray(shape, dtype, data)


def narrowed(name: str, numbers: Array, dtype: DType) -> Array:
    """Floats are rounded, but no number is changed otherwise."""
    if numbers.dtype == dtype:
        return numbers
    with np.errstate(over="ignore"):
        narrow = numbers.astype(dtype)
    if not (np.isinf(narrow) == np.isinf(numbers) if dtype.kind == "f" else narrow == numbers).all():
        raise Refusal(f"{quoted(name)} has values that do not fit in {DATATYPES[dtype]}")
    return narrow


def refuse_unsupported(parameters: Container[str]) -> None:
    """Those of Triton's extensions that would change the answer."""
    for name in _UNSUPPORTED:
        if name in parameters:
            raise Refusal(f"the parameter {name} is unimplemented", Status.UNIMPLEMENTED)


def patience_of(microseconds: Any) -> float | None:
    if microseconds is not None and (type(microseconds) is not int or not 0 <= microseconds < 2**64):
        raise Refusal(f"the parameter timeout must be a whole number of microseconds, got {quoted(microseconds)}")
    return microseconds / 1e6 if microseconds else None
