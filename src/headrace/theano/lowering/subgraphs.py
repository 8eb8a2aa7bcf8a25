"""The nodes between some inputs and outputs, made ready to trace: a whole function, a loop's step or a branch."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from headrace.errors import Site
from headrace.graph import Value
from headrace.graph.core import building, current_site
from headrace.theano.gof.graph import Apply, Constant, Variable, ancestors, io_toposort, rebuilt
from headrace.theano.gof.op import Native
from headrace.theano.lowering.nodes import conformed, constant_key, constant_value, key_of, node_key, trace_node
from headrace.theano.settings import unwatched

_LARGEST_INLINE = 256
"""Constants with more elements are passed in, and are no part of a plan."""


def is_inline(variable: Variable) -> bool:
    return isinstance(variable, Constant) and variable.data.size <= _LARGEST_INLINE


def frontier(
    outputs: Sequence[Variable], varying: Iterable[Variable], outside: Iterable[Variable] = ()
) -> list[Variable]:
    """What does not depend on `varying`, but is an output or is read by something that does. `outside` never does."""
    inside, read = set(varying), list[Variable]()
    stops = inside.union(outside)
    for each in ancestors(outputs, stops):
        if each.owner and each not in stops and not inside.isdisjoint(each.owner.inputs):
            inside.add(each)
            read += each.owner.inputs
    return [each for each in dict.fromkeys([*read, *outputs]) if each not in inside and not is_inline(each)]


class Subgraph:
    """A copy, in stable forms, with repeats merged and with branches closed. Its `inputs` are its own."""

    @unwatched()
    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        from headrace.theano.lowering.branches import with_closed_branches  # which are subgraphs
        from headrace.theano.tensor.stability import stable_form  # which builds nodes

        self.inputs = [each.type.make_variable(each.name) for each in inputs]
        cut = rebuilt(outputs, dict(zip(inputs, self.inputs)))
        self.outputs = with_closed_branches(_merged(rebuilt(cut, {}, stable_form)))
        self.nodes = io_toposort([], self.outputs)
        self.constants = [each for each in ancestors(self.outputs) if isinstance(each, Constant)]

    def __getstate__(self) -> dict[str, Any]:
        """The key of what holds a user's Op is good only for the original."""
        return {name: value for name, value in vars(self).items() if name != "key"}

    @cached_property
    def key(self) -> str:
        numbers: dict[Variable, Any] = {each: at for at, each in enumerate(self.inputs)}
        numbers |= {each: constant_key(each) for each in self.constants}
        lines = []
        for at, node in enumerate(self.nodes):
            lines.append((node_key(node), [numbers[each] for each in node.inputs]))
            numbers |= {each: (at, each.index) for each in node.outputs}
        return key_of([each.type for each in self.inputs], lines, [numbers[each] for each in self.outputs])

    def trace(self, inputs: Sequence[Value]) -> list[Value]:
        """The work counts as that of the node in hand, and errors name the inner node's line too."""
        values = {each: conformed(value, each.type) for each, value in zip(self.inputs, inputs, strict=True)}
        values |= {each: constant_value(each) for each in self.constants}
        for node in self.nodes:
            operands = [values[each] for each in node.inputs]
            shown = ", ".join(f"{each.name}: {x}" if each.name else str(x) for each, x in zip(node.inputs, operands))
            with building(Site(current_site().origin, f"{node.op}({shown}), made at {node.origin}")):
                values.update(zip(node.outputs, trace_node(node, operands)))
        return [values[each] for each in self.outputs]


def _merged(outputs: Sequence[Variable]) -> list[Variable]:
    """Scripts ask for one gradient at a time, and each would otherwise have a backward loop of its own."""
    done: dict[Variable, Variable] = {}
    seen: dict[Hashable, Any] = {}
    for each in ancestors(outputs):
        if isinstance(each, Constant) and is_inline(each):
            done[each] = seen.setdefault(constant_key(each), each)
    for node in io_toposort([], outputs):
        inputs = [done.get(each, each) for each in node.inputs]
        key = (node_key(node) if isinstance(node.op, Native) else _hashable(node), *inputs)
        if key not in seen:
            seen[key] = node if inputs == node.inputs else node.clone_with_new_inputs(inputs)
        done.update(zip(node.outputs, seen[key].outputs))
    return [done.get(each, each) for each in outputs]


def _hashable(node: Apply) -> Hashable:
    """A user's Op may define equality and no hash."""
    try:
        hash(node.op)
    except TypeError:
        return id(node.op)
    return node.op, *(each.type for each in node.outputs)
