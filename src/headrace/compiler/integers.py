"""Multiplies in integers where both operands of a product are int8 codes, cast to floats and scaled."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from headrace import graph as g
from headrace.compiler.factoring import as_factor, relettered, reshaped
from headrace.compiler.layouts import Arrange
from headrace.compiler.structure import WideContract, is_matmul, real_axes
from headrace.graph import Value
from headrace.graph.core import building, topological
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.reductions import Contract
from headrace.graph.views import Pad, Reshape, Transpose
from headrace.graph.windows import Unfold
from headrace.kernels.target import Dot
from headrace.sizes import product

_MOST_TERMS = 2**31 // 128**2
"""Fewer than this cannot overflow an int32."""
_UNSIGNED_ZERO = 128

Scaled = tuple[Value, Value]
"""Codes, and their factor."""


def multiply_in_integers(outputs: Sequence[Value], fixed: Container[Value], dot: Dot) -> list[Value]:
    """Only where the second operand is among the `fixed` values, which do not depend on what is fed."""
    new: dict[Value, Value] = {}
    scaled: dict[Value, Scaled] = {}
    for old in topological(outputs):
        value = new[old] = replace(old, inputs=tuple(new[source] for source in old.inputs))
        with building(value.site):
            if isinstance(op := value.op, Contract):
                a, b = map(scaled.get, value.inputs)
                if a and b and old.inputs[1] in fixed and old not in fixed and _suits(value, op, dot):
                    better = _product(op, a, b, dot)
                    new[old] = value if better is None else better
            elif value.dtype == g.FLOAT32 and (found := _as_scaled(value, scaled)):
                scaled[value] = found
    return [new[output] for output in outputs]


def _as_scaled(value: Value, known: dict[Value, Scaled]) -> Scaled | None:
    op, inputs = value.op, value.inputs
    if isinstance(op, Cast) and inputs[0].dtype == np.int8:
        return inputs[0], g.full((1,) * value.rank, 1, value.dtype)
    if op == Elementwise("multiply") and inputs[1] in known:
        inputs = inputs[::-1]
    if not inputs or inputs[0] not in known:
        return None
    codes, factor = known[inputs[0]]
    match op:
        case Elementwise("multiply"):
            return codes, factor * as_factor(inputs[1])
        case Elementwise("divide"):
            return codes, factor / as_factor(inputs[1])
        case Transpose():
            return op(codes), op(factor)
        case Reshape() if (moved := reshaped(factor, codes.shape, value.shape)) is not None:
            return op(codes), moved
        case Pad(fill=0) | Unfold() if factor.size == 1:
            return op(codes), g.reshape(factor, (1,) * value.rank)
    return None


def _channel(op: Contract, a: Value) -> str:
    """The summed axis along which neighbouring codes share a word."""
    taps = op.left[-a.op.window.rank :] if isinstance(a.op, Unfold) else ""
    return "".join(op.left[axis] for axis in real_axes(a.shape) if op.left[axis] not in op.result + taps)


def _suits(value: Value, op: Contract, dot: Dot) -> bool:
    """It has one axis of columns and no groups, and its channels fill whole words."""
    sizes, channel = op.sizes(*value.inputs), _channel(op, value.inputs[0])
    terms = product(sizes[letter] for letter in op.summed)
    columns = [letter for letter in op.right if letter in op.result and sizes[letter] != 1]
    return (
        is_matmul(value)
        and len(channel) == len(columns) == 1
        and columns[0] not in op.left
        and sizes[channel] % dot.terms == 0
        and isinstance(terms, int)
        and terms < _MOST_TERMS
    )


def _product(op: Contract, first: Scaled, second: Scaled, dot: Dot) -> Value | None:
    (a, of_a), (b, of_b) = first, second
    by_row, by_column = relettered(of_a, op.left, op.result), relettered(of_b, op.right, op.result)
    if by_row is None or by_column is None:
        return None
    sums = WideContract(op.left, op.right, op.result)(_stored(a, op.left.index(_channel(op, a)), dot), b)
    if dot.first.kind == "u":
        totals = g.reduce_sum(g.cast(b, g.INT32), [*map(op.right.index, op.summed)], keep=True)
        excess = relettered(totals * _UNSIGNED_ZERO, op.right, op.result)
        assert excess is not None
        sums -= excess
    return g.cast(sums, g.FLOAT32) * (by_row * by_column)


def _stored(codes: Value, channel: int, dot: Dot) -> Value:
    """As the processor wants them, channels last, beneath any windows and their padding."""
    is_unsigned = dot.first.kind == "u"
    if isinstance(codes.op, Unfold):
        return codes.op(_stored(codes.inputs[0], channel, dot))
    if isinstance(op := codes.op, Pad) and op.fill == 0 and _keeps_channels_last(codes, channel):
        return replace(op, fill=_UNSIGNED_ZERO * is_unsigned)(_stored(codes.inputs[0], channel, dot))
    if isinstance(op, Cast) and codes.inputs[0].dtype.kind == "f":  # narrowing first would waste shuffles
        codes = g.cast(codes.inputs[0], g.INT32)
    order = sorted(real_axes(codes.shape), key=lambda axis: axis == channel)
    return Arrange(tuple(order))(g.cast(g.cast(codes, g.INT32) + _UNSIGNED_ZERO if is_unsigned else codes, dot.first))


def _keeps_channels_last(padded: Value, channel: int) -> bool:
    """An axis of size 1 has no place in its value's order, and once padded might come after the channels."""
    [bare] = padded.inputs
    return bare.shape[channel] == padded.shape[channel] and real_axes(bare.shape) == real_axes(padded.shape)
