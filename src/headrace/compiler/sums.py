"""Adds the gradients of many slices in pairs. Joining them one at a time would copy a growing list for each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from headrace.graph import Value
from headrace.graph.core import topological
from headrace.graph.elementwise import Elementwise
from headrace.graph.views import Pad

_LONGEST_IN_TURN = 16
_ADD = Elementwise("add")


def add_pads_in_pairs(outputs: Sequence[Value]) -> Sequence[Value]:
    graph = topological(outputs)
    if sum(isinstance(value.op, Pad) for value in graph) <= _LONGEST_IN_TURN:
        return outputs
    uses = Counter([*outputs, *(source for value in graph for source in value.inputs)])
    sums: dict[Value, int] = {}  # those that are not part of a longer one, and how many pads each adds
    for value in graph:
        if value.op == _ADD and all(isinstance(x.op, Pad) or (x in sums and uses[x] == 1) for x in value.inputs):
            sums[value] = sum(sums.pop(x, 1) for x in value.inputs)
    longest = {value for value, count in sums.items() if count > _LONGEST_IN_TURN}
    return _rebuilt(outputs, graph, longest) if longest else outputs


def _rebuilt(outputs: Sequence[Value], graph: Sequence[Value], sums: set[Value]) -> list[Value]:
    new: dict[Value, Value] = {}
    for value in graph:
        if value in sums:
            new[value] = _in_pairs(value, new)
        else:
            inputs = tuple(new[source] for source in value.inputs)
            new[value] = value if inputs == value.inputs else replace(value, inputs=inputs)
    return [new[value] for value in outputs]


def _in_pairs(total: Value, new: Mapping[Value, Value]) -> Value:
    terms, pending = [], [total]
    while pending:
        if (value := pending.pop()).op == _ADD:
            pending += reversed(value.inputs)
        else:
            terms.append(new[value])
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2])
        terms = [replace(total, inputs=pair) for pair in pairs] + terms[len(terms) // 2 * 2 :]
    return terms[0]
