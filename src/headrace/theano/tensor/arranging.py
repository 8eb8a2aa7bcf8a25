"""Tensors made by copying, cutting and choosing among the elements of others."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply, apply_many
from headrace.theano.problems import problem
from headrace.theano.tensor.creation import alloc, arange
from headrace.theano.tensor.elemwise import Patterns, clip, joint_pattern, maximum, second, switch, together
from headrace.theano.tensor.selections import OUTSIDE
from headrace.theano.tensor.shapes import (
    axis_of,
    concatenate,
    flatten,
    patternbroadcast,
    shape_padleft,
    size_from,
    sizes_in,
    stack,
    unbroadcast,
)
from headrace.theano.tensor.subtensor import take
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def tile(x: Any, reps: Any, ndim: int | None = None) -> TensorVariable:
    x = as_tensor_variable(x)
    if isinstance(reps, TensorVariable) and reps.ndim == 1 and ndim is not None:
        reps = sizes_in(concatenate([[1] * ndim, reps])[-ndim:], ndim)
    counts: list[Any] = sizes_in(reps)
    rank = max(x.ndim, len(counts), ndim or 0)
    if ndim not in (None, rank):
        raise problem(ValueError, f"tile gives {rank} axes here, but ndim is {ndim}")
    counts, x = [1] * (rank - len(counts)) + counts, shape_padleft(x, rank - x.ndim)
    pairs = [(count, x.shape[axis]) for axis, count in enumerate(counts)]
    spaced = x.dimshuffle([each for axis in range(rank) for each in ("x", axis)])
    return alloc(spaced, *(each for pair in pairs for each in pair)).reshape([count * size for count, size in pairs])


def roll(x: Any, shift: Any, axis: int | None = None) -> TensorVariable:
    x = as_tensor_variable(x)
    if axis is None:
        return patternbroadcast(roll(flatten(x), shift, 0).reshape(x.shape, x.ndim), x.broadcastable)
    size = x.shape[axis_of(x.ndim, axis)]
    return take(x, (arange(size) - shift) % maximum(size, 1), axis)


def _split(x: Value, sizes: Value, *, count: int, axis: int) -> list[Value]:
    g.require(g.sizes_equal(sizes.shape[0], count), f"{count} parts need as many sizes, got {sizes}")
    parts = [size_from(g.reshape(g.slice_axis(sizes, 0, at, 1), [])) for at in range(count)]
    g.require(g.sizes_equal(sum(parts), x.shape[axis]), f"the sizes {parts} do not add up to axis {axis} of {x}")
    return g.split(x, parts, axis)


def split(x: Any, splits_size: Any, n_splits: int, axis: Any = 0) -> Any:
    x, sizes = as_tensor_variable(x), as_tensor_variable(splits_size)
    if sizes.ndim != 1 or sizes.type.is_float:
        raise problem(TypeError, f"the sizes of the parts must be a vector of integers, got a {sizes.type}")
    axis = axis_of(x.ndim, axis)
    parts = apply_many(_split, [x, sizes], [unbroadcast(x, axis).type] * n_splits, count=n_splits, axis=axis)
    return parts[0] if n_splits == 1 else parts


def stacklists(arg: Any) -> Any:
    return stack(list(map(stacklists, arg))) if isinstance(arg, list | tuple) else arg


def _matrices(given: tuple[Any, ...]) -> list[TensorVariable]:
    matrices = list(map(as_tensor_variable, given))
    if any(each.ndim != 2 for each in matrices):
        raise problem(ValueError, f"only matrices can be stacked so, got {[each.type for each in matrices]}")
    return matrices


def horizontal_stack(*args: Any) -> TensorVariable:
    return concatenate(_matrices(args), 1)


def vertical_stack(*args: Any) -> TensorVariable:
    return concatenate(_matrices(args), 0)


def _checked(index: Value, size: Any) -> Value:
    index = g.cast(index, g.INT64)
    return g.check(index, (index >= 0) & (index < size), f"the index {{value}} {OUTSIDE} {{0}}", size)


def _integers(given: Any, what: str) -> TensorVariable:
    if (x := as_tensor_variable(given)).type.is_float:
        raise problem(TypeError, f"{what} must be of integers, but {x} is a {x.type}", "cast it")
    return x


def _choose(index: Value, choices: Value, *, patterns: Patterns) -> Value:
    index, choices = together([_checked(index, choices.shape[0]), choices], patterns)
    return g.reshape(g.gather(choices, g.slice_axis(index, 0, 0, 1), 0), choices.shape[1:])


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> TensorVariable:
    if out is not None or mode not in ("raise", "wrap", "clip"):
        raise problem(ValueError, f"choose takes no `out`, and the mode raise, wrap or clip, got {mode!r}")
    if isinstance(choices, list | tuple):
        like = choices[0]
        for each in choices[1:]:
            like = second(each, like)
        choices = stack([second(like, each) for each in choices])
    a, choices = _integers(a, "choose's first argument"), as_tensor_variable(choices)
    if mode != "raise":
        a = a % choices.shape[0] if mode == "wrap" else clip(a, 0, choices.shape[0] - 1)
    choices = choices.dimshuffle(0, *"x" * (a.ndim + 1 - choices.ndim), *range(1, choices.ndim))
    patterns = a.broadcastable, choices.broadcastable
    return apply(_choose, [a, choices], choices.dtype, joint_pattern([a, choices])[1:], patterns=patterns)


def _permute(x: Value, order: Value, *, patterns: Patterns, inverse: bool) -> Value:
    x, order = together([x, _checked(order, x.shape[-1])], patterns)
    return g.scatter(x, order, -1, x.shape[-1]) if inverse else g.gather(x, order, -1)


def permute_row_elements(x: Any, y: Any, inverse: Any = 0) -> TensorVariable:
    if isinstance(inverse, TensorVariable):
        return switch(inverse, permute_row_elements(x, y, True), permute_row_elements(x, y))
    x, y = as_tensor_variable(x), _integers(y, "a permutation")
    patterns = x.broadcastable, y.broadcastable
    return apply(_permute, [x, y], x.dtype, joint_pattern([x, y]), patterns=patterns, inverse=bool(inverse))


def inverse_permutation(perm: Any) -> TensorVariable:
    perm = as_tensor_variable(perm)
    return permute_row_elements(arange(perm.shape[-1], dtype=perm.dtype), perm, inverse=True)


class _Grid:
    def __init__(self, is_dense: bool) -> None:
        self._is_dense = is_dense

    def __getitem__(self, spans: Any) -> Any:
        if isinstance(spans, slice):
            return arange(0 if spans.start is None else spans.start, spans.stop, spans.step or 1)
        axes = range(len(spans))
        lines = [self[span].dimshuffle([0 if axis == at else "x" for axis in axes]) for at, span in enumerate(spans)]
        return [second(sum(lines), line) for line in lines] if self._is_dense else lines


mgrid, ogrid = _Grid(is_dense=True), _Grid(is_dense=False)


def _specify_shape(x: Value, *sizes: Value) -> Value:
    shape = tuple(map(size_from, sizes))
    g.require(g.shapes_equal(x.shape, shape), f"{x} was said to have the shape {shape}")
    return x


def specify_shape(x: Any, shape: Any) -> TensorVariable:
    x = as_tensor_variable(x)
    return apply(_specify_shape, [x, *sizes_in(shape, x.ndim)], x.dtype, x.broadcastable)


def is_flat(var: TensorVariable, ndim: int | None = None, outdim: int | None = None) -> bool:
    return var.ndim == (ndim or outdim or 1)


class DimShuffle:
    """`inplace` has no effect."""

    def __init__(self, input_broadcastable: Any, new_order: Any, inplace: bool = True) -> None:
        self.input_broadcastable, self.new_order = tuple(input_broadcastable), tuple(new_order)

    def __call__(self, x: Any) -> TensorVariable:
        return patternbroadcast(x, self.input_broadcastable).dimshuffle(self.new_order)


class Rebroadcast:
    def __init__(self, *axis: tuple[int, bool]) -> None:
        self.axis = dict(axis)

    def __call__(self, x: Any) -> TensorVariable:
        pattern = list(as_tensor_variable(x).broadcastable)
        for axis, is_one in self.axis.items():
            pattern[axis_of(len(pattern), axis)] = is_one
        return patternbroadcast(x, pattern)
