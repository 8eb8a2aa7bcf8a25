"""Fake quantization: floats that hold whole numbers, so that a model can be trained to run in fixed point.

None of these has a gradient. A transpiler has the backward pass go around them.
"""

import math
from collections.abc import Sequence

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.requirements import one_number, require_floats
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.unary import round_half_away

MOST_BITS = 16

_SCALE = exactly([0.7])
_AVERAGED = floats(3, 5), _SCALE, exactly([1.5]), exactly([2.0])


def largest_code(bits: int) -> int:
    g.require(1 <= bits <= MOST_BITS, f"the number of bits must be from 1 to {MOST_BITS}, got {bits}")
    return (1 << bits - 1) - 1


def one_element(x: Value, noun: str = "scale") -> Value:
    """As a vector, which is how Fluid holds scales."""
    one_number(x, f"the {noun}")
    return g.reshape(x, (1,))


def largest_magnitude(x: Value) -> Value:
    require_floats(x)
    return g.reshape(g.reduce_max(g.absolute(x)), (1,))


def quantized(x: Value, scale: Value, bits: int) -> Value:
    """`scale`, and anything larger, becomes the largest code."""
    most = largest_code(bits)
    factor = g.where(scale <= 1e-30, 0, most * (1 / scale))
    codes: Value = round_half_away(g.minimum(g.maximum(factor * x, -most), most))
    return codes


@operator(
    "X -> Out OutScale",
    samples=[Sample(floats(3, 5)), Sample(floats(2, 3, 2), bit_length=3), Sample(exactly([0, 0]))],
    rejects=[(Sample(floats(3), bit_length=17), "from 1 to 16"), (Sample(ints(3)), "floating-point")],
)
def fake_quantize_abs_max(x: Value, *, bit_length: int = 8) -> tuple[Value, Value]:
    scale = largest_magnitude(x)
    return quantized(x, scale, bit_length), scale


@operator("X -> Out OutScale", samples=[Sample(floats(4, 3, 2, 2)), Sample(floats(3, 5), bit_length=4)])
def fake_channel_wise_quantize_abs_max(x: Value, *, bit_length: int = 8) -> tuple[Value, Value]:
    """With a scale for each index of the first axis."""
    scales = g.reduce_max(g.absolute(x), range(1, x.rank))
    return quantized(x, g.along_axis(scales, 0, x.rank), bit_length), scales


Averages = tuple[Value | None, Value | None, Value | None]
"""The scale, the decayed count of steps and the decayed sum of their largest magnitudes."""


def _averages(x: Value, total: Value | None, count: Value | None, rate: float) -> tuple[Value, Value, Value]:
    if total is None or count is None:
        raise OperandError("needs InAccum and InState, unless is_test is set")
    total, count = rate * one_element(total, "sum") + largest_magnitude(x), rate * one_element(count, "count") + 1
    return total / count, count, total


@operator(
    "X InScale InAccum? InState? -> Out OutScale OutState? OutAccum?",
    samples=[Sample(*_AVERAGED), Sample(*_AVERAGED, moving_rate=0.5, bit_length=4)],
    rejects=[(Sample(floats(3), _SCALE, None, None), "needs InAccum and InState")],
)
def fake_quantize_moving_average_abs_max(
    x: Value,
    scale: Value,
    total: Value | None,
    count: Value | None,
    *,
    moving_rate: float = 0.9,
    bit_length: int = 8,
    is_test: bool = False,
) -> tuple[Value | None, ...]:
    updated: Averages = (None, None, None)
    if not is_test:
        scale, _, _ = updated = _averages(x, total, count, moving_rate)
    return quantized(x, one_element(scale), bit_length), scale, *updated[1:]


@operator("X InScale InAccum? InState? -> Out OutScale OutState? OutAccum?", samples=[Sample(*_AVERAGED)])
def fake_quantize_dequantize_moving_average_abs_max(
    x: Value,
    scale: Value,
    total: Value | None,
    count: Value | None,
    *,
    moving_rate: float = 0.9,
    bit_length: int = 8,
    is_test: bool = False,
) -> tuple[Value | None, ...]:
    codes, scale, *others = fake_quantize_moving_average_abs_max(
        x, scale, total, count, moving_rate=moving_rate, bit_length=bit_length, is_test=is_test
    )
    return codes * (one_element(scale) / largest_code(bit_length)), scale, *others


@operator("X InAccum? InState? -> Out OutScale OutState? OutAccum?", samples=[Sample(floats(3, 5), *_AVERAGED[2:])])
def moving_average_abs_max_scale(
    x: Value, total: Value | None, count: Value | None, *, moving_rate: float = 0.9, is_test: bool = False
) -> tuple[Value | None, ...]:
    """Only watches `x`."""
    return x, *((None, None, None) if is_test else _averages(x, total, count, moving_rate))


@operator(
    "X Scale -> Out",
    samples=[Sample(floats(3, 5, low=-127, high=127), _SCALE, max_range=127)],
    rejects=[(Sample(floats(3), floats(2), max_range=127), "the scale must be one number")],
)
def fake_dequantize_max_abs(codes: Value, scale: Value, *, max_range: float) -> Value:
    return codes * one_element(scale) / max_range


@operator("X Scale -> Out", samples=[Sample(ints(3, 5, low=-127, high=127, dtype="int8"), _SCALE, max_range=127)])
def dequantize_abs_max(codes: Value, scale: Value, *, max_range: float) -> Value:
    return g.cast(codes, scale.dtype) * one_element(scale) / max_range


@operator(
    "X Scales[] -> Out",
    samples=[
        Sample(floats(4, 3, 2, 2), [floats(4, low=0)]),
        Sample(floats(2, 3, 2, 2), [floats(3, low=0), _SCALE], quant_bits=[8, 4]),
    ],
    rejects=[(Sample(floats(2, 3), [floats(2)], quant_bits=[8, 8]), "one or two scales")],
)
def fake_channel_wise_dequantize_max_abs(codes: Value, scales: Sequence[Value], *, quant_bits: Ints = (8,)) -> Value:
    """Filters have a scale for each index of the first axis. Their product with images has the images' scale too."""
    g.require(len(scales) == len(quant_bits) in (1, 2), "needs one or two scales, and a number of bits for each")
    by_channel, *of_images = scales
    scale = g.along_axis(g.reshape(by_channel, (by_channel.size,)), len(of_images), codes.rank)
    for each in of_images:
        scale *= one_element(each)
    return codes * scale / math.prod(map(largest_code, quant_bits))
