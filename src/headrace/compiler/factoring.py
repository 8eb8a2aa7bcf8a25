"""Moves a *factor* through views. It has the rank of the value that it scales, and size 1 wherever it does not vary."""

from headrace import graph as g
from headrace.compiler.structure import real_axes, reshape_groups
from headrace.graph import Value
from headrace.graph.reductions import Contract
from headrace.graph.views import Broadcast
from headrace.sizes import Shape


def as_factor(x: Value) -> Value:
    """What `x` repeats."""
    return x.inputs[0] if isinstance(x.op, Broadcast) else x


def reshaped(factor: Value, old: Shape, new: Shape) -> Value | None:
    """The factor of a value that goes from one shape to the other. None if it varies along only a part of an axis."""
    shape: Shape = (1,) * len(new)
    for olds, news in reshape_groups(old, new):
        varying = [axis for axis in olds if factor.shape[axis] != 1]
        if varying and len(varying) != len(olds):
            return None
        shape = tuple(new[axis] if varying and axis in news else size for axis, size in enumerate(shape))
    return g.reshape(factor, shape)


def relettered(factor: Value, old: str, new: str) -> Value | None:
    """From one term of a contraction to another. None if it varies along an axis which that lacks."""
    letters = [old[axis] for axis in real_axes(factor.shape)]
    if not set(letters) <= set(new):
        return None
    ordered = g.transpose(factor, sorted(range(factor.rank), key=lambda axis: new.find(old[axis])))
    return g.reshape(ordered, [factor.shape[old.index(letter)] if letter in letters else 1 for letter in new])


def product_with(op: Contract, a: Value, b: Value, factor: Value) -> Value | None:
    """The contraction times a factor, which the second operand takes."""
    moved = relettered(factor, op.result, op.right)
    return None if moved is None else op(a, b * moved)
