"""Reverse-mode differentiation. The result is an ordinary graph, which can be differentiated again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace.graph.core import (
    LIST,
    Array,
    DType,
    Multiple,
    Primitive,
    Result,
    Type,
    Value,
    serial_numbers,
)
from headrace.graph.elementwise import zeros_like
from headrace.traversal import post_order

ADDITIONS: dict[DType, Callable[[Value, Value], Value]] = {}
"""How cotangents add, for a dtype that is not a number."""


@dataclass(frozen=True)
class Differentiated(Primitive):
    """Its first input, differentiated by `rule` with respect to the others."""

    rule: Callable[..., Sequence[Value | None]]

    def infer(self, value: Value, *sources: Value) -> Type:
        return value.shape, value.dtype

    def evaluate(self, value: Array, *sources: Array) -> Array:
        return value

    def gradient(self, cotangent: Value, out: Value, value: Value, *sources: Value) -> Sequence[Value | None]:
        return None, *self.rule(cotangent, *sources)


@dataclass(frozen=True)
class Alias(Primitive):
    """Its input, as a value that no other equals."""

    identity: int = field(default_factory=serial_numbers.__next__, repr=False)

    def infer(self, x: Value) -> Type:
        return x.shape, x.dtype

    def evaluate(self, x: Array) -> Array:
        return x

    def gradient(self, cotangent: Value, out: Value, x: Value) -> Sequence[Value]:
        return [cotangent]


def with_gradient(value: Value, sources: Sequence[Value], rule: Callable[..., Sequence[Value | None]]) -> Value:
    """`rule(cotangent, *sources)` gives the sources' cotangents. It may use no value but its arguments."""
    return Differentiated(rule)(value, *sources)


def alias(x: Value) -> Value:
    """A handle by which to differentiate with respect to one use of `x`."""
    return Alias()(x)


def is_differentiable(x: Value) -> bool:
    return x.dtype.kind == "f" or x.dtype == LIST


def add_cotangents(a: Value, b: Value) -> Value:
    return ADDITIONS[a.dtype](a, b) if a.dtype in ADDITIONS else a + b


def sparse_vjp(cotangents: Sequence[tuple[Value, Value]], inputs: Sequence[Value]) -> list[Value | None]:
    """Like `vjp`, with None where nothing flows. `inputs` count as independent, whatever they were computed from."""
    active = set(inputs)
    oldest = min((each.serial for each in inputs), default=0)  # what was made before them cannot depend on them
    order = post_order((value for value, _ in cotangents), lambda x: x.inputs if x.serial > oldest else (), set(inputs))
    for value in order:
        if (is_differentiable(value) or isinstance(value.op, Multiple)) and not active.isdisjoint(value.inputs):
            active.add(value)

    sums: dict[Value, Any] = {}

    def add(value: Value, part: Value | None) -> None:
        if part is not None and value in active:
            sums[value] = add_cotangents(sums[value], part) if value in sums else part

    for value, cotangent in cotangents:
        add(value, cotangent)
    for value in reversed(order):
        if value not in sums:
            continue
        if isinstance(value.op, Result):
            parts, position = sums.setdefault(value.inputs[0], {}), value.op.position
            parts[position] = add_cotangents(parts[position], sums[value]) if position in parts else sums[value]
        else:
            for source, part in zip(value.inputs, value.op.gradient(sums[value], value, *value.inputs)):
                add(source, part)
    return [sums.get(source) for source in inputs]


def vjp(cotangents: Mapping[Value, Value], inputs: Sequence[Value]) -> list[Value]:
    """The gradient at each of `inputs`, given the cotangents of some values computed from them."""
    gradients = sparse_vjp(list(cotangents.items()), inputs)
    return [zeros_like(source) if each is None else each for source, each in zip(inputs, gradients)]
