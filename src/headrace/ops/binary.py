"""Arithmetic, comparisons and logic on pairs of tensors, broadcast by Fluid's `axis` rule."""

from collections.abc import Callable, Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.registry import Operator
from headrace.ops.samples import Sample, bools, exactly, floats, ints
from headrace.ops.selected_rows import on_values
from headrace.ops.values import SelectedRows

Binary = Callable[[Value, Value], Value]

_GRADIENT = "Out@GRAD X Y -> X@GRAD Y@GRAD"
_SIGNED = Sample(np.array([7, -7, 7, -7, 6, -6]), np.array([2, 2, -2, -2, -3, 3]))
_TIED = Sample(exactly([1, 2, 3]), exactly([2, 2, 2]))
_BY_ZERO = Sample(ints(2), np.array([3, 0])), "division by zero at [1]"


def _align(x: Value, y: Value, axis: int) -> tuple[Value, Value]:
    """Place the operand with fewer axes at `axis` of the other. Its trailing sizes of 1 may hang over the end."""
    if x.rank < y.rank:
        y, x = _align(y, x, axis)
        return x, y
    if axis == -1 or (x.rank == y.rank and (axis == 0 or g.shapes_equal(x.shape, y.shape))):
        return x, y
    room = x.rank - axis
    fits = 0 <= axis < x.rank and all(g.sizes_equal(size, 1) for size in y.shape[room:])
    g.require(fits, f"cannot place {y} at axis {axis} of {x}")
    return x, g.along_axis(g.reshape(y, y.shape[:room]), axis, x.rank)


def _broadcasting(
    op_type: str, samples: Sequence[Sample], gradient: str = "", rejects: Sequence[tuple[Sample, str]] = ()
) -> Callable[[Binary], Operator]:
    def register(combine: Binary) -> Operator:
        @operator("X Y -> Out", type=op_type, gradient=gradient, samples=samples, rejects=rejects)
        def definition(x: Value, y: Value, *, axis: int = -1) -> Value:
            return combine(*_align(x, y, axis))

        return definition

    return register


def _pairs(low: float = -1, high: float = 1) -> list[Sample]:
    shapes = [((5, 3, 2), (3,), 1), ((3, 4), (3, 4), -1), ((4,), (2, 3, 4), -1), ((2, 1, 3), (1, 4, 3), -1)]
    return [Sample(floats(*x, low=low, high=high), floats(*y, low=low, high=high), axis=axis) for x, y, axis in shapes]


def _divisor(y: Value) -> Value:
    return y if y.dtype.kind == "f" else g.check(y, ~g.equal(y, 0), "integer division by zero at {position}")


def divide(x: Value, y: Value) -> Value:
    """The quotient as C gives it: for integers, rounded towards zero."""
    y = _divisor(y)
    return x / y if x.dtype.kind == "f" else g.floor_divide(x - g.fmod(x, y), y)


def power(x: Value, y: Value) -> Value:
    """`x ** y`. For integers it is exact until it overflows, and a fraction is rounded towards zero."""
    if x.dtype.kind == "f":
        return g.power(x, y)
    # Beyond 63 only the powers of 0, 1 and -1 fit, and they depend on nothing but the exponent's parity.
    exponent = g.where((y < 0) | (y > 63), 62 + (y & 1), y)
    out, square = g.full((), 1, x.dtype), x
    for bit in range(6):
        out = g.where(g.equal(exponent & (1 << bit), 0), out, out * square)
        square = square * square
    return g.where((y < 0) & (g.absolute(x) > 1), 0, out)


@_broadcasting(
    "elementwise_add",
    [
        *_pairs(),
        Sample(floats(2, 3, 4), floats(1)),
        Sample(floats(2, 3, 4), floats(3, 1)),
        Sample(floats(2, 3, 4), floats(4, 1), axis=2),
        Sample(floats(2, 3), floats(2, 3), axis=1),
        Sample(floats(2), floats(2, 3), axis=0),
        Sample(floats(3, 1), floats(4)),
        Sample(ints(2, 3, dtype="int32"), ints(3, dtype="int32")),
    ],
    _GRADIENT,
    rejects=[
        (Sample(floats(2, 3), floats(2)), "[2, 3] and [2] do not match"),
        (Sample(floats(2, 3), floats(3, 2), axis=1), "cannot place float32[3, 2] at axis 1"),
        (Sample(floats(2, 3), floats(3), axis=-2), "at axis -2"),
        (Sample(floats(2), ints(2)), "cannot combine float32 with int64"),
    ],
)
def elementwise_add(x: Value, y: Value) -> Value:
    return x + y


@_broadcasting("elementwise_sub", [*_pairs(), _SIGNED], _GRADIENT)
def elementwise_sub(x: Value, y: Value) -> Value:
    return x - y


