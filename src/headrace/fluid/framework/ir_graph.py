"""IrGraph, through which scripts and passes look at a graph and edit it."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from headrace.errors import user_line
from headrace.files import PathName, as_path, write_bytes
from headrace.fluid.framework.dtypes import DTypeSpec, convert_np_dtype_to_dtype_
from headrace.fluid.framework.graph import Graph
from headrace.fluid.framework.nodes import IrNode, IrOpNode, IrVarNode
from headrace.fluid.framework.program import Program
from headrace.fluid.framework.views import OpView, VarView
from headrace.notices import warn
from headrace.program.desc import VarDesc, VarType

Slots = Mapping[str, IrVarNode | list[IrVarNode]]
Nodes = IrNode | Iterable[IrNode]


class IrGraph:
    """The operators and variables of a program's first block, as nodes.

    Unlike Fluid, `to_program` keeps the blocks of loops and branches, and parameters stay parameters. An operator
    always waits for those that read what it overwrites, with no control nodes between them. The nodes of variables are
    made afresh by each pass for quantization.
    """

    def __init__(self, graph: Graph, for_test: bool = False) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"IrGraph takes a core.Graph(program.desc), got {type(graph).__name__}")
        self.graph, self._for_test = graph, for_test
        self.out_node_mapping_table: dict[str, str] = {}
        """For each result of a user's function that a pass has inserted, the variable that it was given."""

    def clone(self) -> IrGraph:
        return IrGraph(self.graph.clone(), self._for_test)

    def is_test(self) -> bool:
        return self._for_test

    def to_program(self) -> Program:
        return self.graph._as_program()

    def all_nodes(self) -> set[IrNode]:
        return self.graph.nodes()

    def all_var_nodes(self) -> set[IrVarNode]:
        return {node for node in self.graph._nodes if isinstance(node, IrVarNode)}

    def all_persistable_nodes(self) -> set[IrVarNode]:
        return {node for node in self.all_var_nodes() if node.persistable()}

    def all_op_nodes(self) -> set[IrOpNode]:
        return {node for node in self.graph._nodes if isinstance(node, IrOpNode)}

    def create_var_node(self, name: str, var_type: VarType, shape: Sequence[int], var_dtype: DTypeSpec) -> IrVarNode:
        return self.graph._add_var(VarDesc(name, var_type, convert_np_dtype_to_dtype_(var_dtype), tuple(shape)))

    def create_persistable_node(
        self, name: str, var_type: VarType, shape: Sequence[int], var_dtype: DTypeSpec
    ) -> IrVarNode:
        node = self.create_var_node(name, var_type, shape, var_dtype)
        node._declared().set_persistable(True)
        return node

    def create_var_node_from_desc(self, var_desc: VarView) -> IrVarNode:
        return self.graph._add_var(var_desc._var._desc)

    def create_control_dep_var(self) -> IrVarNode:
        return self.graph._add_var(None)

    def create_op_node(self, op_type: str, attrs: Mapping[str, Any], inputs: Slots, outputs: Slots) -> IrOpNode:
        """It has no links until `link_to` makes them."""
        names = [
            {slot: [node.name() for node in _listed(nodes)] for slot, nodes in side.items()}
            for side in (inputs, outputs)
        ]
        return self.graph._add_op(self.graph._program.global_block()._describe_op(op_type, names[0], names[1], attrs))

    def create_op_node_from_desc(self, op_desc: OpView) -> IrOpNode:
        return self.graph._add_op(op_desc._op._desc.copy())

    def link_to(self, node_in: IrNode, node_out: IrNode) -> None:
        self._require_own(node_in, node_out)
        node_in.append_output(node_out)
        node_out.append_input(node_in)

    def update_input_link(self, old_input_node: IrVarNode, new_input_node: IrVarNode, op_node: IrOpNode) -> None:
        self._require_own(old_input_node, new_input_node, op_node)
        _unlink(old_input_node, op_node)
        self.link_to(new_input_node, op_node)
        op_node.rename_input(old_input_node.name(), new_input_node.name())

    def update_output_link(self, old_output_node: IrVarNode, new_output_node: IrVarNode, op_node: IrOpNode) -> None:
        self._require_own(old_output_node, new_output_node, op_node)
        _unlink(op_node, old_output_node)
        self.link_to(op_node, new_output_node)
        op_node.rename_output(old_output_node.name(), new_output_node.name())

    def safe_remove_nodes(self, remove_nodes: Nodes) -> None:
        """With their links."""
        for node in _listed(remove_nodes):
            self.graph._nodes.discard(node)
            for source in node.inputs:
                source.remove_output(node)
            for target in node.outputs:
                target.remove_input(node)

    def resolve_hazard(self) -> None:
        """Has no effect: the order of reads and writes is always kept."""

    def has_circle(self) -> bool:
        try:
            TopologicalSorter(self.build_adjacency_list()).prepare()
        except CycleError:
            return True
        return False

    def graph_num(self) -> int:
        """How many parts it has with no link between them."""
        unseen, parts = self.all_nodes(), 0
        while unseen:
            reached, parts = {unseen.pop()}, parts + 1
            while reached := {other for node in reached for other in node.inputs + node.outputs} & unseen:
                unseen -= reached
        return parts

    def topology_sort(self) -> list[IrOpNode]:
        return self.graph._in_order()

    def build_adjacency_list(self) -> dict[IrOpNode, set[IrOpNode]]:
        """For each operator, those that must run before it."""
        return self.graph._predecessors()

    def draw(
        self, save_path: PathName, name: str, marked_nodes: Nodes | None = None, remove_ctr_var: bool = True
    ) -> None:
        """Writes `name`.dot in that folder, and `name`.pdf if Graphviz is installed."""
        shown = {node for node in self.all_nodes() if not (remove_ctr_var and node.is_ctrl_var())}
        marked, lines = set(_listed(marked_nodes or ())), []
        for node in sorted(shown, key=IrNode.id):
            label = node.name().replace("\\", "\\\\").replace('"', '\\"')
            looks = ("box" if node.is_op() else "ellipse") + ", style=filled, fillcolor=gold" * (node in marked)
            lines.append(f'n{node.id()} [label="{label}", shape={looks}]')
            lines += [f"n{node.id()} -> n{target.id()}" for target in node.outputs if target in shown]
        (folder := as_path(save_path)).mkdir(parents=True, exist_ok=True)
        write_bytes(folder / f"{name}.dot", text := "\n".join(["digraph {", *lines, "}\n"]).encode())
        program = shutil.which("dot")
        drawn = subprocess.run([program, "-Tpdf"], input=text, capture_output=True, check=False) if program else None
        if drawn is None or drawn.returncode:
            return warn(f"wrote {name}.dot, but a PDF needs a working `dot` from Graphviz")
        write_bytes(folder / f"{name}.pdf", drawn.stdout)

    def _find_node_by_name(self, nodes: Iterable[IrNode], node_name: str) -> IrNode:
        if not (found := [node for node in nodes if node.name() == node_name]):
            raise user_line().error(f"none of those nodes is called {node_name}")
        return found[-1]

    def _require_own(self, *nodes: IrNode) -> None:
        for node in (node for node in nodes if node not in self.graph._nodes):
            raise user_line().error(f"{node!r} is not in this graph", "after a pass, look the node up again")


def _listed(nodes: Nodes) -> list[IrNode]:
    return [nodes] if isinstance(nodes, IrNode) else list(nodes)


def _unlink(source: IrNode, target: IrNode) -> None:
    source.remove_output(target)
    target.remove_input(source)
