"""A Program as nodes and edges. An operator that holds a block is a box with a diagram of its own."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Literal

from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc
from headrace.program.nesting import held_blocks, outer_reads, outer_writes


@dataclass(eq=False)
class Node:
    kind: Literal["operator", "input", "output", "outer"]
    """An outer node stands in a box for a variable that comes from outside, or from the pass before."""
    name: str
    """The variable that it stands for, or its chief output."""
    block: BlockDesc
    op: OpDesc | None = None
    sources: dict[str, Node] = field(default_factory=dict)
    """Where each variable that it reads comes from, within its own diagram."""
    inner: list[Node] = field(default_factory=list)


def diagram(program: ProgramDesc, weights: Container[str]) -> list[Node]:
    """Each node follows its sources. Weights get no nodes."""
    return _nodes_of(program.blocks[0], program, weights, {0})


def all_nodes(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from all_nodes(node.inner)


def _nodes_of(block: BlockDesc, program: ProgramDesc, weights: Container[str], drawn: set[int]) -> list[Node]:
    nodes: list[Node] = []
    writers: dict[str, Node] = {}
    read = {name for each in program.blocks for op in each.ops for name in op.input_names()}
    for op in block.ops:
        reads, writes = op.input_names(), op.output_names()
        if op.type == "feed":
            node, reads = Node("input", "".join(writes[:1]), block), []
        elif op.type == "fetch":
            node, writes = Node("output", "".join(reads[:1]), block), []
        else:
            chief = min(writes, key=lambda name: (name in weights, name not in read), default="")
            node = Node("operator", chief, block, op)
        for index in held_blocks(op):
            if index in range(len(program.blocks)) and index not in drawn:
                drawn.add(index)
                node.inner += _nodes_of(held := program.blocks[index], program, weights, drawn)
                reads, writes = reads + outer_reads(held), writes + outer_writes(held)
        for name in reads:
            if name not in writers and name not in weights and block is not program.blocks[0]:
                nodes.append(writers.setdefault(name, Node("outer", name, block)))
        node.sources = {name: writers[name] for name in reads if name in writers}
        writers |= dict.fromkeys(writes, node)
        nodes.append(node)
    return nodes
