"""Reading the keys and values of a call, and what a store knows of each key."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from headrace.errors import user_line
from headrace.kvstore.arrays import NDArray
from headrace.runtime.scope import Array

Key: TypeAlias = int | str
Tensor: TypeAlias = NDArray | Array

DTYPES = ("float16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64")


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_sparse: bool

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tensor.shape, np.dtype(tensor.dtype), is_sparse(tensor))

    def __str__(self) -> str:
        return f"{'row-sparse ' * self.is_sparse}{self.dtype}{list(self.shape)}"


def is_sparse(tensor: Tensor) -> bool:
    return isinstance(tensor, NDArray) and tensor.stype == "row_sparse"


def by_key(key: Any, given: Any) -> dict[Key, list[Tensor]]:
    """A key and a list of keys each take an array or a list of arrays for every key."""
    if not isinstance(key, list | tuple):
        key, given = [key], [given]
    if not isinstance(given, list | tuple) or len(given) != len(key):
        raise user_line().error(f"{len(key)} keys need a list of as many arrays, or lists of arrays")
    grouped: dict[Key, list[Tensor]] = {}
    for each, tensors in zip(key, given):
        if not isinstance(each, int | np.integer | str):
            raise user_line().error(f"a key must be an int or a string, not {each!r}")
        listed = list(tensors) if isinstance(tensors, list | tuple) else [tensors]
        if strays := [type(x).__name__ for x in listed or [listed] if not isinstance(x, NDArray | np.ndarray)]:
            raise user_line().error(f"the key {each!r} needs NDArrays or NumPy arrays, but got a {strays[0]}")
        grouped.setdefault(str(each) if isinstance(each, str) else int(each), []).extend(listed)
    return grouped


def row_numbers(given: Any) -> Array:
    """A new vector of int64. MXNet's scripts usually give floats."""
    numbers = np.asarray(given).reshape(-1)
    if numbers.dtype.kind not in "iuf" or not (np.isfinite(numbers) & (numbers == np.trunc(numbers))).all():
        raise user_line().error(f"the ids of rows must be whole numbers, not {numbers}")
    return numbers.astype(np.int64)
