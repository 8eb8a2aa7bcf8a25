"""Joining tensors, and cutting them apart."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.reshaping import squeeze, unsqueeze
from headrace.ops.samples import Sample, floats, ints
from headrace.program.desc import GRAD, OpDesc

MAX_PARTS = 2**16
"""Each part of a split is a variable of the program."""


@operator(
    "X[] -> Out",
    gradient="Out@GRAD X[] -> X@GRAD[]",
    ignores="num sections",  # Fluid copies them from a split to the concat that is its gradient
    samples=[
        Sample([floats(5, 2, 3), floats(5, 1, 3), floats(5, 4, 3)], axis=1),
        Sample([floats(2, 3), floats(4, 3)]),
        Sample([floats(2, 3)]),
        Sample([ints(2, 1), ints(2, 3)], axis=-1),
    ],
    rejects=[(Sample([floats(2, 3), floats(2, 4)]), "cannot join float32[2, 3] and float32[2, 4] along axis 0")],
)
def concat(xs: list[Value], *, axis: int = 0) -> Value:
    return g.concat(xs, axis)


@operator(
    "X -> Out[]",
    samples=[
        Sample(floats(5, 7), sections=(2, -1, 1), axis=1),
        Sample(floats(6, 2), num=3),
        Sample(ints(2, 3), sections=(1, 2), axis=1),
    ],
    rejects=[
        (Sample(floats(5), num=2), "into 2 equal parts"),
        (Sample(floats(5), sections=(2, 2)), "into [2, 2]"),
        (Sample(floats(5), sections=(6, -1)), "into [6, -1]"),
        (Sample(floats(5), sections=(-1, -1)), "at most one -1"),
        (Sample(floats(0), num=2**30), "cannot make more than"),
        (Sample(floats(5)), "needs a positive num, or sections"),
    ],
)
def split(x: Value, *, sections: Ints = (), num: int = 0, axis: int = 0) -> list[Value]:
    """Into `num` equal parts, or else into `sections`, where a -1 takes what is left."""
    size = x.shape[g.axis_of(x, axis)]
    g.require(num <= MAX_PARTS, f"cannot make more than {MAX_PARTS} parts, got {num}")
    if num > 0:
        g.require(g.sizes_equal(size % num, 0), f"cannot split axis {axis} of {x} into {num} equal parts")
        return g.split(x, [size // num] * num, axis)
    valid = len(sections) > 0 and sections.count(-1) <= 1 and min(sections) >= -1
    g.require(valid, f"needs a positive num, or sections with at most one -1; got {num} and {list(sections)}")
    rest = size - sum(section for section in sections if section > 0)
    g.require(g.size_at_least(rest, 0), f"cannot split axis {axis} of {x} into {list(sections)}")
    return g.split(x, [rest if section < 0 else section for section in sections], axis)


@split.gradient_ops
def _split_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """Reads the gradient of every part: the backward pass makes zeros for one that is unused or stopped."""
    parts = [name + GRAD for name in op.outputs["Out"]]
    return gradient_op(op, "concat", parts, gradient_of(op.inputs["X"][0]), axis=attribute(op, "axis"))


@operator(
    "X[] -> Y",
    gradient="Y@GRAD -> X@GRAD[]",
    samples=[Sample([floats(5, 3)] * 3, axis=1), Sample([floats(2, 3)] * 2), Sample([ints(2, 3)] * 2, axis=-1)],
    rejects=[(Sample([floats(2, 3), floats(3, 3)]), "cannot join")],
)
def stack(xs: list[Value], *, axis: int = 0) -> Value:
    return g.concat([unsqueeze(x, axes=(axis,)) for x in xs], axis)


@stack.gradient
def _stack_gradient(cotangent: Value, *, axis: int = 0) -> list[Value]:
    count = g.fixed(cotangent.shape[g.axis_of(cotangent, axis)])
    return [squeeze(part, axes=(axis,)) for part in g.split(cotangent, [1] * count, axis)]
