import struct
from io import BytesIO

import numpy as np
import pytest

from headrace.errors import ProgramError
from headrace.program.desc import NUMPY_TYPES, VarDesc
from headrace.program.schema import new_message
from headrace.program.tensors import TensorRecord, read_tensors, write_tensor


def written(*arrays, offsets=()):
    file = BytesIO()
    for array in arrays:
        write_tensor(file, TensorRecord(array, list(offsets)))
    return file.getvalue()


def read(data, *names):
    return read_tensors(BytesIO(data), "params", [VarDesc(name) for name in names])


def header(dims, data_type=5):
    description = new_message("Tensor", data_type=data_type, dims=dims).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description


@pytest.mark.parametrize("dtype", NUMPY_TYPES.values(), ids=str)
def test_round_trip(dtype):
    arrays = [np.arange(6).reshape(2, 3).T.astype(dtype), np.zeros((0, 2), dtype)]
    for record, array in zip(read(written(*arrays, offsets=[[0, 1, 3]]), "a", "b"), arrays, strict=True):
        np.testing.assert_array_equal(record.array, array, strict=True)
        assert record.offsets == [[0, 1, 3]]


def test_every_cut_names_the_variable():
    first = written(np.ones(2, "float32"), offsets=[[0, 2]])
    for length in range(2 * len(first)):
        with pytest.raises(ProgramError, match=f"^params: cannot load {'ab'[length // len(first)]}: .*cut off"):
            read((first * 2)[:length], "a", "b")


@pytest.mark.parametrize(
    "data",
    [
        header([2**40]),
        header([0, 2**62, 2**62]),
        header([-1]),
        header([1] * 80) + bytes(4),
        header([1], data_type=7) + bytes(4),
        struct.pack("<IQ", 0, 2**60) + bytes(64),
        struct.pack("<IQQ", 0, 1, 2**60),
        struct.pack("<IQIi", 0, 0, 0, -1),
        struct.pack("<IQ", 1, 0),
    ],
)
def test_impossible_headers_are_refused(data):
    with pytest.raises(ProgramError, match=r"^params: cannot load w: "):
        read(data, "w")
