"""The same elements under other axes.

Each operator has a second version, whose extra output XShape lets its gradient do without the input.
"""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, int32s, ints
from headrace.ops.size_inputs import Integer, Parts, axes_from, integers, of_unknown_shape
from headrace.sizes import Size, product

Definition = Callable[..., Value]


def _shaped_back(cotangent: Value, shape_holder: Value) -> Value:
    return g.reshape(cotangent, shape_holder.shape[1:])


def _two_versions(
    *,
    gradient: str = "Out@GRAD X -> X@GRAD",
    ignores: str = "",
    tensors: str = "",
    lod_from: str | None = None,
    samples: Sequence[Sample],
    rejects: Sequence[tuple[Sample, str]],
) -> Callable[[Definition], Definition]:
    """`tensors` are the slots in which the second version can take its attribute."""

    def register(function: Definition) -> Definition:
        @wraps(function)
        def with_shape(x: Value, *given: Any, **attrs: Any) -> tuple[Value, Value]:
            return function(x, *given, **attrs), g.full((0, *x.shape), 0, x.dtype)

        operator("X -> Out", gradient=gradient, ignores=ignores, lod_from=lod_from, samples=samples[:1])(function)
        second = operator(
            f"X {tensors} -> Out XShape",
            type=f"{function.__name__}2",
            gradient="Out@GRAD XShape -> X@GRAD",
            ignores=ignores,
            lod_from=lod_from,
            samples=samples,
            rejects=rejects,
        )(with_shape)
        if tensors:  # which the gradient operator does not list, so it cannot be derived
            second.gradient(_shaped_back)
        return function

    return register


def _resolved(x: Value, shape: Sequence[Integer]) -> list[Size]:
    """Any 0 or -1 that comes from the data is replaced as the step runs."""
    scalars = [g.as_value(size, g.INT64) for size in shape]
    scalars[: x.rank] = [g.where(g.equal(size, 0), kept, size) for size, kept in zip(scalars, x.shape)]
    rest = g.floor_divide(x.size, g.absolute(reduce(Value.__mul__, scalars, g.constant(1, g.INT64))))
    return [
        g.measure(g.where(g.equal(scalar, -1), rest, scalar)) if isinstance(size, Value) else size
        for size, scalar in zip(shape, scalars)
    ]


@_two_versions(
    gradient="Out Out@GRAD X -> X@GRAD",
    ignores="inplace",
    tensors="Shape? ShapeTensor[]?",
    samples=[
        Sample(floats(5, 3, 4), shape=(0, -1, 2)),
        Sample(floats(5, 3, 4), shape=(-1, 6)),
        Sample(floats(2, 3), shape=(2, 3)),
        Sample(ints(2, 3), shape=(3, 1, 2)),
        Sample(floats(2, 3, 4), int32s(0, -1, 6)),
        Sample(floats(2, 3, 4), None, [int32s(8), int32s(3)], shape=(-1, 3)),
    ],
    rejects=[
        (Sample(floats(2, 3), shape=(4, -1)), "cannot reshape float32[2, 3] to [4, -1]"),
        (Sample(floats(2, 3), shape=(5,)), "cannot reshape"),
        (Sample(floats(2, 3), shape=(-1, -1)), "at most one -1"),
        (Sample(floats(2, 3), shape=(-2, -3)), "no other negative size"),
        (Sample(floats(6), shape=(6, 0)), "has no axis 1"),
    ],
)
def reshape(x: Value, whole: Value | None = None, parts: Parts = (), *, shape: Ints = ()) -> Value:
    """A 0 in `shape` keeps that size of `x`, and a -1 takes what is left."""
    sizes = _resolved(x, integers(shape, whole, parts))
    valid = len(sizes) > 0 and sizes.count(-1) <= 1 and all(size == -1 or g.size_at_least(size, 0) for size in sizes)
    g.require(valid, f"shape needs sizes, with at most one -1 and no other negative size; got {sizes}")
    kept = [g.axis_of(x, axis) for axis, size in enumerate(sizes) if size == 0]
    # Leaving the kept sizes out of the division lets them be 0.
    rest = product(size for axis, size in enumerate(x.shape) if axis not in kept)
    given = product(size for size in sizes if size not in (0, -1))
    g.require(-1 not in sizes or g.sizes_equal(rest % given, 0), f"cannot reshape {x} to {sizes}")
    return g.reshape(x, [x.shape[at] if n == 0 else rest // given if n == -1 else n for at, n in enumerate(sizes)])


@_two_versions(
    gradient="Out Out@GRAD X -> X@GRAD",
    ignores="data_format",
    lod_from="",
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
    tensors="AxesTensor? AxesTensorList[]?",
    samples=[
        Sample(floats(5, 3), axes=(1,)),
        Sample(floats(2, 3), axes=(0, -1, 1)),
        Sample(ints(2, 3), axes=(2, 0)),
    ],
    rejects=[
        (Sample(floats(2, 3), axes=(3,)), "cannot insert axis 3"),
        (Sample(floats(2, 3), int32s(1)), "an axis cannot depend on the data"),
    ],
)
def unsqueeze(x: Value, whole: Value | None = None, parts: Parts = (), *, axes: Ints = ()) -> Value:
    """Inserts axes of size 1, one after another."""
    if (inserted := axes_from(axes, whole, parts)) is None:
        return of_unknown_shape(x, x.rank + len(integers(axes, whole, parts)))
    shape = list(x.shape)
    for axis in inserted:
        g.require(-len(shape) - 1 <= axis <= len(shape), f"cannot insert axis {axis} into {shape}")
        shape.insert(axis % (len(shape) + 1), 1)
    return g.reshape(x, shape)


@operator(
    "X -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(1, 1)).against(lambda x: x.reshape(()))],
    rejects=[(Sample(floats(2)), "needs one number")],
)
def headrace_scalar(x: Value) -> Value:
    """The one element of `x`, with no axes. None of Fluid's operators gives such a tensor."""
    g.require(g.sizes_equal(x.size, 1), f"needs one number, got {x}")
    return g.reshape(x, ())
