"""Elementwise work with NumPy's broadcasting, on tensors and plain numbers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from headrace.graph.core import DType
from headrace.onnx.reading.building import emit, unsure_of
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.program.desc import ELEMENT_TYPES
from headrace.sizes import Shape

Number = Tensor | float


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.array is not None:
        with np.errstate(all="ignore"):
            return constant(x.array, dtype, x.label)
    return emit("cast", x, in_dtype=ELEMENT_TYPES[x.dtype], out_dtype=ELEMENT_TYPES[np.dtype(dtype)])


def as_tensor(number: Number, dtype: DType) -> Tensor:
    return number if isinstance(number, Tensor) else constant(number, dtype)


def _alike(*numbers: Number) -> list[Tensor]:
    dtype = next(each.dtype for each in numbers if isinstance(each, Tensor))
    return [as_tensor(each, dtype) for each in numbers]


def broadcast_from(out: Tensor, *shapes: Shape, skipped: int = 0) -> Tensor:
    """Of two sizes that vary, either may turn out to be the 1. The last `skipped` axes take no part."""
    axes = range(-out.rank, -skipped)
    return unsure_of(out, [at for at in axes if len({each[at] for each in shapes if len(each) >= -at} - {1}) > 1])


def _binary(op_type: str) -> Callable[[Number, Number], Tensor]:
    def apply(a: Number, b: Number) -> Tensor:
        x, y = _alike(a, b)
        return broadcast_from(emit(op_type, x, y), x.shape, y.shape)

    return apply


add = _binary("elementwise_add")
subtract = _binary("elementwise_sub")
multiply = _binary("elementwise_mul")
divide = _binary("elementwise_div")
power = _binary("elementwise_pow")
remainder = _binary("elementwise_mod")
maximum = _binary("elementwise_max")
minimum = _binary("elementwise_min")
less = _binary("less_than")
at_most = _binary("less_equal")
greater = _binary("greater_than")
at_least = _binary("greater_equal")


def where(condition: Tensor, a: Number, b: Number) -> Tensor:
    x, y = _alike(a, b)
    return broadcast_from(emit("where", condition, x, y), condition.shape, x.shape, y.shape)


def both(a: Tensor, b: Tensor) -> Tensor:
    return emit("logical_and", a, b) if a.shape == b.shape else where(a, b, False)


def either(a: Tensor, b: Tensor) -> Tensor:
    return emit("logical_or", a, b) if a.shape == b.shape else where(a, True, b)


def negation(x: Tensor) -> Tensor:
    return emit("logical_not", x)


def equal(a: Tensor, b: Number) -> Tensor:
    """Exactly, which Fluid's operator is not for floats."""
    return both(at_most(a, b), at_least(a, b)) if a.dtype.kind == "f" else _binary("equal")(a, b)


def negative(x: Tensor) -> Tensor:
    return multiply(x, -1)


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else multiply(x, factor)


def saturated(x: Tensor, dtype: DType) -> Tensor:
    return cast(minimum(maximum(x, np.iinfo(dtype).min), np.iinfo(dtype).max), dtype)


def round_half_even(x: Tensor) -> Tensor:
    away = emit("round", x)
    is_tie = at_least(emit("abs", subtract(away, x)), 0.5)
    return where(is_tie, multiply(emit("round", multiply(x, 0.5)), 2), away)
