"""A tensor's type: its dtype, and which of its axes always have size 1."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace.graph.core import Array, DType
from headrace.theano.gof.graph import Type
from headrace.theano.problems import problem
from headrace.theano.settings import config

int_dtypes = ["int8", "int16", "int32", "int64"]
uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
integer_dtypes = int_dtypes + uint_dtypes
discrete_dtypes = ["bool", *integer_dtypes]
float_dtypes = continuous_dtypes = ["float32", "float64"]
all_dtypes = discrete_dtypes + float_dtypes

_USUAL_NAMES = {(): "scalar", (False,): "vector", (False, False): "matrix", (True, False): "row", (False, True): "col"}


def dtype_name(dtype: DTypeLike | None) -> str:
    """None and "floatX" are `config.floatX`."""
    if dtype is None or (isinstance(dtype, str) and dtype == "floatX"):
        return config.floatX
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in all_dtypes:
        raise problem(TypeError, f"the dtype {name} is not supported", f"use one of {', '.join(all_dtypes)}")
    return name


def upcast(dtype: DTypeLike, *dtypes: DTypeLike) -> str:
    return np.result_type(*(np.dtype(each) for each in (dtype, *dtypes))).name


def inner_dtype(dtype: DTypeLike) -> DType:
    """In the graph below, uint64 means a list. So we compute in int64, which differs only from 2**63 on."""
    return np.dtype("int64" if np.dtype(dtype) == np.uint64 else dtype)


def _is_plain_number(data: Any, dtype: str) -> bool:
    """An index or a rate, which a training loop passes at every step, and which surely fits."""
    if type(data) is int:
        return dtype in ("int32", "int64") and -(2**31) <= data < 2**31
    return type(data) is float and dtype == "float64"


class TensorType(Type):
    def __init__(self, dtype: DTypeLike | None, broadcastable: Iterable[Any], name: str | None = None) -> None:
        self.dtype, self.broadcastable, self.name = dtype_name(dtype), tuple(map(bool, broadcastable)), name

    @property
    def ndim(self) -> int:
        return len(self.broadcastable)

    @property
    def is_float(self) -> bool:
        return self.dtype in float_dtypes

    @property
    def numpy_dtype(self) -> DType:
        return np.dtype(self.dtype)

    @property
    def inner_dtype(self) -> DType:
        return inner_dtype(self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorType) and (self.dtype, self.broadcastable) == (other.dtype, other.broadcastable)

    def __hash__(self) -> int:
        return hash((self.dtype, self.broadcastable))

    def __repr__(self) -> str:
        pattern = self.broadcastable
        return (
            f"TensorType({self.dtype}, {_USUAL_NAMES.get(pattern) or (pattern if any(pattern) else f'{self.ndim}D')})"
        )

    def clone(self, dtype: DTypeLike | None = None, broadcastable: Iterable[Any] | None = None) -> "TensorType":
        return TensorType(
            self.dtype if dtype is None else dtype, self.broadcastable if broadcastable is None else broadcastable
        )

    def make_variable(self, name: str | None = None) -> Any:
        from headrace.theano.tensor.var import PlainTensorVariable  # which has one of these

        return PlainTensorVariable(self, name=name)

    def fits(self, array: Array) -> bool:
        """By its shape."""
        pattern = self.broadcastable
        return array.ndim == len(pattern) and (
            True not in pattern or all(n == 1 for n, x in zip(array.shape, pattern) if x)
        )

    def filter(
        self, data: Any, strict: bool = False, allow_downcast: bool | None = None, what: str = "the value"
    ) -> Array:
        """As an array of this type, which may be `data` itself."""
        array = (
            data
            if type(data) is np.ndarray and data.dtype == self.dtype
            else self._converted(data, strict, allow_downcast, what)
        )
        if not self.fits(array):
            need = f"{self.ndim} axes" if array.ndim != self.ndim else "size 1 on its broadcastable axes"
            raise problem(TypeError, f"{what} has the shape {array.shape}, but a {self} has {need}")
        return array

    def _converted(self, data: Any, strict: bool, allow_downcast: bool | None, what: str) -> Array:
        """An array must lose nothing by its dtype, and other data nothing by its values."""
        if not strict and _is_plain_number(data, self.dtype):
            return np.array(data, self.dtype)
        if hasattr(data, "owner"):
            raise problem(TypeError, f"{what} is the symbolic variable {data}", "give numbers, or use givens")
        try:
            given = np.asarray(data)
        except ValueError as error:
            raise problem(ValueError, f"{what} cannot be made into an array: {error}") from None
        is_array = isinstance(data, np.ndarray)
        if given.dtype.kind not in "biuf" or (strict and not (is_array and given.dtype == self.dtype)):
            found = given.dtype if is_array else type(data).__name__
            raise problem(TypeError, f"{what} must be an array of {self.dtype}, got {found}")
        with np.errstate(all="ignore"):
            array = given.astype(self.dtype, copy=False)
        is_python_float = allow_downcast is None and type(data) is float and self.dtype == config.floatX
        if allow_downcast or is_python_float or np.can_cast(given.dtype, self.dtype):
            return array
        if is_array or not np.array_equal(array, given, equal_nan=True):
            hint = f"convert it to {self.dtype} first, or pass allow_input_downcast=True to function"
            raise problem(TypeError, f"{what} is {given.dtype}, which a {self} cannot hold without loss", hint)
        return array

    def filter_variable(self, other: Any, what: str = "the variable") -> Any:
        """`other` as a variable of this type. Only its pattern may differ, and that is checked when it has a value."""
        from headrace.theano.tensor.shapes import patternbroadcast
        from headrace.theano.tensor.var import as_tensor_variable

        if not hasattr(other, "owner"):
            other = as_tensor_variable(self.filter(other, what=what))
        if not isinstance(other.type, TensorType) or (other.dtype, other.ndim) != (self.dtype, self.ndim):
            hint = "cast it: float32 with int32 or int64 gives float64" if other.type.ndim == self.ndim else ""
            raise problem(TypeError, f"{what} must be a {self}, but {other} is a {other.type}", hint)
        return patternbroadcast(other, self.broadcastable)
