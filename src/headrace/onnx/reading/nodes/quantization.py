"""Fixed point. Codes are real integers, so the compiler can multiply in int8 where it finds them cast and scaled.

Fluid's fake-quantize operators would not do: they round halves away from zero, and have no code -128.
"""

from functools import reduce
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import require
from headrace.graph.core import DType
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import weight
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.elements import dtype_of
from headrace.onnx.reading.nodes.indexing import gather
from headrace.onnx.reading.nodes.products import matmul
from headrace.onnx.reading.nodes.reductions import reduced
from headrace.onnx.reading.nodes.windows import WINDOW_ATTRIBUTES, convolution
from headrace.onnx.reading.tensors import Tensor, constant

_WHOLE = 1.5 * 2**23
"""Floats of this size are whole, so adding it rounds a small one, with halves going to even."""


_EXACT_TERMS = 2**24 // 128**2
"""Float32 holds any sum of this many products of int8."""


def _spread(numbers: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """One number, one for each index of the axis, or one for each block along it, so as to broadcast with `x`."""
    if numbers.traced.size == 1:
        return s.scalar(numbers)
    if block_size:
        return gather(numbers, a.divide(s.positions(s.extent(x, axis)), block_size), axis=axis)
    return s.along(numbers, s.axis_of(axis, x.rank), x.rank) if numbers.rank == 1 else numbers


def _is_zero(zero: Tensor) -> bool:
    return zero.array is not None and not zero.array.any()


def _centred(codes: Tensor, zero: Tensor | None, dtype: DType, axis: int = 0, block_size: int = 0) -> Tensor:
    if zero is None or _is_zero(zero):
        return a.cast(codes, dtype)
    return a.subtract(a.cast(codes, dtype), a.cast(_spread(zero, codes, axis, block_size), dtype))


def _codes(levels: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """Limiting first leaves only small numbers to round."""
    require(dtype.kind in "iu" and dtype.itemsize <= 2, f"cannot quantize to {dtype}")
    offset, limits = (
        a.cast(zero, g.FLOAT32) if zero and not _is_zero(zero) else a.as_tensor(0, g.FLOAT32),
        np.iinfo(dtype),
    )
    limited = a.minimum(a.maximum(levels, a.subtract(limits.min, offset)), a.subtract(limits.max, offset))
    return a.cast(a.subtract(a.add(limited, _WHOLE), a.subtract(_WHOLE, offset)), dtype)


@converts("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    """It divides in float32 at any `precision` up to that. `saturate` concerns only float8."""
    require(not precision or dtype_of(precision) == g.FLOAT32, "a precision beyond float32 is not supported")
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else np.dtype("uint8")
    levels = a.divide(a.cast(x, g.FLOAT32), _spread(a.cast(scale, g.FLOAT32), x, axis, block_size))
    return _codes(levels, zero and _spread(zero, x, axis, block_size), dtype)


@converts("DequantizeLinear")
def dequantize(
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    """Weights stay in bytes."""
    if codes.array is not None and codes.dtype.itemsize == 1 and codes.rank > 1:
        codes = weight(codes.array, codes.label)
    out = a.multiply(_centred(codes, zero, scale.dtype, axis, block_size), _spread(scale, codes, axis, block_size))
    return a.cast(out, dtype_of(output_dtype)) if output_dtype else out


@converts("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, ...]:
    low, high = (reduced(name, x, range(x.rank), False) for name in ("reduce_min", "reduce_max"))
    low, high = a.minimum(low, 0), a.maximum(high, 0)
    scale = a.where(a.greater(high, low), a.divide(a.subtract(high, low), 255), 1)
    zero = _codes(a.divide(a.negative(low), scale), None, np.dtype("uint8"))
    return quantize(x, scale, zero), scale, zero


def _signed(codes: Tensor, zero: Tensor | None, axis: int) -> tuple[Tensor, Tensor]:
    """As int8, and the int32 to add to those to centre them."""
    middle = 128 if codes.dtype == "uint8" else 0
    shifted = a.cast(a.subtract(a.cast(codes, g.FLOAT32), middle), "int8") if middle else codes
    return shifted, a.subtract(middle, a.cast(_spread(zero, codes, axis), g.INT32) if zero else constant(0, g.INT32))


def _byte_product(x: Tensor, weights: Tensor) -> Tensor:
    """Written in floats, in which form the compiler knows it for a product of int8."""
    parts = []
    for start in range(0, s.fixed_size(weights, 0), _EXACT_TERMS):
        rows = weight(s.values_of(s.cut(weights, 0, start, start + _EXACT_TERMS), "B"), weights.label)
        columns = s.cut(x, x.rank - 1, start, start + _EXACT_TERMS)
        parts.append(a.cast(matmul(a.cast(columns, g.FLOAT32), a.cast(rows, g.FLOAT32)), g.INT32))
    return reduce(a.add, parts)


@converts("MatMulInteger")
def integer_matmul(x: Tensor, y: Tensor, of_x: Tensor | None = None, of_y: Tensor | None = None) -> Tensor:
    """With weights, the zero points are taken out of the sum. Otherwise it is in float64, which holds it exactly."""
    if y.array is None or y.rank != 2 or x.rank < 2 or not y.array.size:
        return a.cast(matmul(_centred(x, of_x, g.FLOAT64, -2), _centred(y, of_y, g.FLOAT64, -1)), g.INT32)
    require(x.shape[-1] == y.shape[0] or not isinstance(x.shape[-1], int), f"cannot multiply {x} by {y}")
    (x, to_x), (y, to_y) = _signed(x, of_x, -2), _signed(y, of_y, -1)
    sums = _byte_product(x, y)
    if not _is_zero(to_x):
        sums = a.add(sums, a.multiply(to_x, reduced("reduce_sum", a.add(a.cast(y, g.INT32), to_y), [0])))
    if not _is_zero(to_y):
        sums = a.add(sums, a.multiply(reduced("reduce_sum", a.cast(x, g.INT32), [-1]), to_y))
    return sums


@converts("ConvInteger", attributes=f"group {WINDOW_ATTRIBUTES}")
def integer_convolution(
    x: Tensor, filters: Tensor, of_x: Tensor | None = None, of_filters: Tensor | None = None, **attrs: Any
) -> Tensor:
    return a.cast(convolution(_centred(x, of_x, g.FLOAT64), _centred(filters, of_filters, g.FLOAT64), **attrs), g.INT32)


def _requantized(sums: Tensor, first: Tensor, second: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    factor = a.divide(a.multiply(first, second), _spread(scale, sums, -2))
    return _codes(a.multiply(a.cast(sums, g.FLOAT32), factor), _spread(zero, sums, -2), zero.dtype)


@converts("QLinearMatMul")
def quantized_matmul(*inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, y, y_scale, y_zero, scale, zero = inputs
    sums = integer_matmul(x, y, x_zero, y_zero)
    return _requantized(sums, _spread(x_scale, sums, -2), _spread(y_scale, sums, -1), scale, zero)


@converts("QLinearConv", attributes=f"group {WINDOW_ATTRIBUTES}")
def quantized_convolution(*inputs: Tensor, **attrs: Any) -> Tensor:
    x, x_scale, x_zero, filters, filter_scale, filter_zero, scale, zero, *bias = inputs
    sums = integer_convolution(x, filters, x_zero, filter_zero, **attrs)
    sums = a.add(sums, s.along(bias[0], 1, sums.rank)) if bias else sums
    return _requantized(sums, s.scalar(x_scale), _spread(filter_scale, sums, 1), scale, zero)
