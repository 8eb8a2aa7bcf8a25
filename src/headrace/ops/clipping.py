"""The norm of a whole tensor, and limiting it."""

from dataclasses import replace

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, selected
from headrace.ops.selected_rows import without_repeats
from headrace.ops.values import SelectedRows


def norm_of(x: Value) -> Value:
    return g.sqrt(g.reduce_sum(x * x))


def shrinking(x: Value, max_norm: float) -> Value:
    """The factor, at most 1, that brings the norm of `x` within `max_norm`."""
    return max_norm / g.maximum(norm_of(x), max_norm)


@operator(
    "X -> Out",
    samples=[
        Sample(floats(5, 3), max_norm=0.7),
        Sample(floats(4), max_norm=9),
        Sample(selected([2, 0, 2], exactly([[1], [3], [3]]), 3), max_norm=2.5).against(
            lambda x: exactly([[1.5], [0.0], [2.0]])
        ),
        Sample(exactly([0, 0]), max_norm=1).against(lambda x: x),
    ],
    rejects=[(Sample(floats(4), max_norm=0), "must be above 0"), (Sample(ints(4), max_norm=1), "floating-point")],
)
def clip_by_norm(x: Value | SelectedRows, *, max_norm: float) -> Value | SelectedRows:
    g.require(max_norm > 0, f"max_norm must be above 0, got {max_norm}")
    if isinstance(x, Value):
        return x * shrinking(x, max_norm)
    return replace(x, values=x.values * shrinking(without_repeats(x).values, max_norm), merged=True)


@operator("X -> Out", gradient="Out@GRAD X -> X@GRAD", lod_from="", samples=[Sample(floats(5, 3)), Sample(floats(1))])
def squared_l2_norm(x: Value) -> Value:
    return g.reshape(g.reduce_sum(x * x), (1,))
