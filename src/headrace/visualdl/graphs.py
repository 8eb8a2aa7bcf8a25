"""A Program as the graph that TensorBoard draws, where the slashes in a node's name make the boxes around it."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from headrace.conversion.sources import find_source
from headrace.errors import ProgramError, user_line
from headrace.files import as_path
from headrace.fluid import CompiledProgram, Program
from headrace.program.desc import GRAD, NUMPY_TYPES, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.folders import read_program
from headrace.program.nesting import held_blocks, outer_reads, outer_writes
from headrace.program.roles import OpRole, role_of
from headrace.visualdl import arguments
from headrace.visualdl.events import proto

Scope = tuple[str, ...]

_PHASES = {OpRole.LRSched: "learning_rate", OpRole.Optimize: "optimizer", OpRole.Backward: "gradients"}
_TENSORS = (VarType.LOD_TENSOR, VarType.SELECTED_ROWS, VarType.LOD_TENSOR_ARRAY)
_LONGEST_ATTRIBUTE = 500


@dataclass(eq=False)
class _Node:
    scope: Scope
    layer: str
    """A box inside the scope, drawn only if it has more than this node in it."""
    name: str
    op: str
    inputs: list[tuple["_Node", int]]
    outputs: list[VarDesc | None]
    details: dict[str, str] = field(default_factory=dict)


def program_of(model: Any) -> ProgramDesc:
    if isinstance(model, CompiledProgram):
        model = model._snapshot
    if isinstance(model, Program):
        return model._desc
    if not isinstance(model, str | os.PathLike):
        raise arguments.misfit("model", "a Program or the path of a saved Fluid model", model)
    try:
        if (source := find_source([as_path(model)])).format == "fluid":
            return read_program(source.definition)
    except ProgramError as error:
        raise user_line().error(str(error)) from None
    raise arguments.misfit("model", "a Fluid model", str(model), "convert it with `headrace convert --to fluid`")


def graph_def(program: ProgramDesc) -> Any:
    names = _names(_Walk(program).nodes)
    graph = proto("graph").GraphDef(versions={"producer": 22})
    for node, name in names.items():
        inputs = [f"{names[source]}:{port}" if port else names[source] for source, port in node.inputs]
        drawn = graph.node.add(name=name, op=node.op, input=inputs)
        for key, detail in node.details.items():
            drawn.attr[key].s = detail[:_LONGEST_ATTRIBUTE].encode(errors="backslashreplace")
        for var in node.outputs:
            shape = drawn.attr["_output_shapes"].list.shape.add(unknown_rank=var is None or not var.shape)
            for size in var.shape if var else ():
                shape.dim.add(size=max(size, -1))
    return graph


class _Walk:
    """Each read is joined to the last write before it, so a variable that is updated in place makes no cycle."""

    def __init__(self, program: ProgramDesc) -> None:
        self.nodes: list[_Node] = []
        self._unvisited = dict(enumerate(program.blocks[1:], start=1))
        self._declared = {name: var for block in reversed(program.blocks) for name, var in block.vars.items()}
        ops = [op for block in program.blocks for op in block.ops if op.type != "feed"]
        self._written = {name for op in ops for name in op.output_names()}
        self._writers: dict[str, tuple[_Node, int]] = {}
        self._bodies: Counter[str] = Counter()
        self._add_block(program.blocks[0], (), ())

    def _add_block(self, block: BlockDesc, outer: Scope, implied: Scope) -> None:
        """`implied` is the part of the operators' own scopes that `outer` shows already."""
        for op in block.ops:
            if op.type == "feed":  # what it feeds becomes a placeholder
                continue
            own = _scope_of(op)
            shared = max(end for end in range(len(own) + 1) if own[:end] == implied[:end])
            self._add_op(block, op, outer + own[shared:])

    def _add_op(self, block: BlockDesc, op: OpDesc, scope: Scope) -> None:
        bodies = [self._unvisited.pop(index) for index in held_blocks(op) if index in self._unvisited]
        layer = "" if bodies else _layer_of(op)
        if bodies:
            scope = (*scope, f"{op.type}_{self._bodies[op.type]}")
            self._bodies[op.type] += 1
        read_inside = {name for body in bodies for name in outer_reads(body)}
        inputs = [self._writer(block, name, scope, layer) for name in op.input_names() if name not in read_inside]
        for body in bodies:  # the operator stands at the end of its box, and hands on what the body wrote
            self._add_block(body, scope, _scope_of(op))
            inputs += [self._writer(block, name, scope, layer) for name in outer_writes(body)]
        writes = op.output_names()
        outputs = [self._var(block, name) for name in writes]
        kind = "copy" if op.type == "assign" else op.type  # TensorBoard draws the arrow of an assignment backwards
        node = _Node(scope, layer, op.type, kind, list(dict.fromkeys(inputs)), outputs, _details(op))
        self.nodes.append(node)
        self._writers |= {name: (node, port) for port, name in enumerate(writes)}

    def _writer(self, block: BlockDesc, name: str, scope: Scope, layer: str) -> tuple[_Node, int]:
        """A parameter is drawn beside the operator that reads it first, and data outside every box."""
        if name not in self._writers:
            var = self._var(block, name)
            details = {"variable": _described(var)} if var else {}
            if var is not None and not var.persistable and name not in self._written:
                node = _Node((), "", name, "Placeholder", [], [var], details)
            else:
                node = _Node(scope, layer, name, "Variable", [], [var], details)
            self.nodes.append(node)
            self._writers[name] = node, 0
        return self._writers[name]

    def _var(self, block: BlockDesc, name: str) -> VarDesc | None:
        var = block.vars.get(name) or self._declared.get(name)
        return var if var is not None and var.type in _TENSORS else None


