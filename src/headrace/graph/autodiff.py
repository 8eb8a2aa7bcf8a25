"""Reverse-mode differentiation. The result is an ordinary graph, which can be differentiated again."""

from collections.abc import Mapping, Sequence

from headrace.graph.core import Value, topological
from headrace.graph.elementwise import zeros_like


def vjp(cotangents: Mapping[Value, Value], inputs: Sequence[Value]) -> list[Value]:
    """The gradient at each of `inputs`, given the cotangents of some values computed from them."""
    order = topological(cotangents)
    active = set(inputs)
    for value in order:
        if value.dtype.kind == "f" and not active.isdisjoint(value.inputs):
            active.add(value)

    sums = dict(cotangents)
    for value in reversed(order):
        if value not in sums or value not in active:
            continue
        for source, part in zip(value.inputs, value.op.gradient(sums[value], value, *value.inputs)):
            if part is not None and source in active:
                sums[source] = sums[source] + part if source in sums else part
    return [sums[source] if source in sums else zeros_like(source) for source in inputs]
