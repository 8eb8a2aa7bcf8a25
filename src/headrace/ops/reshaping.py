"""The same elements under other axes.

Each operator has a second version, whose extra output XShape lets its gradient do without the input.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ints
from headrace.sizes import Size, product

Definition = Callable[..., Value]


def _two_versions(
    *,
    gradient: str = "Out@GRAD X -> X@GRAD",
    ignores: str = "",
    samples: Sequence[Sample],
    rejects: Sequence[tuple[Sample, str]],
) -> Callable[[Definition], Definition]:
    def register(function: Definition) -> Definition:
        @wraps(function)
        def with_shape(x: Value, **attrs: Any) -> tuple[Value, Value]:
            return function(x, **attrs), g.full((0, *x.shape), 0, x.dtype)

        operator("X -> Out", gradient=gradient, ignores=ignores, samples=samples[:1])(function)
        operator(
            "X -> Out XShape",
            type=f"{function.__name__}2",
            gradient="Out@GRAD XShape -> X@GRAD",
            ignores=ignores,
            samples=samples,
            rejects=rejects,
        )(with_shape)
        return function

    return register


@_two_versions(
    gradient="Out Out@GRAD X -> X@GRAD",
    ignores="inplace",
    samples=[
        Sample(floats(5, 3, 4), shape=(0, -1, 2)),
        Sample(floats(5, 3, 4), shape=(-1, 6)),
        Sample(floats(2, 3), shape=(2, 3)),
        Sample(ints(2, 3), shape=(3, 1, 2)),
    ],
    rejects=[
        (Sample(floats(2, 3), shape=(4, -1)), "cannot reshape float32[2, 3] to [4, -1]"),
        (Sample(floats(2, 3), shape=(5,)), "cannot reshape"),
        (Sample(floats(2, 3), shape=(-1, -1)), "at most one -1"),
        (Sample(floats(2, 3), shape=(-2, -3)), "no other negative size"),
        (Sample(floats(6), shape=(6, 0)), "has no axis 1"),
    ],
)
def reshape(x: Value, *, shape: Ints = ()) -> Value:
    """A 0 in `shape` keeps that size of `x`, and a -1 takes what is left."""
    valid = len(shape) > 0 and shape.count(-1) <= 1 and min(shape) >= -1
    g.require(valid, f"shape needs sizes, with at most one -1 and no other negative size; got {list(shape)}")
    kept = [g.axis_of(x, axis) for axis, size in enumerate(shape) if size == 0]
    # Leaving the kept sizes out of the division lets them be 0.
    rest = product(size for axis, size in enumerate(x.shape) if axis not in kept)
    given = product(size for size in shape if size > 0)
    g.require(g.sizes_equal(rest % given, 0), f"cannot reshape {x} to {list(shape)}")
    sizes = [x.shape[axis] if size == 0 else rest // given if size < 0 else size for axis, size in enumerate(shape)]
    return g.reshape(x, sizes)


@_two_versions(
    gradient="Out Out@GRAD X -> X@GRAD",
    ignores="data_format",
    samples=[Sample(floats(5, 3, 4), axis=(1, 2, 0)), Sample(ints(2, 3), axis=(1, 0))],
    rejects=[(Sample(floats(2, 3), axis=(0, 0)), "is not an order of the axes")],
)
def transpose(x: Value, *, axis: Ints) -> Value:
    return g.transpose(x, [g.axis_of(x, each) for each in axis])


@_two_versions(
    samples=[Sample(floats(5, 3, 4)), *(Sample(floats(2, 3, 4), axis=axis) for axis in (0, 2, 3))],
    rejects=[(Sample(floats(2, 3), axis=3), "after 3 axes")],
)
def flatten(x: Value, *, axis: int = 1) -> Value:
    g.require(0 <= axis <= x.rank, f"cannot flatten {x} after {axis} axes")
    return g.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


def _is_one(size: Size) -> bool:
    # An open question is answered yes while a Program is built, so this way round an unknown size is not 1.
    return not g.size_at_least(size, 2) and g.sizes_equal(size, 1)


@_two_versions(
    samples=[
        Sample(floats(5, 1, 3, 1), axes=(-1,)),
        Sample(floats(5, 1, 3, 1)),
        Sample(ints(1, 3, 1), axes=(0, 2)),
    ],
    rejects=[(Sample(floats(1, 3), axes=(1,)), "axis 1 of float32[1, 3] does not have size 1")],
)
def squeeze(x: Value, *, axes: Ints = ()) -> Value:
    """Drops `axes`, or by default every axis of size 1."""
    dropped = [g.axis_of(x, axis) for axis in axes] or [axis for axis, size in enumerate(x.shape) if _is_one(size)]
    for axis in dropped:
        g.require(g.sizes_equal(x.shape[axis], 1), f"axis {axis} of {x} does not have size 1")
    return g.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@_two_versions(
    samples=[
        Sample(floats(5, 3), axes=(1,)),
        Sample(floats(2, 3), axes=(0, -1, 1)),
        Sample(ints(2, 3), axes=(2, 0)),
    ],
    rejects=[(Sample(floats(2, 3), axes=(3,)), "cannot insert axis 3")],
)
def unsqueeze(x: Value, *, axes: Ints = ()) -> Value:
    """Inserts axes of size 1, one after another."""
    shape = list(x.shape)
    for axis in axes:
        g.require(-len(shape) - 1 <= axis <= len(shape), f"cannot insert axis {axis} into {shape}")
        shape.insert(axis % (len(shape) + 1), 1)
    return g.reshape(x, shape)
