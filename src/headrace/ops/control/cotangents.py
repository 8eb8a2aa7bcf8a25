"""Differentiating through variables of any kind."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import TypeVar

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value, lists
from headrace.graph.autodiff import sparse_vjp
from headrace.ops.control.arrays import Linked, Listed, Packed, TensorArray, linked
from headrace.ops.control.items import Tensor, levels_of, rows_of, with_levels
from headrace.ops.selected_rows import densified
from headrace.ops.values import Held, Ragged, SelectedRows, tensor_of, with_tensor

Kind = TypeVar("Kind", bound=Held)


def mapped(function: Callable[[Value], Value], held: Kind) -> Kind:
    """With `function` applied to each tensor of `held` through which a gradient can flow."""
    new: Held = held
    if isinstance(held, Listed):
        new = replace(held, entries={index: mapped(function, x) for index, x in held.entries.items()})
    elif (tensor := tensor_of(held)) is not None and g.is_differentiable(tensor):
        new = with_tensor(held, function(tensor))
    return new  # type: ignore[return-value]


def gradient_like(held: Kind, found: Mapping[Value, Value | None]) -> Kind:
    """In the form of `held`, with zeros for each tensor that is not `found`."""
    gradient = mapped(lambda tensor: g.zeros_like(tensor) if (each := found.get(tensor)) is None else each, held)
    return replace(gradient, is_gradient=True) if isinstance(gradient, TensorArray) else gradient


def pull_back(flowing: Iterable[tuple[Value, Value]], inputs: Sequence[Kind]) -> list[Kind]:
    """The gradients of `inputs`, which must be aliases, given pairs of a result and its cotangent."""
    sources = [tensor for held in inputs for tensor in _tensors(held) if g.is_differentiable(tensor)]
    found = dict(zip(sources, sparse_vjp(list(flowing), sources)))
    return [gradient_like(held, found) for held in inputs]


def _tensors(held: Held) -> list[Value]:
    if isinstance(held, Listed):
        return list(map(rows_of, held.entries.values()))
    return [] if (tensor := tensor_of(held)) is None else [tensor]


def exactly_like(cotangent: Value, x: Value) -> Value:
    g.require(cotangent.dtype == x.dtype and g.sizes_equal(cotangent.size, x.size), f"expected {x}, got {cotangent}")
    return g.reshape(cotangent, x.shape)


def paired(
    held: Held, cotangent: Held, fit: Callable[[Value, Value], Value] = exactly_like
) -> list[tuple[Value, Value]]:
    """Each tensor of `held` with its share of `cotangent`, which for an array may have another form."""
    if not any(map(g.is_differentiable, _tensors(held))):
        return []
    if isinstance(held, Value | Ragged):
        cotangent = densified(cotangent) if isinstance(cotangent, SelectedRows) else cotangent
        if not isinstance(cotangent, Value | Ragged):
            raise OperandError("the gradient of a tensor must be a tensor")
        return [(rows_of(held), fit(rows_of(cotangent), rows_of(held)))]
    if not isinstance(cotangent, TensorArray):
        raise OperandError("the gradient of an array must be an array")
    if isinstance(held, Listed):
        return [pair for at, x in held.entries.items() for pair in paired(x, gradient_at(cotangent, at, x))]
    if isinstance(held, Packed):
        return [(held.values, packed_like(held, cotangent).values)]
    assert isinstance(held, Linked)
    return [(held.values, linked(cotangent).values)]


def gradient_at(gradient: TensorArray, index: Value | int, like: Tensor) -> Tensor:
    """The gradient of `like`, which the array had at `index`."""
    x = rows_of(like)
    if isinstance(gradient, Listed) and isinstance(index, int):
        found = exactly_like(rows_of(gradient.entries[index]), x) if index in gradient.entries else g.zeros_like(x)
    else:
        found = lists.total(linked(gradient).values, g.as_value(index, g.INT64), x.shape, x.dtype)
    return with_levels(found, levels_of(like))


def packed_like(like: Packed, gradient: TensorArray) -> Packed:
    x = like.values
    if isinstance(gradient, Packed):
        found = exactly_like(gradient.values, x)
    elif isinstance(gradient, Listed) and not gradient.entries:
        found = g.zeros_like(x)
    else:
        bounds = reduce(lambda bounds, level: g.take_rows(level, bounds), like.levels)
        found = lists.total_rows(linked(gradient).values, bounds, x.shape, x.dtype)
    return replace(like, values=found, is_gradient=True)


def added(a: TensorArray, b: TensorArray) -> TensorArray:
    """Entry by entry. Only gradients are added, unless all the indices are constants."""
    if isinstance(a, Listed) and isinstance(b, Listed):
        shared = {at: x for at, x in a.entries.items() if at in b.entries}
        sums = {at: mapped(partial(add, rows_of(gradient_at(b, at, x))), x) for at, x in shared.items()}
        return Listed({**a.entries, **b.entries, **sums}, is_gradient=a.is_gradient or b.is_gradient)
    if isinstance(a, Packed):
        return replace(a, values=a.values + packed_like(a, b).values, is_gradient=True)
    if isinstance(b, Packed):
        return added(b, a)
    a, b = linked(a), linked(b)
    return Linked(lists.join(a.values, b.values), a.element or b.element, is_gradient=True)