@operator("X Y -> Out", gradient=_GRADIENT, samples=[*_pairs(), _SIGNED])
def elementwise_mul(x: Value | SelectedRows, y: Value, *, axis: int = -1) -> Value | SelectedRows:
    g.require(isinstance(x, Value) or y.size == 1, f"selected rows can be multiplied by one number only, got {y}")
    return on_values(lambda x: Value.__mul__(*_align(x, y, axis)), x, linear=True)


_broadcasting("elementwise_div", [*_pairs(0.5, 2), _SIGNED], f"Out {_GRADIENT}", [_BY_ZERO])(divide)
_broadcasting("elementwise_max", [*_pairs(), _TIED, _SIGNED], _GRADIENT)(g.maximum)
_broadcasting("elementwise_min", [*_pairs(), _TIED, _SIGNED], _GRADIENT)(g.minimum)
_broadcasting(
    "elementwise_pow",
    [
        Sample(floats(5, 3, 2, low=0.5, high=2), floats(3, low=-2, high=2), axis=1),
        Sample(floats(4, low=0.5, high=2), floats(3, 4)).against(np.power),
        Sample(np.array([3, -2, 10, 2, -1, -1, 0, 0]), np.array([3, 3, 15, -1, -1, 100, 0, 70])),
        Sample(np.array([7, 2]), np.array([20, 62])).against(np.power),
    ],
    _GRADIENT,
)(power)


@_broadcasting(
    "elementwise_floordiv",
    [_SIGNED, Sample(ints(3, low=20, high=50), ints(2, 3, low=1)).against(np.floor_divide)],
    rejects=[_BY_ZERO, (Sample(floats(2), floats(2)), "needs integers")],
)
def elementwise_floordiv(x: Value, y: Value) -> Value:
    """Despite its name, Fluid's rounds towards zero."""
    g.require(x.dtype.kind in "iu", f"needs integers, got {x}", "take the floor of elementwise_div")
    return divide(x, y)


@_broadcasting(
    "elementwise_mod",
    [_SIGNED, Sample(floats(4, 5, low=-9, high=9), exactly([2, -2, 0.7, -1.5, 20]))],
    rejects=[_BY_ZERO],
)
def elementwise_mod(x: Value, y: Value) -> Value:
    """The remainder takes the sign of the dividend for integers, as in C, and of the divisor for floats."""
    rest = g.fmod(x, _divisor(y))
    if x.dtype.kind != "f":
        return rest
    return g.where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


def _equal(x: Value, y: Value) -> Value:
    """Fluid counts floats as equal within 1e-8."""
    return g.equal(x, y) | (g.absolute(x - y) < 1e-8) if x.dtype.kind == "f" else g.equal(x, y)


_COMPARED = [
    Sample(ints(5, 3, 2, high=3), ints(3, high=3), axis=1),
    Sample(exactly([0, 1e-9, 1e-7, -1, np.nan]), exactly([0])),
]
_broadcasting("less_than", [*_COMPARED, Sample(floats(3), floats(2, 3)).against(np.less)])(Value.__lt__)
_broadcasting("less_equal", _COMPARED)(Value.__le__)
_broadcasting("greater_than", _COMPARED)(Value.__gt__)
_broadcasting("greater_equal", _COMPARED)(Value.__ge__)
equal = _broadcasting("equal", [*_COMPARED, Sample(exactly([np.inf]), exactly([np.inf])).against(np.equal)])(_equal)
_broadcasting("not_equal", _COMPARED)(lambda x, y: ~_equal(x, y))


def booleans(x: Value) -> Value:
    """`x`, which must be boolean: on integers the same primitives would work bit by bit."""
    g.require(x.dtype == g.BOOL, f"needs booleans, got {x}", "cast it to bool")
    return x


def _logical(op_type: str, combine: Binary) -> None:
    @operator(
        "X Y -> Out",
        type=op_type,
        samples=[Sample(bools(5, 3), bools(5, 3)), Sample(bools(6, 1), bools(6))],
        rejects=[(Sample(ints(2), ints(2)), "needs booleans"), (Sample(bools(2, 3), bools(3)), "as many elements")],
    )
    def definition(x: Value, y: Value) -> Value:
        g.require(g.sizes_equal(x.size, y.size), f"{y} must have as many elements as {x}")
        return combine(booleans(x), g.reshape(booleans(y), x.shape))


_logical("logical_and", Value.__and__)
_logical("logical_or", Value.__or__)
_logical("logical_xor", Value.__xor__)


@operator("X -> Out", samples=[Sample(bools(5, 3))], rejects=[(Sample(ints(2)), "needs booleans")])
def logical_not(x: Value) -> Value:
    return ~booleans(x)
