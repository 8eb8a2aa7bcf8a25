"""Counting, searching and repeating, as NumPy does them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.host import HostType
from headrace.theano.lowering.traced import apply, apply_many
from headrace.theano.problems import problem
from headrace.theano.tensor.creation import alloc, arange, zeros
from headrace.theano.tensor.diagonals import fill_diagonal, fill_diagonal_offset
from headrace.theano.tensor.elemwise import cast, clip, maximum, switch
from headrace.theano.tensor.opt import Assert
from headrace.theano.tensor.running import cumprod, cumsum
from headrace.theano.tensor.shapes import axis_of, concatenate, shape_padaxis, sizes_in, squeeze, unbroadcast
from headrace.theano.tensor.sort import with_axis
from headrace.theano.tensor.subtensor import flatnonzero, inc_subtensor, set_subtensor, take
from headrace.theano.tensor.type import TensorType, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

__all__ = [
    "Unique", "bartlett", "bincount", "compress", "cpu_contiguous", "cumprod", "cumsum", "diff", "fill_diagonal",
    "fill_diagonal_offset", "ravel_multi_index", "repeat", "searchsorted", "squeeze", "to_one_hot", "unravel_index",
]  # fmt: skip


def cpu_contiguous(x: Any) -> TensorVariable:
    return as_tensor_variable(x)


def diff(x: Any, n: int = 1, axis: int = -1) -> TensorVariable:
    x = as_tensor_variable(x)
    before = (slice(None),) * axis_of(x.ndim, axis)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


def bincount(x: Any, weights: Any = None, minlength: Any = None, assert_nonneg: bool = False) -> TensorVariable:
    """The counts have the dtype of `x`."""
    if (x := as_tensor_variable(x)).ndim != 1:
        raise problem(TypeError, f"bincount takes a vector, but {x} has {x.ndim} axes")
    x = Assert("bincount takes no negative number")(x, (x >= 0).all()) if assert_nonneg else x
    size = maximum(concatenate([cast(x, "int64"), [-1]]).max() + 1, 0 if minlength is None else minlength)
    dtype = x.dtype if weights is None else as_tensor_variable(weights).dtype
    return inc_subtensor(zeros([size], dtype)[x], 1 if weights is None else weights)


def compress(condition: Any, x: Any, axis: int | None = None) -> TensorVariable:
    return take(x, flatnonzero(condition), axis)


def to_one_hot(y: Any, nb_class: Any, dtype: DTypeLike | None = None) -> TensorVariable:
    y = as_tensor_variable(y)
    return set_subtensor(zeros([y.shape[0], nb_class], dtype)[arange(y.shape[0]), y], 1)


def _bisect(at: int, ordered: Array, wanted: Array, places: Array, is_right: bool) -> None:
    low, high, value = 0, len(ordered), wanted[at]
    while low < high:
        middle = (low + high) // 2
        found = ordered[middle]
        is_before = found < value or (found == found and value != value)
        if is_before or (is_right and (found == value or value != value)):
            low = middle + 1
        else:
            high = middle
    places[at] = low


def _searchsorted(x: Value, v: Value, *, is_right: bool) -> Value:
    inputs, outputs = [x, g.reshape(v, [v.size])], [([v.size], g.INT64)]
    [places] = g.routine(_bisect, inputs, outputs, items=v.size, work=64 * v.size, is_right=is_right)
    return g.reshape(places, v.shape)


def searchsorted(x: Any, v: Any, side: str = "left", sorter: Any = None) -> TensorVariable:
    x, v = as_tensor_variable(x), as_tensor_variable(v)
    if x.ndim != 1 or side not in ("left", "right"):
        raise problem(ValueError, f"searchsorted takes a vector and the side left or right, got {x.type} and {side!r}")
    x, dtype = x if sorter is None else x[sorter], upcast(x.dtype, v.dtype, "int8")
    return apply(_searchsorted, [cast(x, dtype), cast(v, dtype)], "int64", v.broadcastable, is_right=side == "right")


def _repeat_each(x: Value, counts: Value, *, axis: int) -> Value:
    g.require(g.sizes_equal(counts.shape[0], x.shape[axis]), f"{counts} has not one count for each of {x.shape[axis]}")
    counts = g.check(counts, counts >= 0, "cannot repeat something {value} times")
    sources = _searchsorted(g.cumulative_sum(counts), g.iota([g.measure(g.reduce_sum(counts))], 0), is_right=True)
    return g.gather(x, g.along_axis(sources, axis, x.rank), axis)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> TensorVariable:
    (x, axis), repeats = with_axis(x, axis), as_tensor_variable(repeats)
    if repeats.ndim > 1 or repeats.type.is_float:
        raise problem(TypeError, f"repeats must be an integer or a vector of them, got a {repeats.type}")
    if repeats.broadcastable == (False,):
        return apply(_repeat_each, [x, cast(repeats, "int64")], x.dtype, unbroadcast(x, axis).broadcastable, axis=axis)
    sizes, count = sizes_in(x.shape, x.ndim), squeeze(repeats)
    before, size, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
    return alloc(shape_padaxis(x, axis + 1), *before, size, count, *after).reshape([*before, size * count, *after])


def bartlett(M: Any) -> TensorVariable:
    half = (cast(M, "float64") - 1) / 2
    return switch(half > 0, 1 - abs(arange(M) - half) / half, 1)


@g.host_function
def _find_unique(x: Array, *, axis: int) -> list[Array]:
    values, *others = np.unique(x, True, True, True, axis if x.ndim > 1 else None)
    return [values, *(each.ravel() for each in others)]


def _unique(x: Value, *, axis: int) -> list[Value]:
    shape = [None if at == axis else size for at, size in enumerate(x.shape)]
    outputs: list[HostType] = [(shape, x.dtype), ([None], g.INT64), ([x.shape[axis]], g.INT64), ([None], g.INT64)]
    _, first, inverse, counts = g.host_call(_find_unique, [x], outputs, axis=axis)
    return [g.gather(x, g.along_axis(first, axis, x.rank), axis), first, inverse, counts]


class Unique:
    def __init__(
        self, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: Any = None
    ) -> None:
        self._wanted, self.axis = (True, return_index, return_inverse, return_counts), axis

    def __call__(self, x: Any) -> Any:
        x, axis = with_axis(x, self.axis)
        results = apply_many(_unique, [x], [unbroadcast(x, axis).type, *[TensorType("int64", [False])] * 3], axis=axis)
        results = [each for each, is_wanted in zip(results, self._wanted) if is_wanted]
        return results if len(results) > 1 else results[0]


def _fastest_first(items: list[Any], order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise problem(ValueError, f"the order must be C or F, got {order!r}")
    return items[::-1] if order == "C" else items


def _within(index: Any, size: Any, mode: str) -> TensorVariable:
    if (index := as_tensor_variable(index)).type.is_float or mode not in ("raise", "wrap", "clip"):
        raise problem(TypeError, f"expected integers and the mode raise, wrap or clip, got {index.type} and {mode!r}")
    index, size = cast(index, "int64"), cast(size, "int64")
    if mode == "raise":
        return Assert("an index is outside the dimensions")(index, ((index >= 0) & (index < size)).all())
    return index % size if mode == "wrap" else clip(index, 0, size - 1)


def unravel_index(indices: Any, dims: Any, order: str = "C", ndim: int | None = None) -> tuple[TensorVariable, ...]:
    rest, found = _within(indices, as_tensor_variable(dims).prod(), "raise"), []
    for size in _fastest_first(sizes_in(dims, ndim), order):
        rest, position = divmod(rest, cast(size, "int64"))
        found.append(position)
    return tuple(_fastest_first(found, order))


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> TensorVariable:
    sizes, flat = sizes_in(dims, len(multi_index)), as_tensor_variable(0)
    axes = list(zip(multi_index, sizes, [mode] * len(sizes) if isinstance(mode, str) else mode, strict=True))
    for index, size, how in reversed(_fastest_first(axes, order)):
        flat = flat * cast(size, "int64") + _within(index, size, how)
    return flat
