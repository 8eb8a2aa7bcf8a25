"""Rules that make a graph smaller, or put it in the form that kernels do best with."""

from dataclasses import replace
from itertools import accumulate
from operator import add
from typing import cast

import numpy as np

from headrace import graph as g
from headrace.compiler.convolutions import convolve_instead_of_folding
from headrace.graph import Value
from headrace.graph.autodiff import Alias, Differentiated
from headrace.graph.core import Primitive
from headrace.graph.elementwise import Cast, Elementwise, StopGradient
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.rewrite import Pass, rule
from headrace.graph.sources import Constant, Extent
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from headrace.graph.windows import Unfold
from headrace.sizes import Size, surely_at_least

_MOST_FACTORS = 8
"""Of a power that is multiplied out. Each adds to the rounding error."""


def _uniform(x: Value) -> Value | None:
    """The single element that `x` repeats."""
    source = x.inputs[0] if isinstance(x.op, Broadcast) else x
    return source if source.size == 1 else None


def _number(x: Value) -> float | None:
    source = _uniform(x)
    return source.op.evaluate().item() if source is not None and isinstance(source.op, Constant) else None


@rule(StopGradient, Alias, Differentiated)
def drop_gradient_marks(op: Primitive, x: Value, *sources: Value) -> Value:
    return x


@rule(Extent)
def spell_out_constant_extent(op: Extent) -> Value | None:
    return g.constant(op.size, g.INT64) if isinstance(op.size, int) else None


@rule(Reshape, Broadcast, Cast, Elementwise)
def fold_constants(op: Primitive, *inputs: Value) -> Value | None:
    if not all(isinstance(x.op, Constant) and x.size == 1 for x in inputs) or op(*inputs).size != 1:
        return None
    with np.errstate(all="ignore"):
        return g.constant(op.evaluate(*(x.op.evaluate() for x in inputs)), op(*inputs).dtype)


@rule(Reshape)
def merge_reshapes(op: Reshape, x: Value) -> Value | None:
    return g.reshape(x.inputs[0], op.shape) if isinstance(x.op, Reshape) else None


@rule(Transpose)
def merge_transposes(op: Transpose, x: Value) -> Value | None:
    return g.transpose(x.inputs[0], [x.op.perm[axis] for axis in op.perm]) if isinstance(x.op, Transpose) else None


@rule(Broadcast)
def merge_broadcasts(op: Broadcast, x: Value) -> Value | None:
    return op(x.inputs[0]) if isinstance(x.op, Broadcast) else None


@rule(Slice, Pad)
def drop_whole_slice(op: Slice | Pad, x: Value) -> Value | None:
    return x if op.shape == x.shape and all(step == 1 or size == 1 for step, size in zip(op.steps, x.shape)) else None


@rule(Reshape, Transpose, Slice, Unfold)
def drop_view_of_uniform(op: Primitive, x: Value) -> Value | None:
    source = _uniform(x)
    if source is None or source is x:
        return None
    return g.broadcast(g.reshape(source, ()), op(x).shape)


@rule(Elementwise, Cast)
def compute_before_broadcasting(op: Primitive, *inputs: Value) -> Value | None:
    if not all(isinstance(x.op, Broadcast) for x in inputs):
        return None
    sources, shape = [x.inputs[0] for x in inputs], inputs[0].shape
    needed = tuple(1 if all(x.shape[axis] == 1 for x in sources) else size for axis, size in enumerate(shape))
    if needed == shape:
        return None
    return Broadcast(shape)(op(*(x if x.shape == needed else Broadcast(needed)(x) for x in sources)))


@rule(Elementwise)
def drop_neutral_operand(op: Elementwise, *inputs: Value) -> Value | None:
    neutral = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1}.get(op.name)
    if neutral is not None and _number(inputs[1]) == neutral:
        return inputs[0]
    return inputs[1] if op.name in ("add", "multiply") and _number(inputs[0]) == neutral else None


