"""Elementwise functions of variables. Only an axis that its type says is broadcastable is ever repeated."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.traced import Traced, apply, made_by
from headrace.theano.problems import problem
from headrace.theano.settings import config
from headrace.theano.tensor import formulas, special
from headrace.theano.tensor.type import discrete_dtypes, dtype_name, inner_dtype, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

Elemwise = Traced

Patterns = tuple[tuple[bool, ...], ...]

_FLOATING = formulas.FLOATING | special.OF_ONE | special.OF_TWO
_FORMULAS = formulas.SAME | formulas.BITWISE | _FLOATING | formulas.TESTS
_FORMULAS |= {"switch": g.where, "second": lambda like, x: x}
_ANY_NUMBER = ("add", "mul", "and_", "or_", "xor")
_TAKE_TWO = (
    "sub",
    "true_div",
    "int_div",
    "mod",
    "pow",
    "maximum",
    "minimum",
    "arctan2",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "neq",
    *special.OF_TWO,
)
_LARGEST_UNROLLED_POWER = 16


def together(operands: Sequence[Value], patterns: Patterns) -> list[Value]:
    """Broadcast to one shape."""
    rank = max(map(len, patterns))
    shape: list[Any] = [None] * rank
    for x, pattern in zip(operands, patterns):
        for axis, (size, is_one) in enumerate(zip(x.shape, pattern), rank - x.rank):
            if not is_one and shape[axis] is not None and not g.sizes_equal(shape[axis], size):
                hint = "only a broadcastable axis is repeated: see dimshuffle and addbroadcast" * (
                    1 in (size, shape[axis])
                )
                g.require(False, f"the sizes {shape[axis]} and {size} differ, on axis {axis}", hint)
            if not is_one and not isinstance(shape[axis], int):
                shape[axis] = size if shape[axis] is None or isinstance(size, int) else shape[axis]
    return [g.broadcast(x, [1 if size is None else size for size in shape]) for x in operands]


def joint_pattern(operands: Sequence[TensorVariable]) -> list[bool]:
    rank = max(x.ndim for x in operands)
    return list(map(all, zip(*((True,) * (rank - x.ndim) + x.broadcastable for x in operands))))


def _elemwise(*operands: Value, name: str, patterns: Patterns, dtypes: tuple[str, ...]) -> Value:
    return _FORMULAS[name](*together([g.cast(x, inner_dtype(dtype)) for x, dtype in zip(operands, dtypes)], patterns))


def _node(name: str, operands: Sequence[TensorVariable], dtypes: Sequence[str], result: str) -> TensorVariable:
    patterns = tuple(x.broadcastable for x in operands)
    return apply(
        _elemwise, operands, result, joint_pattern(operands), name=name, patterns=patterns, dtypes=tuple(dtypes)
    )


def operands_of(variable: Variable, name: str) -> list[Any] | None:
    """If that function made it."""
    node = made_by(variable, _elemwise)
    return node.inputs if node and str(node.op) == name else None


def elementwise(name: str, *given: Any) -> TensorVariable:
    count = 3 if name == "clip" else 2 if name in _TAKE_TWO else 1
    if len(given) != count and not (name in _ANY_NUMBER and given):
        raise problem(TypeError, f"{name} takes {count} arguments, got {len(given)}")
    operands = list(map(as_tensor_variable, given))
    dtype = upcast(*(x.dtype for x in operands))
    if name in formulas.BITWISE and dtype not in discrete_dtypes:
        raise problem(TypeError, f"{name} takes integers or booleans, got {dtype}")
    if name in _FLOATING and dtype in discrete_dtypes:
        dtype = config.floatX if name == "true_div" else upcast(dtype, "float32")
    return _node(name, operands, [dtype] * len(operands), "bool" if name in formulas.TESTS else dtype)


def _function(name: str) -> Callable[..., TensorVariable]:
    def function(*operands: Any) -> TensorVariable:
        return elementwise(name, *operands)

    function.__name__ = function.__qualname__ = name  # by which a model that holds it is pickled
    return function


add, sub, mul, true_div, int_div, mod = map(_function, ("add", "sub", "mul", "true_div", "int_div", "mod"))
neg, abs_, sgn, sqr, inv, sqrt = map(_function, ("neg", "abs_", "sgn", "sqr", "inv", "sqrt"))
maximum, minimum, floor, ceil, trunc = map(_function, ("maximum", "minimum", "floor", "ceil", "trunc"))
round_half_to_even, round_half_away_from_zero = map(_function, ("round_half_to_even", "round_half_away_from_zero"))
exp, exp2, expm1, log, log2, log10, log1p = map(_function, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"))
sin, cos, tan, arcsin, arccos, arctan = map(_function, ("sin", "cos", "tan", "arcsin", "arccos", "arctan"))
sinh, cosh, tanh, arcsinh, arccosh, arctanh = map(_function, ("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"))
arctan2, deg2rad, rad2deg, erf = map(_function, ("arctan2", "deg2rad", "rad2deg", "erf"))
lt, le, gt, ge, eq, neq, isnan, isinf = map(_function, ("lt", "le", "gt", "ge", "eq", "neq", "isnan", "isinf"))
and_, or_, xor, invert = map(_function, ("and_", "or_", "xor", "invert"))
erfc, erfcx, erfinv, erfcinv = map(_function, ("erfc", "erfcx", "erfinv", "erfcinv"))
gamma, gammaln, psi, tri_gamma = map(_function, ("gamma", "gammaln", "psi", "tri_gamma"))
gammainc, gammaincc, gammal, gammau, chi2sf = map(_function, ("gammainc", "gammaincc", "gammal", "gammau", "chi2sf"))
j0, j1, jv, i0, i1, iv = map(_function, ("j0", "j1", "jv", "i0", "i1", "iv"))
sigmoid, softplus = map(_function, ("sigmoid", "softplus"))


def clip(x: Any, min: Any, max: Any) -> TensorVariable:
    return elementwise("clip", x, min, max)


def _power(x: Value, *, exponent: int, dtype: str) -> Value:
    return formulas.whole_power(g.cast(x, inner_dtype(dtype)), exponent)


def pow(x: Any, y: Any) -> TensorVariable:
    x, y = as_tensor_variable(x), as_tensor_variable(y)
    dtype = upcast(x.dtype, y.dtype)
    lowest = 0 if dtype in discrete_dtypes else -_LARGEST_UNROLLED_POWER
    if isinstance(y, Constant) and y.type.ndim == 0 and y.data.item() in range(lowest, _LARGEST_UNROLLED_POWER + 1):
        return apply(_power, [x], dtype, x.broadcastable, exponent=int(y.data), dtype=dtype)
    return elementwise("pow", x, y)


def div_proxy(x: Any, y: Any) -> TensorVariable:
    """Python 2's `/`, which rounds down between integers."""
    x, y = as_tensor_variable(x), as_tensor_variable(y)
    return int_div(x, y) if x.dtype in discrete_dtypes and y.dtype in discrete_dtypes else true_div(x, y)


