"""Primitives that move elements about, as ONNX's nodes."""

import numpy as np

from headrace.graph import Value
from headrace.graph.core import DType, measured_in
from headrace.graph.elementwise import Elementwise
from headrace.graph.indexing import Check, Gather, Permute, ReplaceRows, Scatter
from headrace.graph.reductions import identity
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose, resized
from headrace.graph.windows import Fold, Unfold, Window
from headrace.onnx.writing.arithmetic import count_to, transposed, widely
from headrace.onnx.writing.nodes import Operand, stored_as
from headrace.onnx.writing.translator import Compact, Translator, writes
from headrace.sizes import Shape, Size, largest, surely_at_least

_COMBINERS = {"add": "add", "maximum": "max", "minimum": "min"}


@writes(Reshape)
def _reshape(to: Translator, op: Reshape, out: Value, x: Value) -> str | Compact:
    if out.shape == (1,) * (out.rank - x.rank) + x.shape:  # a bias must stay a vector, to be fused
        return to.written[x]
    return to.reshape(to[x], x.shape, out.shape)


@writes(Transpose)
def _transpose(to: Translator, op: Transpose, out: Value, x: Value) -> str:
    return to.add("Transpose", to[x], perm=list(op.perm))


@writes(Concat)
def _concat(to: Translator, op: Concat, out: Value, *parts: Value) -> str:
    return to.add("Concat", *(to[part] for part in parts), axis=op.axis)


@writes(Slice)
def _slice(to: Translator, op: Slice, out: Value, x: Value) -> str:
    result, starts, steps = to[x], list(op.starts), list(map(abs, op.steps))
    if flipped := [axis for axis, step in enumerate(op.steps) if step < 0]:  # a negative end would count from the back
        result = _flipped(to, result, flipped)
        starts = [x.shape[axis] - 1 - start if axis in flipped else start for axis, start in enumerate(starts)]
    axes = [axis for axis in range(x.rank) if (starts[axis], steps[axis], op.shape[axis]) != (0, 1, x.shape[axis])]
    if not axes:
        return result
    ends = to.shape([starts[axis] + steps[axis] * op.shape[axis] for axis in axes])
    return to.add("Slice", result, to.shape([starts[axis] for axis in axes]), ends, axes, [steps[at] for at in axes])


def _flipped(to: Translator, x: Operand, axes: list[int]) -> str:
    return to.add("Slice", x, [-1] * len(axes), [-(2**63)] * len(axes), axes, [-1] * len(axes))


@writes(Pad)
def _pad(to: Translator, op: Pad, out: Value, x: Value) -> str:
    def padded(result: Operand, dtype: DType) -> str:
        shape, starts, fill = x.shape, list(op.starts), np.array(op.fill).astype(x.dtype).astype(stored_as(dtype))
        for axis, step in enumerate(op.steps):
            if step < 0:
                result, starts[axis] = _flipped(to, result, [axis]), starts[axis] + step * (shape[axis] - 1)
            if abs(step) > 1:  # each element is followed by its gap, and any excess is cut off by negative padding
                gaps = [0] * (x.rank + 1) + [(abs(step) - 1) * (at == axis + 1) for at in range(x.rank + 1)]
                result = to.add("Pad", to.add("Unsqueeze", result, [axis + 1]), gaps, fill)
                shape = resized(shape, axis, shape[axis] * abs(step))
                result = to.add("Reshape", result, to.shape(shape), allowzero=1)
        ends = [whole - start - size for whole, start, size in zip(op.shape, starts, shape)]
        return to.add("Pad", result, to.shape([*starts, *ends]), fill)

    return widely(to, x, padded)


def _visited(to: Translator, window: Window, axis: int, places: Size) -> str:
    """The position of each tap at each place, along one axis."""
    firsts = to.add("Mul", to.add("Unsqueeze", count_to(to, places), [1]), [window.strides[axis]])
    return to.add("Add", firsts, np.arange(window.sizes[axis], dtype=np.int64) * window.dilations[axis])


@writes(Unfold)
def _unfold(to: Translator, op: Unfold, out: Value, x: Value) -> str:
    result, leading = to[x], x.rank - op.window.rank
    for axis in reversed(range(op.window.rank)):
        result = to.add("Gather", result, _visited(to, op.window, axis, out.shape[leading + axis]), axis=leading + axis)
    order = [*range(leading), *range(leading, out.rank, 2), *range(leading + 1, out.rank, 2)]
    return to.name_of(transposed(to, result, order))