def _multiplied_out(x: Value, factors: int) -> Value:
    if factors == 1:
        return x
    root = _multiplied_out(x, factors // 2)
    return root * root * x if factors % 2 else root * root


@rule(Elementwise)
def spell_out_simple_power(op: Elementwise, *inputs: Value) -> Value | None:
    x = inputs[0]
    match _number(inputs[1]) if op.name == "power" else None:
        case 0.5:
            return g.sqrt(x)
        case float(exponent) if exponent.is_integer() and 0 < abs(exponent) <= _MOST_FACTORS:
            power = _multiplied_out(x, int(abs(exponent)))
            return power if exponent > 0 else 1 / power
        case float(exponent) if x.dtype == g.FLOAT32 and 0 < exponent % 1 < 1:
            return g.exp(g.log(x) * exponent)  # these vectorise, and a negative base has no such power anyway
    return None


def _pieces(x: Value, axis: int) -> list[tuple[int, Value]] | None:
    """The parts of `x` that are not zeros, each with where it starts on `axis`."""
    pieces: list[tuple[Size, Value]] = []
    if (
        isinstance(x.op, Pad)
        and x.op.fill == 0
        and set(x.op.steps) == {1}
        and g.resized(x.shape, axis, 0) == g.resized(x.inputs[0].shape, axis, 0)
    ):
        pieces = [(x.op.starts[axis], x.inputs[0])]
    elif x.op == Concat(axis):
        starts = accumulate((part.shape[axis] for part in x.inputs), add, initial=0)
        pieces = [(start, part) for start, part in zip(starts, x.inputs) if _number(part) != 0]
    known = [(start, part) for start, part in pieces if isinstance(start, int) and isinstance(part.shape[axis], int)]
    return known if pieces and len(known) == len(pieces) else None


@rule(Elementwise)
def join_disjoint_pads(op: Elementwise, *inputs: Value) -> Value | None:
    """The gradient of a split is a sum of padded parts, which is their concatenation."""
    if op.name != "add" or not all(isinstance(x.op, Pad | Concat) for x in inputs):
        return None
    for axis, size in enumerate(inputs[0].shape):
        a, b = (_pieces(x, axis) for x in inputs)
        if a is None or b is None:
            continue
        parts, end = [], cast(Size, 0)
        for start, part in [*sorted(a + b, key=lambda piece: piece[0]), (size, None)]:
            if not surely_at_least(start, end):
                return None
            parts += [g.full(g.resized(inputs[0].shape, axis, start - end), 0, inputs[0].dtype)] if start != end else []
            if part is not None:
                parts.append(part)
                end = start + part.shape[axis]
        return g.concat(parts, axis)
    return None


@rule(Reduce)
def drop_reduction_of_one(op: Reduce, x: Value) -> Value | None:
    return g.reshape(x, op(x).shape) if all(x.shape[axis] == 1 for axis in op.axes) else None


@rule(Contract)
def put_last_axis_in_second_operand(op: Contract, a: Value, b: Value) -> Value | None:
    """Kernels vectorise along the second operand, and a result is best vectorised along its own last axis."""
    last = op.result[-1:]
    if isinstance(a.op, Unfold):  # which stay in the first, but for the gradient of filters with a single tap
        rank = a.op.window.rank
        last = op.result[:-rank][-1:] if set(a.op.window.sizes) == {1} and op.result.endswith(op.left[-rank:]) else ""
    elif isinstance(b.op, Unfold) and set(b.op.window.sizes) != {1}:
        return Contract(op.right, op.left, op.result)(b, a)
    if last in op.right:
        return None
    return Contract(op.right, op.left, op.result)(b, a)


@rule(Transpose)
def transpose_batched_product(op: Transpose, x: Value) -> Value | None:
    """So that it is computed along the axis that ends up last, as the gradient of attention's keys should be."""
    if not isinstance(spec := x.op, Contract) or op.perm[-1] == x.rank - 1 or isinstance(x.inputs[0].op, Unfold):
        return None
    is_batched = bool(set(spec.left) & set(spec.right) & set(spec.result))
    return replace(spec, result="".join(spec.result[axis] for axis in op.perm))(*x.inputs) if is_batched else None


simplify = Pass(
    drop_gradient_marks,
    spell_out_constant_extent,
    fold_constants,
    merge_reshapes,
    merge_transposes,
    merge_broadcasts,
    drop_whole_slice,
    drop_view_of_uniform,
    compute_before_broadcasting,
    drop_neutral_operand,
    spell_out_simple_power,
    join_disjoint_pads,
    drop_reduction_of_one,
    put_last_axis_in_second_operand,
    transpose_batched_product,
    convolve_instead_of_folding,
)
