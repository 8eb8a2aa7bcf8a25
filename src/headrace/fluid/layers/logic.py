"""Comparisons, and operations on their results."""

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient

__all__ = [
    *("allclose", "elementwise_equal", "equal", "greater_equal", "greater_than", "has_inf", "has_nan", "isfinite"),
    *("less_equal", "less_than", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal"),
]


def _compare(op_type: str, x: Variable, y: Variable, cond: Variable | None) -> Variable:
    out = LayerHelper(op_type).emit(op_type, {"X": x, "Y": y}, into={"Out": cond})
    out.stop_gradient |= cond is None
    return out


def less_than(x: Variable, y: Variable, force_cpu: bool | None = None, cond: Variable | None = None) -> Variable:
    """`x < y`, written to `cond` if that is given. `force_cpu` has no effect.

    Unlike Fluid, every comparison broadcasts both ways. Fluid gives the shape of `x` even if `y` is larger.
    """
    return _compare("less_than", x, y, cond)


def less_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    """`x <= y`, written to `cond` if that is given."""
    return _compare("less_equal", x, y, cond)


def greater_than(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    """`x > y`, written to `cond` if that is given."""
    return _compare("greater_than", x, y, cond)


def greater_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    """`x >= y`, written to `cond` if that is given."""
    return _compare("greater_equal", x, y, cond)


def equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    """`x == y`, for floats within 1e-8, written to `cond` if that is given.

    Unlike Fluid, infinity equals itself, as in IEEE arithmetic.
    """
    return _compare("equal", x, y, cond)


def elementwise_equal(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Another name for `equal`."""
    return without_gradient(LayerHelper("elementwise_equal", name=name).emit("equal", {"X": x, "Y": y}))


def not_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    """The opposite of `equal`, written to `cond` if that is given."""
    return _compare("not_equal", x, y, cond)


def _logical(op_type: str, inputs: dict[str, Variable], out: Variable | None, name: str | None) -> Variable:
    return LayerHelper(op_type, name=name).emit(op_type, inputs, into={"Out": out})


def logical_and(x: Variable, y: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """True where both are."""
    return _logical("logical_and", {"X": x, "Y": y}, out, name)


def logical_or(x: Variable, y: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """True where either is."""
    return _logical("logical_or", {"X": x, "Y": y}, out, name)


def logical_xor(x: Variable, y: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """True where exactly one is."""
    return _logical("logical_xor", {"X": x, "Y": y}, out, name)


def logical_not(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """True where `x` is false."""
    return _logical("logical_not", {"X": x}, out, name)


def allclose(
    input: Variable,
    other: Variable,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Variable:
    """One boolean: whether `abs(input - other) <= atol + rtol * abs(other)` throughout.

    Unlike Fluid, it finds an infinity close to itself and to nothing else, as NumPy does.
    """
    inputs = {"Input": input, "Other": other}
    return LayerHelper("allclose", name=name).emit("allclose", inputs, rtol=rtol, atol=atol, equal_nan=equal_nan)


def isfinite(x: Variable) -> Variable:
    """One boolean: whether no element is infinite or NaN."""
    return LayerHelper("isfinite").emit("isfinite", {"X": x})


def has_inf(x: Variable) -> Variable:
    """One boolean: whether any element is infinite."""
    return LayerHelper("isinf").emit("isinf", {"X": x})


def has_nan(x: Variable) -> Variable:
    """One boolean: whether any element is NaN."""
    return LayerHelper("isnan").emit("isnan", {"X": x})
