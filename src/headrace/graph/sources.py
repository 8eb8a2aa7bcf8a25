"""Values that have no inputs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from headrace.errors import OperandError
from headrace.graph.core import INT64, Array, DType, Primitive, Value
from headrace.sizes import Shape, Size


@dataclass(frozen=True)
class Input(Primitive):
    """An array that the caller supplies."""

    name: str
    shape: Shape
    dtype: DType

    def infer(self) -> tuple[Shape, DType]:
        return self.shape, self.dtype


@dataclass(frozen=True, repr=False)
class Constant(Primitive):
    """Kept as bytes, so that equality tells 0.0 from -0.0 and finds one NaN like another."""

    data: bytes
    shape: tuple[int, ...]
    dtype: DType

    def infer(self) -> tuple[Shape, DType]:
        return self.shape, self.dtype

    def evaluate(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"Constant({np.array2string(self.evaluate().ravel(), threshold=6)})"


@dataclass(frozen=True)
class Extent(Primitive):
    """A size, as a number to compute with."""

    size: Size

    def infer(self) -> tuple[Shape, DType]:
        return (), INT64

    def evaluate(self) -> Array:
        return np.array(self.size, INT64)


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, ..., size - 1."""

    size: Size

    def infer(self) -> tuple[Shape, DType]:
        return (self.size,), INT64

    def evaluate(self) -> Array:
        assert isinstance(self.size, int)
        return np.arange(self.size, dtype=INT64)


def constant(values: ArrayLike, dtype: DTypeLike) -> Value:
    # The commonest are remembered. Floats are not, since 0.0 and -0.0 are equal.
    return (_whole_constant if type(values) is int else _constant)(values, dtype)()


def _constant(values: Any, dtype: Any) -> Constant:
    given = np.asarray(values)
    try:
        with np.errstate(all="ignore"):
            array = given.astype(dtype)
    except OverflowError:  # a Python integer beyond 64 bits
        raise OperandError(f"{given} does not fit in {np.dtype(dtype)}") from None
    if array.dtype.kind in "iu" and not (abs(array - given) < 1).all():
        raise OperandError(f"{given} does not fit in {array.dtype}")
    return Constant(array.tobytes(), array.shape, array.dtype)


_whole_constant = lru_cache(1024)(_constant)
