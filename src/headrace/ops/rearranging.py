"""Rolling, flipping and repeating axes."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints, Longs
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.indexing import expand
from headrace.ops.joining import unstack
from headrace.ops.samples import Sample, bools, floats, ints
from headrace.program.desc import GRAD, OpDesc
from headrace.sizes import Size, largest


@operator(
    "X -> Out",
    samples=[Sample(floats(5, 3, 2), dims=(0, -1)), Sample(bools(4, 3), dims=(1,))],
    rejects=[(Sample(floats(5, 3), dims=(2,)), "has no axis 2")],
)
def flip(x: Value, *, dims: Ints) -> Value:
    return g.flip(x, [g.axis_of(x, axis) for axis in dims])


@flip.gradient_ops
def _flip_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    [x], [out] = op.inputs["X"], op.outputs["Out"]
    return gradient_op(op, "flip", [gradient_of(out)], gradient_of(x), dims=attribute(op, "dims"))


def rolled(x: Value, axis: int, shift: int) -> Value:
    size = x.shape[g.axis_of(x, axis)]
    return g.slice_axis(g.concat([x, x], axis), axis, -shift % largest(size, 1), size)


@operator(
    "X -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(5, 3, 4), shifts=(2, -7), dims=(0, -1)), Sample(ints(3, 2), shifts=(3,), dims=(0,))],
    rejects=[(Sample(floats(2, 3), shifts=(1, 1), dims=(0,)), "a shift for each axis")],
)
def roll(x: Value, *, shifts: Longs = (), dims: Longs = ()) -> Value:
    g.require(len(shifts) == len(dims), f"needs a shift for each axis in dims, got {list(shifts)} for {list(dims)}")
    for axis, shift in zip(dims, shifts):
        x = rolled(x, axis, shift)
    return x


@operator(
    "X target_tensor -> Out",
    gradient="Out@GRAD X target_tensor -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(5, 1, 2), floats(5, 3, 6)), Sample(ints(1, 3), ints(4, 3))],
    rejects=[(Sample(floats(2), floats(3)), "cannot tile"), (Sample(floats(2), floats(2, 2)), "cannot tile")],
)
def expand_as(x: Value, target: Value) -> Value:
    """`x` tiled to the shape of `target`."""
    message = f"cannot tile {x} to the shape of {target}"

    def times(size: Size, wanted: Size) -> Size:
        g.require(g.sizes_equal(wanted // largest(size, 1) * size, wanted), message)
        return 1 if size == wanted else wanted // largest(size, 1)

    g.require(x.rank == target.rank, message)
    return g.reshape(expand(x, expand_times=list(map(times, x.shape, target.shape))), target.shape)


@operator(
    "X[] -> Out[]",
    gradient="Out@GRAD[] X[] -> X@GRAD[]",
    lod_from="",
    samples=[Sample([floats(5), floats(3), floats(2)]), Sample([ints(2), ints(4)])],
    rejects=[(Sample([floats(2), floats(2, 2)]), "needs vectors")],
)
def meshgrid(xs: list[Value]) -> list[Value]:
    """Each vector along its own axis, repeated along those of the others."""
    g.require(all(x.rank == 1 for x in xs), f"needs vectors, got {', '.join(map(str, xs))}")
    return [g.broadcast(g.along_axis(x, axis, len(xs)), [each.size for each in xs]) for axis, x in enumerate(xs)]


@operator("X -> Out[]", samples=[Sample(floats(5, 3, 2), axis=1), Sample(ints(2, 3))])
def unbind(x: Value, *, axis: int = 0) -> list[Value]:
    parts: list[Value] = unstack(x, axis=axis, num=g.fixed(x.shape[g.axis_of(x, axis)]))
    return parts


@unbind.gradient_ops
def _unbind_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """Like that of `split`, it reads the gradient of every part."""
    parts = [name + GRAD for name in op.outputs["Out"]]
    stacking = gradient_op(op, "stack", parts, gradient_of(op.inputs["X"][0]), axis=attribute(op, "axis"))
    for each in stacking:
        each.outputs["Y"] = each.outputs.pop("Out")
    return stacking
