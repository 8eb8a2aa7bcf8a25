"""Joining tensors, and cutting them apart."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.reshaping import squeeze, unsqueeze
from headrace.ops.samples import Sample, floats, int32s, ints, ragged
from headrace.ops.size_inputs import Integer, Parts, axes_from, integers, of_unknown_shape
from headrace.ops.values import Ragged, end_to_end
from headrace.program.desc import GRAD, OpDesc
from headrace.sizes import Size, total

MAX_PARTS = 2**16
"""Each part of a split is a variable of the program."""


@operator(
    "X[] AxisTensor? -> Out",
    gradient="AxisTensor? Out@GRAD X[] -> X@GRAD[]",
    ignores="num sections",  # Fluid copies them from a split to the concat that is its gradient
    samples=[
        Sample([floats(5, 2, 3), floats(5, 1, 3), floats(5, 4, 3)], axis=1),
        Sample([floats(2, 3), floats(4, 3)]),
        Sample([floats(2, 3)]),
        Sample([ints(2, 1), ints(2, 3)], axis=-1),
        Sample([ragged([2, 0, 1], floats(3, 2)), floats(3, 1)], axis=1),
        Sample([floats(3, 1), ragged([2, 1], floats(3, 2))], axis=1),
        Sample([ragged([2, 1], ragged([1, 0, 2], floats(3, 2))), ragged([2], ragged([3, 1], floats(4, 2)))]),
    ],
    rejects=[(Sample([floats(2, 3), floats(2, 4)]), "cannot join float32[2, 3] and float32[2, 4] along axis 0")],
)
def concat(xs: list[Value | Ragged], given_axis: Value | None = None, *, axis: int = 0) -> Value | Ragged:
    """On the first axis, batches of sequences join into one batch. On another, the first input's offsets stay."""
    tensors = [x.values if isinstance(x, Ragged) else x for x in xs]
    if (axes := axes_from([axis], given_axis)) is None:
        return of_unknown_shape(tensors[0], tensors[0].rank)
    joined = g.concat(tensors, axes[0])
    if not isinstance(xs[0], Ragged):
        return joined
    if g.axis_of(joined, axes[0]) > 0:
        return xs[0].holding(joined)
    alike = [x.levels for x in xs if isinstance(x, Ragged) and len(x.levels) == len(xs[0].levels)]
    return Ragged(joined, tuple(map(end_to_end, zip(*alike)))) if len(alike) == len(xs) else joined


@operator(
    "X AxisTensor? SectionsTensorList[]? -> Out[]",
    samples=[
        Sample(floats(5, 7), sections=(2, -1, 1), axis=1),
        Sample(floats(6, 2), num=3),
        Sample(ints(2, 3), sections=(1, 2), axis=1),
        Sample(floats(2, 7), None, [int32s(2), int32s(-1)], sections=(-1, -1), axis=1),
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
def split(
    x: Value, given_axis: Value | None = None, parts: Parts = (), *, sections: Ints = (), num: int = 0, axis: int = 0
) -> list[Value]:
    """Into `num` equal parts, or else into `sections`, where a -1 takes what is left."""
    g.require(num <= MAX_PARTS, f"cannot make more than {MAX_PARTS} parts, got {num}")
    if (axes := axes_from([axis], given_axis)) is None:
        return [of_unknown_shape(x, x.rank) for _ in range(num or len(parts or sections))]
    axis = axes[0]
    size = x.shape[g.axis_of(x, axis)]
    if num > 0:
        g.require(g.sizes_equal(size % num, 0), f"cannot split axis {axis} of {x} into {num} equal parts")
        return g.split(x, [size // num] * num, axis)
    widths = _resolved(size, integers(sections, None, parts))
    valid = len(widths) > 0 and widths.count(-1) <= 1 and all(n == -1 or g.size_at_least(n, 0) for n in widths)
    g.require(valid, f"needs a positive num, or sections with at most one -1; got {num} and {widths}")
    rest = size - total(width for width in widths if width != -1)
    g.require(g.size_at_least(rest, 0), f"cannot split axis {axis} of {x} into {widths}")
    return g.split(x, [rest if width == -1 else width for width in widths], axis)


def _resolved(size: Size, widths: list[Integer]) -> list[Size]:
    """A -1 that comes from the data is replaced as the step runs."""
    rest = size - sum(g.maximum(g.as_value(width, g.INT64), 0) for width in widths)
    return [g.measure(g.where(g.equal(n, -1), rest, n)) if isinstance(n, Value) else n for n in widths]


@split.gradient_ops
def _split_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """Reads the gradient of every part: the backward pass makes zeros for one that is unused or stopped."""
    parts = [name + GRAD for name in op.outputs["Out"]]
    joining = gradient_op(op, "concat", parts, gradient_of(op.inputs["X"][0]), axis=attribute(op, "axis"))
    if joining and op.inputs.get("AxisTensor"):
        joining[0].inputs["AxisTensor"] = list(op.inputs["AxisTensor"])
    return joining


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
    parts: list[Value] = unstack(cotangent, axis=axis, num=g.fixed(cotangent.shape[g.axis_of(cotangent, axis)]))
    return parts


@operator(
    "X -> Y[]",
    gradient="Y@GRAD[] -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(5, 3), axis=1, num=3), Sample(floats(2, 3, 2), num=2), Sample(ints(3, 2), axis=-1, num=2)],
    rejects=[(Sample(floats(2, 3), num=3), "cannot take axis 0 of float32[2, 3] apart into 3")],
)
def unstack(x: Value, *, axis: int = 0, num: int) -> list[Value]:
    fits = num <= MAX_PARTS and g.sizes_equal(x.shape[g.axis_of(x, axis)], num)
    g.require(fits, f"cannot take axis {axis} of {x} apart into {num}")
    return [squeeze(part, axes=(axis,)) for part in g.split(x, [1] * num, axis)]


@unstack.gradient
def _unstack_gradient(cotangents: list[Value | None], *, axis: int = 0) -> Value:
    like = next(each for each in cotangents if each is not None)
    stacked: Value = stack([g.zeros_like(like) if each is None else each for each in cotangents], axis=axis)
    return stacked
