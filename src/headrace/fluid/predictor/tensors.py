"""What goes into a predictor, and comes out."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from headrace.errors import user_line
from headrace.execution import Sequences
from headrace.fluid.lod_tensor import Levels, native_array
from headrace.runtime.scope import Array


class PaddleDType(Enum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2

    def __int__(self) -> int:
        return self.value


_NUMPY_TYPES = {each: np.dtype(each.name.lower()) for each in PaddleDType}
_PADDLE_TYPES = {dtype: each for each, dtype in _NUMPY_TYPES.items()}


def paddle_dtype_size(dtype: PaddleDType, /) -> int:
    return int(_NUMPY_TYPES[dtype].itemsize)


def _in_paddle_type(values: ArrayLike) -> Array:
    """A row-major copy. Other floats become float32, and narrower integers int32."""
    if type(values) is np.ndarray and values.dtype in _PADDLE_TYPES:
        return values.copy()
    array = native_array(values, "the data of a tensor")
    return array.astype(np.float32 if array.dtype.kind == "f" else np.promote_types(array.dtype, np.int32))


class PaddleBuf:
    """Bytes: so many zeros, an array's, or those of a list of numbers as float32."""

    __slots__ = ("_array",)

    def __init__(self, data: int | ArrayLike = 0, /) -> None:
        if isinstance(data, int):
            self._array: Array = np.zeros(data, np.uint8)
        else:
            self.reset(data)

    @classmethod
    def _holding(cls, array: Array) -> PaddleBuf:
        buffer = object.__new__(cls)
        buffer._array = array
        return buffer

    def _read_as(self, dtype: DTypeLike) -> Array:
        flat = self._array.ravel()
        if flat.dtype == dtype:
            return flat
        if flat.nbytes % np.dtype(dtype).itemsize:
            raise user_line().error(f"cannot read {flat.nbytes} bytes as {np.dtype(dtype)}")
        return flat.view(dtype)

    def reset(self, data: ArrayLike, /) -> None:
        self._array = _in_paddle_type(data if isinstance(data, np.ndarray) else np.array(data, np.float32))

    def resize(self, length: int, /) -> None:
        """Make room for at least `length` bytes. If the buffer must grow, its contents are lost."""
        if length > self.length():
            self._array = np.zeros(length, np.uint8)

    def length(self) -> int:
        return self._array.nbytes

    def empty(self) -> bool:
        return not self._array.size

    def tolist(self, dtype: str, /) -> Any:
        return self._read_as(dtype).tolist()

    def float_data(self) -> Any:
        return self.tolist("float32")

    def int32_data(self) -> Any:
        return self.tolist("int32")

    def int64_data(self) -> Any:
        return self.tolist("int64")


class PaddleTensor:
    """`shape`, `dtype` and `lod` say how to read `data`, and may be set in any order. An array is always copied.

    Unlike Fluid, one that is made from float64 holds float32, and not int32, which would lose the fractions.
    """

    __slots__ = ("data", "dtype", "lod", "name", "shape")

    def __init__(self, data: ArrayLike | None = None, name: str = "", lod: Levels = (), copy: bool = True) -> None:
        self._hold(name, np.zeros(0, np.float32) if data is None else _in_paddle_type(data), list(map(list, lod)))
        if data is None:
            self.shape: list[int] = []

    def _hold(self, name: str, array: Array, lod: list[list[int]]) -> None:
        self.name, self.lod, self.shape = name, lod, list(array.shape)
        self.data, self.dtype = PaddleBuf._holding(array), _PADDLE_TYPES[array.dtype]

    @classmethod
    def _from_result(cls, name: str, result: Array | Sequences) -> PaddleTensor:
        rows, levels = result if isinstance(result, Sequences) else (result, ())
        if rows.dtype not in _PADDLE_TYPES:
            hint = "run this model with an Executor"
            raise user_line().error(f"the output {name} is {rows.dtype}, which a PaddleTensor cannot hold", hint)
        tensor = object.__new__(cls)
        tensor._hold(name, rows, [np.asarray(level).tolist() for level in levels])
        return tensor

    def _values(self, name: str) -> Array:
        flat = self.data._read_as(_NUMPY_TYPES[self.dtype])
        try:
            return flat.reshape(self.shape)
        except ValueError:
            found = f"{flat.size} elements of {flat.dtype}"
            raise user_line().error(f"{name} has the shape {self.shape}, but its data are {found}") from None

    def _as_feed(self, name: str) -> Array | Sequences:
        return Sequences(self._values(name), self.lod) if self.lod else self._values(name)

    def as_ndarray(self) -> Array:
        """A copy of the data, in the tensor's shape."""
        return self._values(self.name or "the tensor").copy()


class ZeroCopyTensor:
    """An input or output of a predictor's `zero_copy_run`. It stays valid from one run to the next."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tensor = PaddleTensor(name=name)

    def _filled(self) -> PaddleTensor:
        if not self._tensor.shape:
            raise user_line().error(f"{self._name} has no value", "set the inputs, then call zero_copy_run")
        return self._tensor

    def copy_from_cpu(self, data: ArrayLike, /) -> None:
        self._tensor._hold(self._name, _in_paddle_type(data), self._tensor.lod)

    def copy_to_cpu(self) -> Array:
        return self._filled().as_ndarray()

    def reshape(self, shape: Sequence[int], /) -> None:
        self._tensor.shape = list(shape)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def set_lod(self, lod: Levels, /) -> None:
        self._tensor.lod = list(map(list, lod))

    def lod(self) -> list[list[int]]:
        return list(map(list, self._tensor.lod))

    def type(self) -> PaddleDType:
        return self._tensor.dtype
