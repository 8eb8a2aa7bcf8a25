"""Chooses the temporaries that may lie in memory as float16. Arithmetic stays in float32."""

from collections.abc import Sequence

from headrace.graph import Value
from headrace.graph.core import FLOAT32, FLOAT64, Multiple, topological
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.heap import Keep
from headrace.graph.indexing import Scatter
from headrace.graph.reductions import Contract
from headrace.graph.windows import Fold
from headrace.kernels.target import Gpu
from headrace.sizes import typical
from headrace.traversal import post_order

_WORTH_HALVING = 1024


def may_use_halves(outputs: Sequence[Value], gpu: Gpu | None) -> bool:
    """This processor cannot read them, and is given all work in float64 that a GPU beside it cannot do."""
    if gpu is None or not gpu.stores_half:
        return False
    return gpu.has_float64 or gpu.is_elsewhere or all(value.dtype != FLOAT64 for value in topological(outputs))


def halved(outputs: Sequence[Value], roots: Sequence[Value]) -> set[Value]:
    stored = set(roots)
    exact = [x for value in topological(outputs) if _needs_every_bit(value) for x in value.inputs]
    kept = {*outputs, *post_order(exact, lambda value: () if value in stored else value.inputs)}
    # Scores often carry a mask such as -1e9, which would overflow or swamp them.
    exponents = [x for value in topological(outputs) if value.op == Elementwise("exp") for x in value.inputs]
    kept.update(post_order(exponents, lambda value: () if isinstance(value.op, Contract) else value.inputs))
    return {
        root
        for root in stored - kept
        if root.dtype == FLOAT32
        and not isinstance(root.op, Multiple | Scatter | Fold)  # the last two add up in memory
        and typical(root.size) >= _WORTH_HALVING
    }


def _needs_every_bit(value: Value) -> bool:
    """A maximum is found again by equality, and floats may hold ids. Loops and routines take plain buffers."""
    match value.op:
        case Elementwise(name):
            return name == "equal"
        case Cast(dtype):
            return dtype.kind != "f"
    return isinstance(value.op, Multiple | Keep)
