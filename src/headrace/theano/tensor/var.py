"""Tensor variables and constants."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace.theano.gof.bundles import Bundle
from headrace.theano.gof.graph import Apply, Constant, Variable
from headrace.theano.problems import problem
from headrace.theano.settings import config
from headrace.theano.tensor.type import TensorType, dtype_name, int_dtypes

_UFUNCS = {"subtract": "sub", "multiply": "mul", "divide": "true_div", "floor_divide": "int_div", "remainder": "mod"}
_UFUNCS |= {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "negative": "neg"}
_UFUNCS |= {"absolute": "abs_", "sign": "sgn", "matmul": "dot"}


def _tensor() -> Any:
    """Which is made of functions that need this module."""
    return import_module("headrace.theano.tensor")


def _method(name: str, is_reflected: bool = False) -> Callable[..., TensorVariable]:
    def call(self: TensorVariable, *args: Any, out: None = None, **options: Any) -> Any:
        if out is not None:  # NumPy's functions pass None
            raise problem(TypeError, f"{name} of a symbolic variable takes no `out`")
        return getattr(_tensor(), name)(*((*args, self) if is_reflected else (self, *args)), **options)

    return call


def _both_ways(name: str) -> tuple[Callable[..., TensorVariable], Callable[..., TensorVariable]]:
    method = _method(name)

    def forward(self: TensorVariable, other: Any) -> Any:
        return NotImplemented if isinstance(other, Bundle) else method(self, other)

    return forward, _method(name, is_reflected=True)


class TensorVariable(Variable):
    type: TensorType

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = _both_ways("true_div")
    __div__, __rdiv__ = _both_ways("div_proxy")
    __floordiv__, __rfloordiv__ = _both_ways("int_div")
    __mod__, __rmod__ = _both_ways("mod")
    __divmod__, __rdivmod__ = _both_ways("divmod")
    __pow__, __rpow__ = _both_ways("pow")
    __and__, __rand__ = _both_ways("and_")
    __or__, __ror__ = _both_ways("or_")
    __xor__, __rxor__ = _both_ways("xor")
    __matmul__, __rmatmul__ = _both_ways("dot")
    __lt__, __le__, __gt__, __ge__ = map(_method, ("lt", "le", "gt", "ge"))
    __neg__, __abs__, __invert__, __getitem__ = map(_method, ("neg", "abs_", "invert", "subtensor_of"))
    __floor__, __ceil__, __trunc__ = map(_method, ("floor", "ceil", "trunc"))
    astype, sum, prod, mean, var, std = map(_method, ("cast", "sum", "prod", "mean", "var", "std"))
    max, min, argmax, argmin, any, all = map(_method, ("max", "min", "argmax", "argmin", "any", "all"))
    dot, flatten, clip, take, swapaxes = map(_method, ("dot", "flatten", "clip", "take", "swapaxes"))

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        return self.type.broadcastable

    @property
    def shape(self) -> TensorVariable:
        return _tensor().shape(self)

    @property
    def size(self) -> TensorVariable:
        return self.shape.prod()

    @property
    def T(self) -> TensorVariable:
        return self.transpose()

    def transpose(self, *axes: Any) -> TensorVariable:
        return _tensor().transpose(self, _unpacked(axes) or None)

    def dimshuffle(self, *pattern: Any) -> TensorVariable:
        return _tensor().dimshuffle(self, _unpacked(pattern))

    def reshape(self, shape: Any, ndim: int | None = None) -> TensorVariable:
        return _tensor().reshape(self, shape, ndim)

    def ravel(self) -> TensorVariable:
        return self.flatten()

    def copy(self, name: str | None = None) -> TensorVariable:
        twin = _tensor().tensor_copy(self)
        twin.name = name
        return twin

    def compress(self, condition: Any, axis: int | None = None) -> TensorVariable:
        return _tensor().compress(condition, self, axis)

    def transfer(self, target: str) -> TensorVariable:
        """Has no effect: the compiler places tensors."""
        return self

    def __pos__(self) -> TensorVariable:
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in _MORE_METHODS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return _method(name).__get__(self)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise problem(TypeError, "a symbolic variable cannot be changed", "use x = set_subtensor(x[index], value)")

    def __iter__(self) -> Iterator[TensorVariable]:
        try:
            return (self[at] for at in range(_tensor().get_vector_length(self)))
        except (TypeError, ValueError):
            hint = "use theano.scan, or theano.tensor.sum and max in place of Python's"
            raise problem(
                TypeError, f"cannot iterate over {self}, since only the data can tell its length", hint
            ) from None

    def __bool__(self) -> bool:
        """True, as for any object, but a comparison in an `if` is a mistake."""
        if self.owner is not None and str(self.owner.op) in ("lt", "le", "gt", "ge"):
            raise problem(TypeError, "a comparison has no value until a function runs", "use switch or ifelse")
        return True

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc.__name__ in ("equal", "not_equal"):  # `==` is identity
            return ufunc is np.not_equal
        function = getattr(_tensor(), _UFUNCS.get(ufunc.__name__, ufunc.__name__), None)
        options.pop("out", None)  # `array += variable` binds the name to a new variable
        return function(*inputs) if function and method == "__call__" and not options else NotImplemented


_MORE_METHODS = frozenset(
    """arccos arccosh arcsin arcsinh arctan arctanh argsort ceil choose cos cosh cumprod cumsum deg2rad diagonal exp
    exp2 expm1 fill floor get_scalar_constant_value log log10 log1p log2 nonzero nonzero_values norm ones_like ptp
    rad2deg repeat round searchsorted sin sinh sort sqrt squeeze tan tanh trace trunc zeros_like""".split()  # noqa: SIM905
)


def _unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    is_one_list = len(arguments) == 1 and (arguments[0] is None or not isinstance(arguments[0], int | np.integer | str))
    return tuple(() if arguments[0] is None else arguments[0]) if is_one_list else arguments


class PlainTensorVariable(TensorVariable):
    """What scripts know as `T.TensorVariable`, by which they tell expressions from constants and shared variables."""


class TensorConstant(TensorVariable, Constant):
    def __repr__(self) -> str:
        return self.name or f"TensorConstant{{{np.array2string(self.data, threshold=6)}}}"


def _narrowest(number: float) -> str:
    """So that a number in a formula never widens the tensor beside it."""
    if isinstance(number, int):
        return next((name for name in int_dtypes if np.iinfo(name).min <= number <= np.iinfo(name).max), "uint64")
    with np.errstate(all="ignore"):
        return "float32" if config.floatX == "float32" or float(np.float32(number)) == number else "float64"


def constant(
    x: Any, name: str | None = None, ndim: int | None = None, dtype: DTypeLike | None = None
) -> TensorConstant:
    if dtype is None and isinstance(x, int | float) and not isinstance(x, bool | np.generic):
        dtype = _narrowest(x)
    try:
        data = np.array(x, None if dtype is None else dtype_name(dtype), order="C")
    except (ValueError, TypeError, OverflowError) as error:
        raise problem(TypeError, f"cannot make a tensor of {x!r}: {error}") from None
    if data.dtype.kind not in "biufc":
        raise problem(TypeError, f"cannot make a tensor of {x!r}")
    if ndim is not None:
        extra = max(data.ndim - ndim, 0)
        if any(size != 1 for size in data.shape[:extra]):
            raise problem(ValueError, f"an array of the shape {data.shape} cannot have {ndim} axes")
        data = data.reshape((1,) * (ndim - data.ndim) + data.shape[extra:])
    return TensorConstant(
        TensorType(data.dtype, [size == 1 for size in data.shape]), data.astype(data.dtype.name), name
    )


def as_tensor_variable(x: Any, name: str | None = None, ndim: int | None = None) -> TensorVariable:
    if isinstance(x, Apply):
        x = x.default_output()
    if isinstance(x, list | tuple) and _holds_variables(x):
        x = _tensor().stack(list(x))
    if not isinstance(x, TensorVariable):
        return constant(x, name, ndim)
    return (
        x
        if ndim in (None, x.ndim)
        else x.dimshuffle(["x"] * (ndim - x.ndim) + list(range(x.ndim))[max(x.ndim - ndim, 0) :])
    )


def _holds_variables(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(
        isinstance(each, Variable) or (isinstance(each, list | tuple) and _holds_variables(each)) for each in items
    )