@writes(Fold)
def _fold(to: Translator, op: Fold, out: Value, x: Value) -> str:
    rank, leading = op.window.rank, out.rank - op.window.rank

    def folded(result: Operand, dtype: DType) -> Operand:
        order = [*range(leading), *(leading + axis + side for axis in range(rank) for side in (0, rank))]
        result, shape = transposed(to, result, order), tuple(x.shape[axis] for axis in order)
        for axis in range(leading, out.rank):
            flat = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
            index = _visited(to, op.window, axis - leading, shape[axis])
            index = to.add("Expand", to.add("Reshape", index, [-1] + [1] * (len(flat) - axis - 1)), to.shape(flat))
            updates, shape = to.reshape(result, shape, flat), resized(flat, axis, out.shape[axis])
            result = to.add("ScatterElements", filled(to, shape, 0, dtype), index, updates, axis=axis, reduction="add")
        return result

    return widely(to, x, folded)


def filled(to: Translator, shape: Shape, number: float, dtype: DType) -> str:
    return to.add("Expand", np.array(number, stored_as(dtype)), to.shape(shape))


@writes(Check)
def _check(to: Translator, op: Check, out: Value, x: Value, valid: Value) -> str | Compact:
    if not to.options.checks:
        return to.written[x]
    faults = to.add("ReduceSum", to.cast(to.add("Not", to[valid]), np.int64), keepdims=0)
    return to.unless(to.add("Greater", faults, to.scalar(0)), to[x])


def _clamped(to: Translator, index: Value, size: Size) -> str | np.ndarray:
    """Not one that must be in range, so that the runtime reports it if it is too large."""
    source, tensor = index, to.written[index].tensor
    while isinstance(source.op, Reshape | Broadcast):
        source = source.inputs[0]
    if isinstance(op := source.op, Check) and op.sizes == (size,) and source.inputs[1].op == Elementwise("bitwise_and"):
        return tensor
    return to.add("Max", to.add("Min", tensor, to.scalar(size - 1)), to.scalar(0))


@writes(Gather)
def _gather(to: Translator, op: Gather, out: Value, x: Value, index: Value) -> str:
    source, size, given = to[x], x.shape[op.axis], to.written[index].shape
    if measured_in(size) and not surely_at_least(size, 1):  # an empty axis gives zeros
        widths = to.shape([0] * x.rank + list(resized((0,) * x.rank, op.axis, largest(1 - size, 0))))
        source = widely(to, x, lambda wide, _: to.add("Pad", wide, widths))
    positions, count = _clamped(to, index, size), out.shape[op.axis]
    if (1,) * (out.rank - len(given)) + given == resized((1,) * out.rank, op.axis, count):
        return to.add("Gather", source, to.reshape(positions, given, (count,)), axis=op.axis)
    return to.add("GatherElements", source, to.add("Expand", positions, to.shape(out.shape)), axis=op.axis)


@writes(Scatter)
def _scatter(to: Translator, op: Scatter, out: Value, updates: Value, index: Value) -> str:
    def scattered(wide: Operand, dtype: DType) -> str:
        start = filled(to, resized(out.shape, op.axis, largest(op.size, 1)), identity(op.combiner, out.dtype), dtype)
        positions = to.add("Expand", _clamped(to, index, op.size), to.shape(index.shape))
        result = to.add("ScatterElements", start, positions, wide, axis=op.axis, reduction=_COMBINERS[op.combiner])
        return result if surely_at_least(op.size, 1) else to.add("Slice", result, [0], to.size(op.size), [op.axis])

    return widely(to, updates, scattered)


@writes(ReplaceRows)
def _replace_rows(to: Translator, op: ReplaceRows, out: Value, x: Value, index: Value, rows: Value) -> str:
    positions = to.add("Expand", _clamped(to, index, x.shape[0]), to.shape(index.shape))
    return to.add("ScatterND", to[x], to.add("Unsqueeze", positions, [1]), to[rows])


@writes(Permute)
def _permute(to: Translator, op: Permute, out: Value, x: Value, order: Value, inverse: Value) -> str:
    return to.add("Gather", to[x], to[order], axis=0)