def divmod(x: Any, y: Any) -> tuple[TensorVariable, TensorVariable]:
    return int_div(x, y), mod(x, y)


def ceil_intdiv(a: Any, b: Any) -> TensorVariable:
    return int_div(a, b) + neq(mod(a, b), 0)


def switch(cond: Any, ift: Any, iff: Any) -> TensorVariable:
    operands = list(map(as_tensor_variable, (cond, ift, iff)))
    dtype = upcast(operands[1].dtype, operands[2].dtype)
    return _node("switch", operands, ["bool", dtype, dtype], dtype)


def second(a: Any, b: Any) -> TensorVariable:
    """`b`, repeated to the shape of both."""
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    return _node("second", [a, b], [a.dtype, b.dtype], b.dtype)


def _cast(x: Value, *, name: str = "") -> Value:
    return x


def cast(x: Any, dtype: DTypeLike) -> TensorVariable:
    x = as_tensor_variable(x)
    return x if x.dtype == dtype_name(dtype) else apply(_cast, [x], dtype, x.broadcastable)


def tensor_copy(x: Any) -> TensorVariable:
    x = as_tensor_variable(x)
    return apply(_cast, [x], x.dtype, x.broadcastable, name="identity")


def round(a: Any, mode: str | None = None) -> TensorVariable:
    if mode not in (None, "half_to_even", "half_away_from_zero"):
        raise problem(ValueError, f"round has no mode {mode!r}")
    return elementwise(f"round_{mode or 'half_to_even'}", a)


def iround(a: Any, mode: str | None = None) -> TensorVariable:
    return cast(round(a, mode), np.int64)


def is_formula(variable: Variable) -> bool:
    """Whether it is a floating function of its operands' elements, which depends on them all."""
    node = made_by(variable, _elemwise, _power)
    return node is not None and variable.type.is_float and str(node.op) not in ("switch", "second")


def with_operands(node: Any, operands: Sequence[TensorVariable]) -> TensorVariable:
    """The same formula of operands that have the same dtypes, but perhaps other shapes."""
    params, dtype = node.op.params, node.outputs[0].dtype
    if node.op.function is _power:
        return apply(_power, operands, dtype, operands[0].broadcastable, **params)
    return _node(params["name"], operands, params["dtypes"], dtype)


def is_promoting(variable: Variable) -> bool:
    """Whether the node that made it would give the same for floats in place of its integers."""
    return made_by(variable, _elemwise, _power, _cast) is not None and variable.type.is_float
