"""A program's first block as linked nodes, which are made only once somebody asks for them."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from headrace.errors import user_line
from headrace.fluid.framework.nodes import IrNode, IrOpNode, IrVarNode
from headrace.fluid.framework.operator import Operator
from headrace.fluid.framework.program import Program
from headrace.fluid.framework.variable import Variable
from headrace.fluid.framework.views import ProgramView
from headrace.program import pruning
from headrace.program.desc import OpDesc, VarDesc


class Graph:
    """Of a copy of the program. Use it through `IrGraph`."""

    def __init__(self, program: ProgramView, /) -> None:
        if not isinstance(program, ProgramView):
            raise TypeError(f"Graph takes the desc of a Program, got {type(program).__name__}")
        self._program = program._program.clone()
        self._linked: set[IrNode] | None = None
        self._op_nodes: dict[Operator, IrOpNode] = {}

    def nodes(self) -> set[IrNode]:
        return set(self._nodes)

    def clone(self) -> Graph:
        return Graph(self._as_program().desc)

    @property
    def _nodes(self) -> set[IrNode]:
        if self._linked is None:
            self._linked = set(self._link())
        return self._linked

    def _link(self) -> Iterable[IrNode]:
        block, latest = self._program.global_block(), dict[str, IrVarNode]()
        for op in block.ops:
            yield (node := self._op_nodes.setdefault(op, IrOpNode(op)))
            for name in op._desc.input_names():
                if name not in latest:
                    latest[name] = IrVarNode(block._var_recursive(name))
                    yield latest[name]
            node._inputs, node._outputs = [latest[name] for name in dict.fromkeys(op._desc.input_names())], []
            for each in node._inputs:
                each.append_output(node)
            for name in dict.fromkeys(op._desc.output_names()):
                latest[name] = IrVarNode(block._var_recursive(name), latest.get(name))
                latest[name].append_input(node)
                node.append_output(latest[name])
                yield latest[name]

    def _add_op(self, desc: OpDesc) -> IrOpNode:
        op = Operator(self._program.global_block(), desc)
        self._nodes.add(node := self._op_nodes.setdefault(op, IrOpNode(op)))
        return node

    def _add_var(self, desc: VarDesc | None) -> IrVarNode:
        """Nodes of one name share one declaration, the latest."""
        nodes, block, var = self._nodes, self._program.global_block(), None
        if desc is not None:
            var = block.vars.get(desc.name) or Variable(block, desc.type, desc.name)
            vars(var._desc).update(vars(replace(desc)))
        nodes.add(node := IrVarNode(var))
        return node

    def _predecessors(self) -> dict[IrOpNode, set[IrOpNode]]:
        """For each operator, those that make its inputs, and those that use what it overwrites."""
        found = {}
        for node in (node for node in self._nodes if isinstance(node, IrOpNode)):
            overwritten = [each._replaces for each in node.outputs if each._replaces is not None]
            earlier = {op for each in node.inputs + overwritten for op in each.inputs}
            earlier |= {op for each in overwritten for op in each.outputs if op is not node}
            found[node] = earlier & self._nodes
        return found

    def _in_order(self) -> list[IrOpNode]:
        """The program's own operators keep their order if they can, and a new one comes as early as it can."""
        positions = {op: position for position, op in enumerate(self._program.global_block().ops)}
        sorter, order = TopologicalSorter(self._predecessors()), []
        ready: list[tuple[int, int, IrOpNode]] = []
        try:
            sorter.prepare()
        except CycleError as error:
            raise user_line().error(f"the graph has a cycle: {', '.join(op.name() for op in error.args[1])}") from None
        while sorter.is_active():
            for node in sorter.get_ready():
                heapq.heappush(ready, (positions.get(node._operator, -1), node.id(), node))
            order.append(heapq.heappop(ready)[2])
            sorter.done(order[-1])
        return order

    def _settled(self) -> Program:
        """Its own program, with whatever was done to the nodes."""
        if self._linked is not None:
            block = self._program.global_block()
            block.ops = [node._operator for node in self._in_order()]
            block._desc.ops = [op._desc for op in block.ops]
            self._program._edited()
        return self._program

    def _for_editing(self) -> Program:
        """Its own program, from which the links are then made afresh."""
        program, self._linked = self._settled(), None
        return program

    def _as_program(self) -> Program:
        desc = self._settled()._desc.copy()
        pruning.drop_unused_vars(desc)
        return self._program._derived(desc)
