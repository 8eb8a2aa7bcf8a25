"""ONNX graphs under construction, as plain data. Equal nodes are merged, and unused ones dropped at the end."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from headrace.errors import Origin, Site
from headrace.graph.core import LIST, DType
from headrace.runtime.scope import Array

Operand = str | Array | Sequence[int]
"""A tensor's name, or the contents of a constant. Plain integers are int64."""

REFUSED = "Refused"
"""The type of a node that stands for what ONNX cannot compute. That matters only if an output needs it."""

_LARGEST_SHARED = 256


class Declared(NamedTuple):
    name: str
    dtype: DType
    shape: Sequence[int | str | None]
    """A size that varies may have a name."""


@dataclass(frozen=True, eq=False)
class Node:
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    site: Site


@dataclass(frozen=True, eq=False)
class Body:
    """A whole graph, or that of a loop or branch, which also sees the names around it."""

    inputs: Sequence[Declared]
    nodes: Sequence[Node]
    outputs: Sequence[Declared]
    inner: Sequence[Declared] = ()
    """The types of some other tensors, which a runtime could not infer."""

    def pruned(self) -> tuple[Body, set[str]]:
        """With only the nodes that its outputs need; and all the names that those read."""
        needed, kept = {each.name for each in self.outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                bodies = {name: each.pruned() for name, each in node.attributes.items() if isinstance(each, Body)}
                needed.update(node.inputs, *(read for _, read in bodies.values()))
                inner = {name: body for name, (body, _) in bodies.items()}
                kept.append(replace(node, attributes=node.attributes | inner) if inner else node)
        return replace(self, nodes=kept[::-1]), needed

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for each in node.attributes.values():
                yield from each.all_nodes() if isinstance(each, Body) else ()


def operator_of(site: Site) -> str:
    """The look-ups of a growing table are traced as one operator, which the user has never seen."""
    return site.subject.partition("(")[0].replace("headrace_look_up_together", "lookup_table")


def stored_as(dtype: DType) -> DType:
    return np.dtype(np.int64) if dtype == LIST else dtype


@dataclass
class Names:
    """What all the graphs of a model share."""

    taken: set[str]
    constants: dict[str, Array] = field(default_factory=dict)
    site: Site = field(default=Site(Origin("<graph>"), "graph"))
    """What the nodes now being added are for."""
    _shared: dict[object, str] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=count)

    def new(self, wanted: str = "") -> str:
        name = wanted
        while not name or name in self.taken:
            name = f"{wanted or operator_of(self.site)}/{next(self._numbers)}"
        self.taken.add(name)
        return name

    def constant(self, array: Array, wanted: str = "") -> str:
        """A large one is known by where it lies, so that a weight is stored once, however many views of it are made."""
        contents = array.tobytes() if array.size <= _LARGEST_SHARED else (array.ctypes.data, array.strides)
        key = (array.dtype, array.shape, contents)
        if key not in self._shared:
            self._shared[key] = name = self.new(wanted)
            self.constants[name] = array.view(stored_as(array.dtype))
        return self._shared[key]


class Nodes:
    def __init__(self, names: Names, outer: Nodes | None = None) -> None:
        self.names, self.nodes = names, list[Node]()
        self._merged: ChainMap[object, tuple[str, ...]] = outer._merged.new_child() if outer else ChainMap()

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        return self.names.constant(operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64))

    def add(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_several(1, op_type, *inputs, **attributes)[0]

    def add_several(self, results: int, op_type: str, *inputs: Operand, **attributes: Any) -> tuple[str, ...]:
        names = tuple(map(self.name_of, inputs))
        is_pure = op_type != REFUSED and not any(isinstance(each, Body) for each in attributes.values())
        key = (op_type, names, results, repr(attributes)) if is_pure else object()
        if key not in self._merged:
            self._merged[key] = outputs = tuple(self.names.new() for _ in range(results))
            self.nodes.append(Node(op_type, names, outputs, attributes, self.names.site))
        return self._merged[key]

    def cast(self, x: Operand, dtype: Any) -> str:
        return self.add("Cast", x, to=stored_as(np.dtype(dtype)))

    def body(self, inputs: Sequence[Declared], outputs: Iterable[tuple[Operand, Declared]]) -> Body:
        """These nodes as a graph. Each output is copied to its declared name, as a graph must compute its own."""
        declared = []
        for source, output in outputs:
            if (name := self.name_of(source)) != output.name:
                self.nodes.append(Node("Identity", (name,), (output.name,), {}, self.names.site))
            declared.append(output)
        return Body(inputs, self.nodes, declared)

    def declare(self, dtype: Any, rank: int) -> Declared:
        """A new input or output for a loop or branch."""
        return Declared(self.names.new(), stored_as(np.dtype(dtype)), [None] * rank)