def _scope_of(op: OpDesc) -> Scope:
    given = op.value_of("op_namescope", "")
    parts = tuple(part for part in str(given).split("/") if part)
    phase = next((name for role, name in _PHASES.items() if role_of(op) & role), None)
    if phase == "optimizer":  # each update has a scope of its own, which says no more than its layer
        parts = tuple(part for part in parts if not re.fullmatch(r"optimizer(_\d+)?", part))
    return (phase, *parts) if phase else parts


def _layer_of(op: OpDesc) -> str:
    """Fluid names variables after the layer that made them, as in `fc_0.w_0` and `fc_0.tmp_1`."""
    gradients = [name for slot, names in op.inputs.items() if slot.endswith(GRAD) for name in names]
    named = [name for name in [*op.inputs.get("Param", []), *gradients, *op.output_names()] if "." in name]
    return named[0].partition(".")[0] if named else ""


def _details(op: OpDesc) -> dict[str, str]:
    hidden = ("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device")
    details = {name: _shown(attr.value, attr.type) for name, attr in op.attrs.items() if name not in hidden}
    for side, slots in {"input": op.inputs, "output": op.outputs}.items():
        details |= {f"{side} {slot}": ", ".join(names) for slot, names in slots.items() if names}
    return details | {"made at": str(op.origin)}


def _shown(value: Any, kind: AttrType) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_shown(each, kind) for each in value[:_LONGEST_ATTRIBUTE])}]"
    return f"{value:g}" if kind in (AttrType.FLOAT, AttrType.FLOATS) else str(value)


def _described(var: VarDesc) -> str:
    levels = f", lod_level={var.lod_level}" if var.lod_level else ""
    return f"{NUMPY_TYPES.get(var.dtype, var.dtype.name)}{list(var.shape)}{levels}"


def _names(nodes: list[_Node]) -> dict[_Node, str]:
    """No node has the name of another, or of a box."""
    sizes = Counter((node.scope, node.layer) for node in nodes)
    paths = {}
    for node in nodes:
        layer = [node.layer] if node.layer and sizes[node.scope, node.layer] > 1 else []
        paths[node] = [re.sub(r"[\s/:^()]", "_", part) or "_" for part in (*node.scope, *layer, node.name)]
    taken = {"/".join(path[:end]) for path in paths.values() for end in range(1, len(path))}
    repeats: Counter[str] = Counter()
    names = {}
    for node, path in paths.items():
        name = wanted = "/".join(path)
        while name in taken:
            repeats[wanted] += 1
            name = f"{wanted}_{repeats[wanted]}"
        taken.add(name)
        names[node] = name
    return names
