"""Evaluates a graph with NumPy. It is the reference for compiled code, and runs programs that run once."""

from collections.abc import Mapping, Sequence

import numpy as np

from headrace.errors import blame
from headrace.graph.core import Array, Value, topological
from headrace.graph.sources import Input
from headrace.sizes import Symbol


def interpret(
    outputs: Sequence[Value], inputs: Mapping[str, Array], sizes: Mapping[Symbol, int] | None = None
) -> list[Array]:
    """The results may be views of the inputs or of each other."""
    order = topological(outputs)
    last_use = {source: value for value in order for source in value.inputs} | dict.fromkeys(outputs)
    arrays: dict[Value, Array] = {}
    for value in order:
        if isinstance(value.op, Input):
            arrays[value] = inputs[value.op.name]
            continue
        op = value.op.bind(sizes) if sizes else value.op
        with blame(value.site.origin, value.site.subject), np.errstate(all="ignore"):
            arrays[value] = np.asarray(op.evaluate(*(arrays[source] for source in value.inputs)), value.dtype)
        for source in set(value.inputs):
            if last_use[source] is value:
                del arrays[source]
    return [arrays[output] for output in outputs]
