"""Progressions and running sums."""

from collections.abc import Callable

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.samples import Sample, exactly, floats, int32s, ints
from headrace.program.desc import OpDesc
from headrace.sizes import Size, ceil_div, largest


def _length(start: Value, end: Value, step: Value) -> Size:
    match g.known_integers(end - start), g.known_integers(step):
        case [span], [int(stride)] if stride != 0:
            return largest(ceil_div(span if stride > 0 else -span, abs(stride)), 0)
    step = g.check(step, ~g.equal(step, 0), "the step cannot be {value}")
    if step.dtype.kind != "f":
        return g.measure(g.maximum(-g.floor_divide(start - end, step), 0))
    count = g.maximum(-g.floor((start - end) / step), 0)
    return g.measure(g.cast(g.check(count, count < 2.0**31, "cannot make {value} elements"), g.INT64))


def _bounds(start: float, end: float, step: float, dtype: str = "float32") -> Sample:
    return Sample(*(exactly([each], dtype) for each in (start, end, step)))


@operator(
    "Start End Step -> Out",
    type="range",
    lod_from="",
    samples=[
        _bounds(1, 11, 3, "int64"),
        _bounds(5, -2, -2, "int32"),
        _bounds(0.5, 2, 0.25),
        _bounds(1, 0, -0.3),
        _bounds(3, 1, 1, "int64").against(lambda *_: np.arange(3, 1)),
    ],
    rejects=[
        (_bounds(0, 3, 0, "int64"), "the step cannot be 0"),
        (_bounds(0, np.inf, 1), "cannot make inf elements"),
        (Sample(ints(2), ints(1), ints(1)), "must each be one number"),
    ],
)
def progression(start: Value, end: Value, step: Value) -> Value:
    """`numpy.arange`."""
    g.require(all(g.sizes_equal(x.size, 1) for x in (start, end, step)), "start, end and step must each be one number")
    start, end, step = (g.reshape(x, ()) for x in (start, end, step))
    return start + g.cast(g.iota([_length(start, end, step)], 0), start.dtype) * step


@operator(
    "Start Stop Num -> Out",
    lod_from="",
    samples=[
        Sample(exactly([0.5]), exactly([-3]), int32s(8)),
        Sample(exactly([2], "float64"), exactly([7], "float64"), int32s(1)),
        Sample(np.array([0]), np.array([10]), int32s(4)).against(lambda *_: np.array([0, 3, 6, 10])),
    ],
    rejects=[(Sample(floats(2), floats(1), int32s(3)), "must each be one number")],
)
def linspace(start: Value, stop: Value, num: Value) -> Value:
    """`numpy.linspace`, which ends at `stop` exactly."""
    g.require(all(g.sizes_equal(x.size, 1) for x in (start, stop)), "start and stop must each be one number")
    count = g.measure(num)
    g.require(g.size_at_least(count, 1), f"num must be positive, got {count}")
    first, last = (g.cast(g.reshape(x, ()), g.FLOAT64) for x in (start, stop))
    places, gaps = g.iota([count], 0), largest(count - 1, 1)
    between = first + g.cast(places, g.FLOAT64) * ((last - first) / gaps)
    return g.cast(g.where(g.equal(places, gaps), last, between), start.dtype)


@operator(
    "X -> Out",
    samples=[
        Sample(floats(5, 3)),
        Sample(floats(4, 3, 2), axis=1, exclusive=True),
        Sample(floats(4, 3), axis=0, reverse=True),
        Sample(ints(2, 4), exclusive=True, reverse=True),
    ],
    rejects=[(Sample(floats(2, 3), axis=2), "has no axis 2")],
)
def cumsum(x: Value, *, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Value:
    """With `exclusive`, each sum leaves out its own element. With `reverse`, they start at the far end."""
    flipped = [x.rank - 1] if reverse else []
    rows = g.flip(g.move_axis(x, axis, -1), flipped)
    if exclusive:
        rows = g.slice_axis(g.pad(rows, [(1, 0)]), -1, 0, rows.shape[-1])
    return g.move_axis(g.flip(g.cumulative_sum(rows), flipped), -1, axis)


@cumsum.gradient_ops
def _cumsum_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    [x], [out] = op.inputs["X"], op.outputs["Out"]
    kept = {name: attribute(op, name) for name in ("axis", "exclusive")}
    return gradient_op(op, "cumsum", [gradient_of(out)], gradient_of(x), reverse=not attribute(op, "reverse"), **kept)
