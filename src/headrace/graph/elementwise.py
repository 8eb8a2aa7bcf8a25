"""Arithmetic on each element. Functions are named as in NumPy, here and in kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace.errors import OperandError
from headrace.graph.core import BOOL, Array, DType, Operand, Primitive, Value
from headrace.graph.facts import require, sizes_equal
from headrace.graph.sources import Extent, Iota, constant
from headrace.graph.views import along_axis, broadcast
from headrace.sizes import Shape, Size, Symbolic

Gradient = Callable[..., Sequence[Value | None]]


def _function(name: str) -> Callable[..., Value]:
    return lambda *operands: apply(name, *operands)


absolute = _function("absolute")
cos = _function("cos")
equal = _function("equal")
erf = _function("erf")
exp = _function("exp")
floor = _function("floor")
floor_divide = _function("floor_divide")
fmod = _function("fmod")
log = _function("log")
maximum = _function("maximum")
minimum = _function("minimum")
power = _function("power")
sin = _function("sin")
sqrt = _function("sqrt")
tanh = _function("tanh")


@dataclass(frozen=True)
class Function:
    kinds: str
    """The kinds of dtype that it takes, in NumPy's letters."""
    gradient: Gradient | None = None
    """From the cotangent, the result and the operands. It uses the result where that is enough."""
    reference: Callable[..., Any] | None = None
    """Only where NumPy has no function of the same name."""
    predicate: bool = False


def _erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x))


def _power_gradient(g: Value, out: Value, x: Value, y: Value) -> Sequence[Value]:
    return g * y * power(x, y - 1), g * out * log(x)


FUNCTIONS: dict[str, Function] = {
    "add": Function("fiu", lambda g, out, x, y: (g, g)),
    "subtract": Function("fiu", lambda g, out, x, y: (g, -g)),
    "multiply": Function("fiu", lambda g, out, x, y: (g * y, g * x)),
    "divide": Function("f", lambda g, out, x, y: (g / y, -g * out / y)),
    "floor_divide": Function("iu"),  # zero where the divisor is
    "fmod": Function("fiu"),  # takes the sign of the dividend
    "power": Function("f", _power_gradient),
    "maximum": Function("fiub", lambda g, out, x, y: (where(x > y, g, 0), where(x > y, 0, g))),
    "minimum": Function("fiub", lambda g, out, x, y: (where(x < y, g, 0), where(x < y, 0, g))),
    "negative": Function("fi", lambda g, out, x: (-g,)),
    "absolute": Function("fi", lambda g, out, x: (g * sign(x),)),
    "sqrt": Function("f", lambda g, out, x: (g * 0.5 / out,)),
    "exp": Function("f", lambda g, out, x: (g * out,)),
    "log": Function("f", lambda g, out, x: (g / x,)),
    "tanh": Function("f", lambda g, out, x: (g * (1 - out * out),)),
    "erf": Function("f", lambda g, out, x: (g * (2 / math.sqrt(math.pi)) * exp(-x * x),), _erf),
    "sin": Function("f", lambda g, out, x: (g * cos(x),)),
    "cos": Function("f", lambda g, out, x: (-g * sin(x),)),
    "floor": Function("f"),
    "less": Function("fiub", predicate=True),
    "less_equal": Function("fiub", predicate=True),
    "equal": Function("fiub", predicate=True),
    "bitwise_and": Function("iub"),
    "bitwise_or": Function("iub"),
    "bitwise_xor": Function("iub"),
    "invert": Function("iub"),
    "right_shift": Function("iu"),
    "where": Function("fiub", lambda g, out, test, x, y: (None, where(test, g, 0), where(test, 0, g))),
}
_KIND_NAMES = {"f": "floating-point", "i": "integer", "u": "integer", "b": "boolean"}


@dataclass(frozen=True)
class Elementwise(Primitive):
    """All operands have the result's shape: `apply` broadcasts them."""

    name: str

    def infer(self, *operands: Value) -> tuple[Shape, DType]:
        function, last = FUNCTIONS[self.name], operands[-1]
        if self.name == "where":
            require(operands[0].dtype == BOOL, f"the condition must be boolean, got {operands[0]}")
            operands = operands[1:]
        if operands[0].dtype != last.dtype:
            raise OperandError(f"cannot combine {operands[0].dtype} with {last.dtype}", "cast one of them")
        if last.dtype.kind not in function.kinds:
            wanted = " or ".join(dict.fromkeys(_KIND_NAMES[kind] for kind in function.kinds))
            raise OperandError(f"needs {wanted} values, got {last.dtype}")
        return last.shape, BOOL if function.predicate else last.dtype

    def evaluate(self, *operands: Array) -> Array:
        return np.asarray((FUNCTIONS[self.name].reference or getattr(np, self.name))(*operands))

    def gradient(self, cotangent: Value, out: Value, *operands: Value) -> Sequence[Value | None]:
        rule = FUNCTIONS[self.name].gradient
        return rule(cotangent, out, *operands) if rule else [None] * len(operands)


@dataclass(frozen=True)
class Cast(Primitive):
    """A float that an integer type cannot hold gives an unspecified integer."""

    dtype: DType

    def infer(self, x: Value) -> tuple[Shape, DType]:
        return x.shape, self.dtype

    def evaluate(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [cast(cotangent, x.dtype)]


@dataclass(frozen=True)
class StopGradient(Primitive):
    def infer(self, x: Value) -> tuple[Shape, DType]:
        return x.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x


def stop_gradient(x: Value) -> Value:
    return StopGradient()(x)


def cast(x: Value, dtype: DTypeLike) -> Value:
    return x if x.dtype == dtype else Cast(np.dtype(dtype))(x)


def as_value(operand: Operand, dtype: DTypeLike) -> Value:
    """A number or a size as a scalar of `dtype`. A value stays as it is."""
    if isinstance(operand, Value):
        return operand
    return cast(Extent(operand)(), dtype) if isinstance(operand, Symbolic) else constant(operand, dtype)


def full(shape: Sequence[Size], fill: Operand, dtype: DTypeLike) -> Value:
    return broadcast(as_value(fill, dtype), shape)


def zeros_like(x: Value) -> Value:
    return full(x.shape, 0, x.dtype)


def iota(shape: Sequence[Size], axis: int) -> Value:
    """Each element's coordinate on `axis`, as int64."""
    return broadcast(along_axis(Iota(shape[axis])(), axis % len(shape), len(shape)), shape)


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    """NumPy's rule."""

    def common(x: Size, y: Size) -> Size:
        if x == 1 or y == 1:
            return y if x == 1 else x
        if sizes_equal(x, y):
            return y if isinstance(y, int) else x
        if sizes_equal(y, 1):
            return x
        require(sizes_equal(x, 1), f"the shapes {list(a)} and {list(b)} do not match")
        return y

    return tuple(map(common, (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b))


def apply(name: str, *operands: Operand) -> Value:
    """Broadcast the operands together. Numbers and sizes take the dtype of the last value among them."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    shape = values[0].shape
    for value in values[1:]:
        if value.shape != shape:
            shape = broadcast_shape(shape, value.shape)
    return Elementwise(name)(*[broadcast(as_value(operand, values[-1].dtype), shape) for operand in operands])


def where(test: Value, x: Operand, y: Operand) -> Value:
    """At least one of `x` and `y` is a value, which gives the dtype."""
    assert isinstance(x, Value) or isinstance(y, Value)
    return apply("where", test, x, y)


def sign(x: Value) -> Value:
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)
