"""For a gradient operator that lists too little to be derived, but enough to stand in for the rest."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value


def gradients_through(function: Callable[..., Value], cotangent: Value, *inputs: Value) -> list[Value]:
    """Those of `inputs`, given that of `function(*inputs)`. The inputs count as distinct even if they are not."""
    handles = list(map(g.alias, inputs))
    out = function(*handles)
    g.require(g.shapes_equal(cotangent.shape, out.shape), f"expected {out}, got {cotangent}")
    return g.vjp({out: g.reshape(cotangent, out.shape)}, handles)
