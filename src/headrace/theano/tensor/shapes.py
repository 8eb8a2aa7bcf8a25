"""Shapes, and moving elements about."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.sizes import Size, product
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.sketches import get_vector_length, known_integer
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.type import integer_dtypes, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def axis_of(rank: int, axis: Any) -> int:
    """Counted from the front."""
    number = known_integer(axis) if isinstance(axis, Variable) else axis
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number.item()
    if not isinstance(number, Integral):
        raise problem(TypeError, f"an axis must be an integer that is known beforehand, got {axis!r}")
    if not -rank <= int(number) < rank:
        raise problem(ValueError, f"there is no axis {number} among {rank}")
    return int(number) % rank


def integer_scalar(given: Any, what: str) -> TensorVariable:
    x = as_tensor_variable(given)
    if x.dtype not in [*integer_dtypes, "bool"] or x.ndim:
        hint = "divide with //, or cast it" if x.type.is_float else ""
        raise problem(TypeError, f"{what} must be one integer, but {x} is a {x.type}", hint)
    return x


def sizes_in(shape: Any, ndim: int | None = None) -> list[TensorVariable]:
    """From a list, a vector or one number."""
    if isinstance(shape, TensorVariable) and shape.ndim == 1 and not isinstance(shape, Constant):
        shape = [shape[at] for at in range(get_vector_length(shape) if ndim is None else ndim)]
    elif not isinstance(shape, list | tuple):
        shape = [shape] if as_tensor_variable(shape).ndim == 0 else list(as_tensor_variable(shape).data)
    if ndim is not None and len(shape) != ndim:
        raise problem(ValueError, f"ndim is {ndim}, but the shape has {len(shape)} sizes")
    return [integer_scalar(each, "a size") for each in shape]


def pattern_of(sizes: Iterable[Variable]) -> list[bool]:
    return [known_integer(each) == 1 for each in sizes]


def size_from(x: Value) -> Size:
    size = g.measure(g.cast(x, g.INT64))
    g.require(g.size_at_least(size, 0), f"a size cannot be {size}")
    return size


def _shape(x: Value) -> Value:
    sizes = [g.reshape(g.as_value(size, g.INT64), [1]) for size in x.shape]
    return g.concat(sizes, 0) if sizes else g.constant([], g.INT64)


def shape(x: Any) -> TensorVariable:
    x = as_tensor_variable(x)
    return apply(_shape, [x], "int64", [False])


def _reshape(x: Value, *sizes: Value) -> Value:
    numbers = [g.cast(each, g.INT64) for each in sizes]
    known = [g.known_integers(each) for each in numbers]
    if all(known) or [-1] in known:
        return g.reshape(x, [-1 if each == [-1] else size_from(number) for each, number in zip(known, numbers)])
    rest = g.as_value(1, g.INT64)  # any of those that are fed may be the -1
    for number in numbers:
        rest = rest * g.where(g.equal(number, -1), 1, number)
    left = g.floor_divide(g.as_value(x.size, g.INT64), rest)
    return g.reshape(x, [size_from(n if each else g.where(g.equal(n, -1), left, n)) for each, n in zip(known, numbers)])


def reshape(x: Any, newshape: Any, ndim: int | None = None) -> TensorVariable:
    x, sizes = as_tensor_variable(x), sizes_in(newshape, ndim)
    return apply(_reshape, [x, *sizes], x.dtype, pattern_of(sizes))


def _flatten(x: Value, *, ndim: int) -> Value:
    return g.reshape(x, (*x.shape[: ndim - 1], product(x.shape[ndim - 1 :])))


def flatten(x: Any, ndim: int | None = None, outdim: int | None = None) -> TensorVariable:
    x, rank = as_tensor_variable(x), next(each for each in (ndim, outdim, 1) if each is not None)
    if not 1 <= rank <= max(x.ndim, 1):
        raise problem(ValueError, f"cannot flatten {x.ndim} axes to {rank}")
    return apply(_flatten, [x], x.dtype, (*x.broadcastable[: rank - 1], all(x.broadcastable[rank - 1 :])), ndim=rank)


def _dimshuffle(x: Value, *, order: tuple[int | str, ...]) -> Value:
    kept = [axis for axis in order if isinstance(axis, int)]
    moved = g.transpose(x, kept + [axis for axis in range(x.rank) if axis not in kept])
    return g.reshape(moved, [x.shape[axis] if isinstance(axis, int) else 1 for axis in order])


def dimshuffle(x: Any, pattern: Iterable[Any]) -> TensorVariable:
    x = as_tensor_variable(x)
    order = tuple("x" if isinstance(each, str) and each == "x" else axis_of(x.ndim, each) for each in pattern)
    for axis, is_one in enumerate(x.broadcastable):
        if order.count(axis) > 1 or not (axis in order or is_one):
            raise problem(ValueError, f"{order} repeats axis {axis}, or drops it though it is not broadcastable")
    return apply(_dimshuffle, [x], x.dtype, [isinstance(at, str) or x.broadcastable[at] for at in order], order=order)


def transpose(x: Any, axes: Sequence[int] | None = None) -> TensorVariable:
    x = as_tensor_variable(x)
    return dimshuffle(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(y: Any, axis1: int, axis2: int) -> TensorVariable:
    y = as_tensor_variable(y)
    a, b = axis_of(y.ndim, axis1), axis_of(y.ndim, axis2)
    return dimshuffle(y, [{a: b, b: a}.get(axis, axis) for axis in range(y.ndim)])


def shape_padleft(t: Any, n_ones: int = 1) -> TensorVariable:
    return dimshuffle(t, ["x"] * n_ones + list(range(as_tensor_variable(t).ndim)))


def shape_padright(t: Any, n_ones: int = 1) -> TensorVariable:
    return dimshuffle(t, list(range(as_tensor_variable(t).ndim)) + ["x"] * n_ones)


def shape_padaxis(t: Any, axis: int) -> TensorVariable:
    order: list[Any] = list(range(as_tensor_variable(t).ndim))
    order.insert(axis_of(len(order) + 1, axis), "x")
    return dimshuffle(t, order)


def squeeze(x: Any) -> TensorVariable:
    return dimshuffle(x, [axis for axis, is_one in enumerate(as_tensor_variable(x).broadcastable) if not is_one])


def _rebroadcast(x: Value) -> Value:
    return x


def patternbroadcast(x: Any, broadcastable: Iterable[Any]) -> TensorVariable:
    x, pattern = as_tensor_variable(x), tuple(map(bool, broadcastable))
    if len(pattern) != x.ndim:
        raise problem(ValueError, f"the pattern {pattern} does not fit the {x.ndim} axes of {x}")
    return x if pattern == x.broadcastable else apply(_rebroadcast, [x], x.dtype, pattern)


def _with_axes(x: Any, axes: Iterable[int], are_one: bool) -> TensorVariable:
    x = as_tensor_variable(x)
    chosen = {axis_of(x.ndim, axis) for axis in axes}
    return patternbroadcast(x, [are_one if axis in chosen else is_one for axis, is_one in enumerate(x.broadcastable)])


def addbroadcast(x: Any, *axes: int) -> TensorVariable:
    return _with_axes(x, axes, True)


def unbroadcast(x: Any, *axes: int) -> TensorVariable:
    return _with_axes(x, axes, False)


def _join(*parts: Value, axis: int) -> Value:
    return g.concat(parts, axis)


def join(axis: Any, *tensors: Any) -> TensorVariable:
    parts = list(map(as_tensor_variable, tensors))
    if len({part.ndim for part in parts}) != 1 or not parts[0].ndim:
        raise problem(
            TypeError, f"cannot join tensors whose ranks are {[part.ndim for part in parts]}", "for scalars, use stack"
        )
    axis, dtype = axis_of(parts[0].ndim, axis), upcast(*(part.dtype for part in parts))
    pattern = [
        any(each) and (at != axis or len(parts) == 1) for at, each in enumerate(zip(*(x.broadcastable for x in parts)))
    ]
    return apply(_join, [cast(part, dtype) for part in parts], dtype, pattern, axis=axis)


def concatenate(tensor_list: Sequence[Any], axis: Any = 0) -> TensorVariable:
    if not isinstance(tensor_list, list | tuple):
        raise problem(TypeError, f"concatenate takes a list of tensors, got {tensor_list!r}")
    return join(axis, *tensor_list)


def stack(*tensors: Any, axis: int = 0) -> TensorVariable:
    """A list and perhaps an axis; or, as before 0.8, the tensors one by one."""
    if (
        tensors
        and isinstance(tensors[0], list | tuple)
        and len(tensors) <= 2
        and isinstance(tensors[-1], list | tuple | int)
    ):
        tensors, axis = tuple(tensors[0]), tensors[1] if isinstance(tensors[-1], int) else axis
    joined = join(axis, *(shape_padaxis(each, axis) for each in tensors))
    return unbroadcast(joined, 0) if joined.ndim == 1 else joined


REARRANGEMENTS = (_reshape, _flatten, _dimshuffle, _rebroadcast)
