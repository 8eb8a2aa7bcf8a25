"""Reversing axes, as `x[::-1]` does."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.samples import Sample, floats, ints
from headrace.program.desc import OpDesc


@operator(
    "X -> Out",
    lod_from="",
    samples=[
        Sample(floats(5, 3, 2), axis=(0, -1)).against(lambda x: x[::-1, :, ::-1]),
        Sample(ints(4, 3), axis=(1,)).against(lambda x: x[:, ::-1]),
    ],
    rejects=[(Sample(floats(5, 3), axis=(2,)), "axis")],
)
def reverse(x: Value, *, axis: Ints) -> Value:
    """`x` backwards along each of those axes."""
    return g.flip(x, [g.axis_of(x, each) for each in axis])


@reverse.gradient_ops
def _reverse_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    [x], [out] = op.inputs["X"], op.outputs["Out"]
    return gradient_op(op, "reverse", [gradient_of(out)], gradient_of(x), axis=attribute(op, "axis"))
