"""The model's file, and the tensors that are in it or beside it."""

import math
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, SparseTensorProto, TensorProto, numpy_helper

from headrace.errors import OperandError, Origin, blame
from headrace.graph import require
from headrace.graph.core import Array
from headrace.ops.diagnostics import MAX_RANK
from headrace.program.folders import MAX_PROGRAM_BYTES

_MOST_SPARSE_ELEMENTS = 2**28
"""A few bytes in the file may ask for this many."""


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The file and its size."""
    try:
        status = path.stat()
        require(stat.S_ISREG(status.st_mode), f"{path.name} is not a file")  # opening a pipe would wait for ever
        with path.open("rb") as file:
            yield file, status.st_size
    except OSError as error:
        raise OperandError(f"{path.name}: {error.strerror}") from None


def parse_model(path: Path) -> ModelProto:
    model = ModelProto()
    with blame(Origin(str(path)), "cannot read the model"), _opened(path) as (file, size):
        require(size <= MAX_PROGRAM_BYTES, f"at {size} bytes, it is too large to be ONNX")
        try:
            model.ParseFromString(file.read())
        except DecodeError:
            raise OperandError("the file is damaged or cut off, is nested too deeply, or is not ONNX") from None
        require(bool(model.graph.output and model.opset_import), "the file is cut off, or is not ONNX")
    return model


def read_array(tensor: TensorProto, model: Path) -> Array:
    """In the file's own element type."""
    require(len(tensor.dims) <= MAX_RANK and min(tensor.dims, default=0) >= 0, "its shape is damaged")
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=_external_bytes(tensor, model))
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise OperandError(f"its data does not match its type and the shape {list(tensor.dims)}") from None


def read_sparse_array(tensor: SparseTensorProto, model: Path) -> Array:
    values, indices = read_array(tensor.values, model), read_array(tensor.indices, model)
    require(math.prod(tensor.dims) <= _MOST_SPARSE_ELEMENTS, f"is sparse, with over {_MOST_SPARSE_ELEMENTS} elements")
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
    except (ValueError, TypeError, IndexError):
        raise OperandError(f"its indices and values do not fit the shape {list(tensor.dims)}") from None
    return dense


def _external_bytes(tensor: TensorProto, model: Path) -> bytes:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    with _opened(_beside(model, entries.get("location", ""))) as (file, size):
        try:
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", size - offset))
        except ValueError:
            raise OperandError("the offset or length of its data is not a number") from None
        inside = min(offset, length) >= 0 and offset + length <= size
        require(inside, f"needs {length} bytes from {offset} of {entries['location']}, which has {size}")
        file.seek(offset)
        return file.read(length)


def _beside(model: Path, location: str) -> Path:
    relative, outside = PurePosixPath(location), f"its data is in {location!r}, which is outside the model's folder"
    is_plain = bool(relative.parts) and not relative.is_absolute() and ".." not in relative.parts
    require(is_plain and not {"\\", "\0"}.intersection(location), outside)
    path = model.parent / str(relative)
    if isinstance(path, Path):
        # In a hub's cache the model is a link too, and both lead to one folder.
        homes = model.parent.resolve(), model.resolve().parent
        require(path.exists(), f"its data is in {location!r}, which is missing", "copy that file with the model")
        require(any(map(path.resolve().is_relative_to, homes)), outside)
    return path
