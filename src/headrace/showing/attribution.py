"""Keeps an operator out of the kernels of others with which it only has a view or a constant in common.

Equal values are merged, and the one that is left names whichever operator made it first.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from headrace.compiler.lowering import Lowering
from headrace.compiler.sections import Section
from headrace.errors import Origin, Site
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import Multiple, topological
from headrace.graph.loops import Loop
from headrace.graph.sources import Input
from headrace.graph.views import Broadcast, Pad, Reshape, Slice, Transpose
from headrace.graph.windows import Unfold
from headrace.kernels.expressions import Buffer

_NOBODY = Site(Origin("<shared>"), "a shared value")
_VIEWS = Broadcast, Pad, Reshape, Slice, Transpose, Unfold


class AttributedLowering(Lowering):
    """Makes the same kernels, since no pass decides anything by a site."""

    def section(
        self, graph: Graph, inputs: Sequence[Buffer], updates: Mapping[int, int], loop: Loop | None = None
    ) -> Section:
        return super().section(graph.rewritten(_disowned), inputs, updates, loop)


def _disowned(outputs: Sequence[Value]) -> list[Value]:
    values = topological(outputs)
    users: dict[Value, list[Value]] = defaultdict(list)
    fed: set[Value] = set()
    for value in values:
        for source in value.inputs:
            users[source].append(value)
        if isinstance(value.op, Input | Multiple) or not fed.isdisjoint(value.inputs):
            fed.add(value)

    shared: set[Value] = set()
    for value in reversed(values):
        own = [user for user in users[value] if user.site.origin == value.site.origin]
        has_others = len(own) < len(users[value]) or not shared.isdisjoint(own)
        if has_others and (value not in fed or (own and isinstance(value.op, _VIEWS))):
            shared.add(value)

    new: dict[Value, Value] = {}
    for value in values:
        site = _NOBODY if value in shared else value.site
        new[value] = replace(value, inputs=tuple(new[x] for x in value.inputs), site=site) if value.inputs else value
    return [new[output] for output in outputs]
