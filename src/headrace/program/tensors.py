"""Fluid's record for one tensor. A parameter file holds one record, or several back to back with no names."""

import io
import math
import struct
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from headrace.errors import Origin, ProgramError
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, VarDesc, VarType
from headrace.program.schema import new_message
from headrace.program.wire import MAX_LOD_LEVELS, parse_message
from headrace.runtime.scope import Array

_VERSION = 0
_OFFSET = np.dtype("<u8")
_MAX_RANK = 9
_MAX_DESCRIPTION_BYTES = 1024


@dataclass(frozen=True)
class TensorRecord:
    array: Array
    offsets: list[list[int]] = field(default_factory=list)


def write_tensor(file: BinaryIO, record: TensorRecord) -> None:
    file.write(struct.pack("<IQ", _VERSION, len(record.offsets)))
    for level in record.offsets:
        file.write(struct.pack(f"<Q{len(level)}Q", len(level) * _OFFSET.itemsize, *level))
    array = record.array
    description = new_message("Tensor", data_type=ELEMENT_TYPES[array.dtype], dims=array.shape).SerializeToString()
    file.write(struct.pack("<Ii", _VERSION, len(description)) + description)
    file.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)


def read_tensors(file: BinaryIO, source: str, variables: list[VarDesc]) -> list[TensorRecord]:
    """The values of `variables`, which must be all that `file` holds. Errors name `source` and the variable."""
    reader = _Reader(file, Origin(source))
    records = [reader.record(var) for var in variables]
    if reader.remaining:
        last = variables[-1].name if variables else "the last variable"
        hint = "load a combined file with the very variables that it was saved with"
        raise Origin(source).error(f"{reader.remaining} bytes are left over after {last}", hint)
    return records


class _Reader:
    """Checks each size against what is left of the file before it allocates anything."""

    def __init__(self, file: BinaryIO, origin: Origin) -> None:
        self._file, self._origin, self._name = file, origin, ""
        self.remaining = file.seek(0, io.SEEK_END)
        file.seek(0)

    def record(self, var: VarDesc) -> TensorRecord:
        self._name = var.name
        version, levels = self._unpack("<IQ")
        self._require(version == _VERSION and levels <= MAX_LOD_LEVELS)
        offsets = [self._level() for _ in range(levels)]
        version, length = self._unpack("<Ii")
        self._require(version == _VERSION and 0 < length <= _MAX_DESCRIPTION_BYTES)
        description = parse_message("Tensor", self._bytes(length))
        self._require(description is not None and description.data_type in NUMPY_TYPES)
        dtype, shape = NUMPY_TYPES[VarType(description.data_type)], tuple(description.dims)
        self._require(len(shape) <= _MAX_RANK and all(size >= 0 for size in shape))
        self._require(math.prod(filter(None, shape)) * dtype.itemsize < 2**63)
        if problem := misfit(var, dtype, shape):
            raise self._error(problem)
        array = np.frombuffer(self._bytes(math.prod(shape) * dtype.itemsize), dtype.newbyteorder("<"))
        return TensorRecord(array.reshape(shape), offsets)

    def _level(self) -> list[int]:
        [length] = self._unpack("<Q")
        self._require(length % _OFFSET.itemsize == 0)
        level = np.frombuffer(self._bytes(length), _OFFSET).tolist()
        self._require(max(level, default=0) < 2**63)
        return list(level)

    def _unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))

    def _bytes(self, count: int) -> bytes:
        if count > self.remaining or len(data := self._file.read(count)) < count:
            raise self._error(f"the file is cut off: it needs {count} more bytes, and has {self.remaining}")
        self.remaining -= count
        return data

    def _require(self, condition: bool) -> None:
        if not condition:
            raise self._error("this is not a Fluid tensor, or it is damaged")

    def _error(self, problem: str) -> ProgramError:
        return self._origin.error(f"cannot load {self._name}: {problem}")


def misfit(var: VarDesc, dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    """Why `var` cannot take such a tensor, or nothing. One that has no shape takes any."""
    if not var.shape or (dtype == NUMPY_TYPES[var.dtype] and _fits(shape, var.shape)):
        return ""
    return f"it is saved as {dtype}{list(shape)}, but the program declares {NUMPY_TYPES[var.dtype]}{list(var.shape)}"


def _fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(shape) == len(declared) and all(wanted in (-1, size) for size, wanted in zip(shape, declared))
