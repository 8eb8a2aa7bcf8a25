"""The forms of fake quantization in 8 bits: QuantizeLinear and DequantizeLinear."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType, Primitive, Type
from headrace.graph.elementwise import Cast
from headrace.graph.rewrite import Pass, rule
from headrace.graph.views import Reshape, Transpose
from headrace.onnx.writing.forms import form, node
from headrace.onnx.writing.nodes import Operand
from headrace.onnx.writing.translator import Translator, writes
from headrace.ops.attributes import Ints
from headrace.runtime.scope import Array

_INT8, _LARGEST_CODE = np.dtype(np.int8), 127


@dataclass(frozen=True)
class _Linear(Primitive):
    """Of a tensor and its steps: one, or one for each index of the first axis."""

    type: str
    dtype: DType

    def infer(self, x: Value, steps: Value) -> Type:
        return x.shape, self.dtype


@writes(_Linear)
def _write(to: Translator, op: _Linear, out: Value, x: Value, steps: Value) -> str | Array:
    """Stored codes are made unsigned, since ONNX Runtime's sums with signed ones saturate on x86 without VNNI."""
    stored, sizes, zero = to.known(x), to.known(steps), np.zeros((), _INT8)
    tensor: Operand = to[x]
    if stored is not None and stored.shape == x.shape:
        if op.dtype == _INT8 and sizes is not None:
            codes = stored / sizes.reshape(sizes.shape + (1,) * (x.rank - sizes.ndim))
            return np.asarray(np.trunc(codes + np.copysign(0.5, codes)).clip(-_LARGEST_CODE, _LARGEST_CODE), _INT8)
        if x.dtype == _INT8 and not to.options.signed_weights:
            tensor, zero = stored.view(np.uint8) ^ np.uint8(128), np.array(128, np.uint8)
    if not steps.rank:
        return to.add(op.type, tensor, to[steps], zero)
    return to.add(op.type, tensor, to[steps], to.add("Expand", zero, to.shape(steps.shape)), axis=0)


@rule(Reshape, Transpose)
def _move_codes(op: Reshape | Transpose, x: Value) -> Value | None:
    if x.op != _Linear("DequantizeLinear", x.dtype) or x.inputs[1].rank:
        return None
    return x.op(op(x.inputs[0]), x.inputs[1])


dequantize_last = Pass(_move_codes)
"""ONNX Runtime multiplies codes only if both come straight from their nodes. Otherwise it rounds the data again."""


def _linear(node_type: str, dtype: DType, x: Value, steps: Value) -> Value:
    return _Linear(node_type, dtype)(x, g.reshape(steps, () if steps.size == 1 else (steps.size,)))


def _codes(x: Value, scales: Value) -> Value:
    steps = g.where(scales <= 1e-30, scales + 1e-6, scales) / _LARGEST_CODE
    return g.cast(_linear("QuantizeLinear", _INT8, x, steps), x.dtype)


def _dequantized(codes: Value, steps: Value) -> Value | None:
    whole = codes.inputs[0] if isinstance(codes.op, Cast) else codes
    return _linear("DequantizeLinear", steps.dtype, whole, steps) if whole.dtype == _INT8 else None


@form("fake_quantize_abs_max")
def _by_its_largest(out: Value, x: Value, *, bit_length: int) -> Value | None:
    return _codes(x, g.reduce_max(g.absolute(x))) if bit_length == 8 else None


@form("fake_channel_wise_quantize_abs_max")
def _by_channel(out: Value, x: Value, *, bit_length: int) -> Value | None:
    return _codes(x, g.reduce_max(g.absolute(x), range(1, x.rank))) if bit_length == 8 else None


@form("fake_quantize_moving_average_abs_max fake_quantize_range_abs_max")
def _by_scale(out: Value, x: Value, scale: Value, *_: Any, bit_length: int, is_test: bool, **__: Any) -> Value | None:
    """It is clipped first, since ONNX's codes go down to -128."""
    if bit_length != 8 or not is_test:
        return None
    scale = g.reshape(scale, ())
    return _codes(node("Clip", x, x, -scale, scale), scale)


@form("fake_quantize_dequantize_moving_average_abs_max")
def _there_and_back(out: Value, x: Value, scale: Value, *_: Any, **attrs: Any) -> Value | None:
    codes = _by_scale(out, x, scale, **attrs)
    return None if codes is None else _dequantized(codes, scale / _LARGEST_CODE)


@form("fake_dequantize_max_abs dequantize_abs_max")
def _dequantize(out: Value, codes: Value, scale: Value, *, max_range: float) -> Value | None:
    return _dequantized(codes, scale / max_range)


@form("fake_channel_wise_dequantize_max_abs")
def _dequantize_by_channel(out: Value, codes: Value, scales: list[Value], *, quant_bits: Ints) -> Value | None:
    return _dequantized(codes, scales[0] / _LARGEST_CODE) if tuple(quant_bits) == (8,) else None
