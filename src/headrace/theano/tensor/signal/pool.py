"""Pooling over the last axes. Every element that ties for a maximum gets all of its gradient, as in Theano."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.reductions import identity
from headrace.theano.gof.graph import Variable
from headrace.theano.lowering.sketches import known_integer
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import maximum
from headrace.theano.tensor.shapes import size_from, sizes_in
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


def _places(extent: Any, size: Any, stride: Any, ignore_border: bool, larger: Any) -> Any:
    """A window that overhangs counts if it starts inside, and the one before it did not reach the end."""
    if ignore_border:
        return larger((extent - size) // stride + 1, 0)
    return larger((extent - larger(size - stride, 0) - 1) // stride, 0) + 1


def _larger_size(a: Any, b: Any) -> Any:
    return a if g.size_at_least(a, b) else b


def _larger(a: Any, b: Any) -> Any:
    return maximum(a, b) if isinstance(a, Variable) else max(a, b)


def _pool(x: Value, *numbers: Value, mode: str, ignore_border: bool) -> Value:
    rank, known = len(numbers) // 3, tuple(g.fixed(size_from(each)) for each in numbers)
    window, pads = g.Window(known[:rank], known[rank:-rank], (1,) * rank), known[-rank:]
    axes = list(zip(x.shape[-rank:], window.sizes, window.strides, pads))
    places = [
        _places(extent + 2 * pad, size, stride, ignore_border, _larger_size) for extent, size, stride, pad in axes
    ]
    if 0 in places:
        return g.full([*x.shape[:-rank], *places], 0, x.dtype)
    padding = [
        (pad, pad if ignore_border else _larger_size((count - 1) * stride + size - extent, 0))
        for count, (extent, size, stride, pad) in zip(places, axes)
    ]
    if mode == "max":
        return g.reduce_max(g.unfold(x, window, padding, identity("maximum", x.dtype)), range(-rank, 0))
    sums = g.reduce_sum(g.unfold(x, window, padding), range(-rank, 0))
    if mode == "sum":
        return sums
    sums = sums if x.dtype.kind == "f" else g.cast(sums, g.FLOAT64)
    if (mode == "average_inc_pad" and ignore_border) or all(widths == (0, 0) for widths in padding):
        return sums / math.prod(window.sizes)
    lengths = []
    for axis, (extent, size, stride, pad) in enumerate(axes):
        starts = g.iota([sums.shape[axis - rank]], 0) * stride - pad
        lengths.append(g.along_axis(g.minimum(starts + size, extent) - g.maximum(starts, 0), axis, rank))
    return sums / g.cast(reduce(Value.__mul__, lengths), sums.dtype)


def _arguments(rank: int, ws: Any, stride: Any, pad: Any, ds: Any, st: Any, padding: Any) -> tuple[Any, Any, Any]:
    """The last three are the names before Theano 0.9."""
    is_unpadded = pad is None or (isinstance(pad, tuple | list) and all(isinstance(x, int) and not x for x in pad))
    given = {
        "ws and ds": (ws, ds),
        "stride and st": (stride, st),
        "pad and padding": (None if is_unpadded else pad, padding),
    }
    for names, (new, old) in given.items():
        if new is not None and old is not None:
            raise problem(ValueError, f"{names} are two names for one argument, so give only one")
    ws, stride, pad = (old if new is None else new for new, old in given.values())
    if ws is None:
        raise problem(ValueError, "pooling needs ws, the size of its window")
    return ws, ws if stride is None else stride, (0,) * rank if pad is None else pad


class Pool:
    """`openmp` has no effect."""

    def __init__(self, ignore_border: bool = False, mode: str = "max", ndim: int = 2, openmp: Any = None) -> None:
        self.ignore_border, self.ndim = bool(ignore_border), ndim
        self.mode = "max" if mode == "max_deterministic" else mode
        if self.mode not in _MODES:
            raise problem(ValueError, f"pooling has no mode {mode!r}", f"use one of {', '.join(_MODES)}")

    def __call__(self, x: Any, ws: Any, stride: Any = None, pad: Any = None) -> TensorVariable:
        x, rank = as_tensor_variable(x), self.ndim
        if x.ndim < rank:
            raise problem(NotImplementedError, f"cannot pool over {rank} axes of a {x.type}")
        sizes, strides, pads = (sizes_in(each, rank) for each in _arguments(rank, ws, stride, pad, None, None, None))
        for size, width in zip(map(known_integer, sizes), map(known_integer, pads)):
            if width != 0 and not self.ignore_border:
                raise problem(NotImplementedError, "padding needs ignore_border=True")
            if width and size is not None and width >= size:
                raise problem(NotImplementedError, f"the padding {width} must be less than the window's {size}")
        pattern, inputs = x.broadcastable[:-rank] + (False,) * rank, [x, *sizes, *strides, *pads]
        return apply(_pool, inputs, x.dtype, pattern, mode=self.mode, ignore_border=self.ignore_border)

    @staticmethod
    def out_shape(
        imgshape: Sequence[Any],
        ws: Any = None,
        ignore_border: bool = False,
        stride: Any = None,
        pad: Any = None,
        ndim: int = 2,
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> list[Any]:
        ws, stride, pad = _arguments(ndim, ws, stride, pad, ds, st, padding)
        shape = list(imgshape)
        if len(shape) < ndim:
            raise problem(TypeError, f"cannot pool over {ndim} axes of the shape {shape}")
        padded = [extent + 2 * pad[at] for at, extent in enumerate(shape[-ndim:])]
        return shape[:-ndim] + [_places(x, ws[at], stride[at], ignore_border, _larger) for at, x in enumerate(padded)]


def pool_2d(
    input: Any,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = (0, 0),
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> TensorVariable:
    return Pool(bool(ignore_border), mode, 2)(input, *_arguments(2, ws, stride, pad, ds, st, padding))


def pool_3d(
    input: Any,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = (0, 0, 0),
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> TensorVariable:
    return Pool(bool(ignore_border), mode, 3)(input, *_arguments(3, ws, stride, pad, ds, st, padding))


def _max_pool_2d_same_size(x: Value, *sizes: Value) -> Value:
    handle, zero = g.alias(x), g.as_value(0, g.INT64)
    maxima = _pool(handle, *sizes, *sizes, zero, zero, mode="max", ignore_border=True)
    return g.vjp({maxima: maxima}, [handle])[0]


def max_pool_2d_same_size(input: Any, patch_size: Any) -> TensorVariable:
    """Each patch's maximum in its place, amid zeros."""
    x = as_tensor_variable(input)
    if x.ndim < 2 or not x.type.is_float:
        raise problem(TypeError, f"max_pool_2d_same_size takes floats with at least 2 axes, got a {x.type}")
    return apply(_max_pool_2d_same_size, [x, *sizes_in(patch_size, 2)], x.dtype, x.broadcastable)
