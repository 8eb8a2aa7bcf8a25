"""Applying the rules, and giving each operator the dtypes that Fluid has kernels for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from headrace import graph as g
from headrace.conversion.from_onnx import kernels
from headrace.conversion.from_onnx.rules import RULES, Inputs
from headrace.errors import OperandError, Origin
from headrace.graph import require
from headrace.graph.closed import parameter
from headrace.graph.core import Array
from headrace.inference import Trained
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading.building import Builder, builder, building, emit
from headrace.onnx.reading.shaping import FAR
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.program import pruning
from headrace.program.desc import NUMPY_TYPES, Attribute, AttrType, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.nesting import held_blocks, outer_reads
from headrace.runtime.scope import Scope

_NARROW = (VarType.INT8, VarType.UINT8, VarType.INT16)


def rewritten(trained: Trained) -> Trained:
    program = trained.program.copy()
    problems = dict(_problems(trained))
    if problems:
        lines = [f"  {problem} ({place})" for problem, place in problems.items()]
        raise Origin(trained.source).error("\n".join(["Fluid cannot run the model:", *lines]))
    fed = {port.name for port in trained.inputs}
    for var in (var for block in program.blocks for var in block.vars.values() if var.type == VarType.LOD_TENSOR):
        var.shape = var.shape or (1,)
        var.dtype = VarType.INT32 if var.dtype in _NARROW and var.name not in fed else var.dtype
    with building(Builder(Origin(trained.source), program=program)) as current:
        current.reserve(name for block in program.blocks for name in block.vars)
        for rewrite in (_apply_rule, _fit_dtypes):
            for block in program.blocks:
                ops, block.ops = block.ops, []
                with current.inside(block):
                    for op in ops:
                        current.origin = op.origin
                        rewrite(op)
            # The constants that inner blocks need have been put at the end of the first.
            program.blocks[0].ops.sort(key=lambda op: (op.type != "feed", bool(op.input_names())))
    _list_reads(program)
    pruning.drop_unused_vars(program)
    scalars = [port.name for port in (*trained.inputs, *trained.outputs) if not port.shape]
    notes = [f"Fluid has no tensor without axes, so the shape [1] is that of {', '.join(scalars)}"] * bool(scalars)
    weights = {name: each.storage.array for name, each in trained.scope.tensors.items() if each.storage is not None}
    scope = _scope(weights | current.weights, program.blocks[0].vars)
    return Trained(program, scope, trained.source, trained.notes + notes)


def _list_reads(program: ProgramDesc) -> None:
    """Fluid frees a variable after the last operator that lists it."""
    for op in (op for block in reversed(program.blocks) for op in block.ops):
        for inner in held_blocks(op):
            op.inputs["X" if op.type == "while" else "Input"] = outer_reads(program.blocks[inner])


def _scope(weights: dict[str, Array], declared: dict[str, VarDesc]) -> Scope:
    scope = Scope()
    for name in weights.keys() & declared.keys():
        var = declared[name]
        scope.declare(name).assign(weights[name].astype(NUMPY_TYPES[var.dtype], copy=False).reshape(var.shape))
    return scope


def _problems(trained: Trained) -> Iterator[tuple[str, str]]:
    """Each with its place in the file."""
    declared = {name: var for block in trained.program.blocks for name, var in block.vars.items()}
    for op in (op for block in trained.program.blocks for op in block.ops):
        try:
            _require_kernel(op, declared)
        except OperandError as error:
            yield f"{op.type}: {error}", str(op.origin).removeprefix(f"{trained.source}, ")
    for port in trained.inputs:
        if port.dtype in ("int8", "int16"):
            yield f"it cannot be fed {port.dtype}", f"input {port.name!r}"
    for port in trained.outputs:
        if declared[port.name].dtype in _NARROW:
            yield f"it cannot compute {port.dtype}", f"output {port.name!r}"


def _require_kernel(op: OpDesc, declared: dict[str, VarDesc]) -> None:
    require(op.type in RULES or not op.type.startswith("headrace_"), "Fluid has no such operator")
    data = [declared[name] for slot, names in op.inputs.items() if slot not in kernels.INDEX_SLOTS for name in names]
    tensors = [declared[name] for name in (*op.input_names(), *op.outputs.get("Out", ()))]
    require(all(len(var.shape) <= 6 for var in tensors), "Fluid takes at most 6 axes")
    if op.type.endswith("_norm"):
        require(op.attrs["epsilon"].value <= np.float32(0.001), "Fluid takes no epsilon above 0.001")
    only_moves = op.type in kernels.ONLY_MOVE | kernels.TAKE_ANYTHING or op.type.startswith("headrace_")
    for var in (var for var in data if NUMPY_TYPES[var.dtype].kind != "f"):
        has_kernel = only_moves or (op.type in kernels.TAKE_INTEGERS and var.dtype not in _NARROW)
        require(has_kernel, f"Fluid has no kernel for {NUMPY_TYPES[var.dtype]}")
    if op.type == "cast" and op.attrs["out_dtype"].value in _NARROW:
        require(NUMPY_TYPES[data[0].dtype].kind in "fb", "Fluid cannot narrow integers")


def _declared(name: str) -> VarDesc:
    return next(block.vars[name] for block in builder().program.blocks if name in block.vars)


def _inputs(op: OpDesc) -> Inputs:
    def tensor(var: VarDesc) -> Tensor:
        shape = tuple(builder().new_size() if size < 0 else size for size in var.shape)
        return Tensor(parameter(shape, NUMPY_TYPES[var.dtype]), var.name)

    return {slot: [tensor(_declared(name)) for name in names] for slot, names in op.inputs.items()}


def _append(op: OpDesc, inputs: Inputs) -> None:
    op.inputs = {slot: list(map(builder().name_of, tensors)) for slot, tensors in inputs.items()}
    builder().block.ops.append(op)


def _apply_rule(op: OpDesc) -> None:
    inputs = _inputs(op)
    if op.type in RULES and (result := RULES[op.type](op, inputs)):
        builder().append("assign", {"X": [builder().name_of(result)]}, {"Out": op.outputs["Out"]})
    else:
        _append(op, inputs)


def _as_sizes(x: Tensor) -> Tensor:
    """An end that is far beyond any axis must stay so."""
    return a.cast(emit("elementwise_max", emit("elementwise_min", x, constant([FAR])), constant([-FAR])), g.INT32)


def _fit_dtypes(op: OpDesc) -> None:
    inputs = _inputs(op)
    inputs |= {slot: list(map(_as_sizes, inputs[slot])) for slot in inputs if slot in kernels.SIZE_SLOTS}
    if op.type in ("cast", "fill_constant"):
        types = {"out_dtype" if op.type == "cast" else "dtype": op.outputs["Out"][0]}
        types |= dict(zip(["in_dtype"], op.input_names() if op.type == "cast" else ()))
        op.attrs |= {
            attribute: Attribute(AttrType.INT, int(_declared(name).dtype)) for attribute, name in types.items()
        }
    data = [slot for slot in inputs if slot not in kernels.INDEX_SLOTS and op.type in kernels.ONLY_MOVE]
    dtypes = {x.dtype for slot in data for x in inputs[slot]}
    if dtypes.isdisjoint([g.BOOL, np.dtype("uint8")]):
        _append(op, inputs)
        return
    inputs |= {slot: [a.cast(x, g.INT32) for x in inputs[slot]] for slot in data}
    flags = {builder().new_name(): name for name in op.outputs["Out"] if _declared(name).dtype == VarType.BOOL}
    op.outputs["Out"] = list(flags) or op.outputs["Out"]
    _append(op, inputs)
    for wide, name in flags.items():
        builder().block.vars[wide] = replace(_declared(name), name=wide, dtype=VarType.INT32)
        builder().append("cast", {"X": [wide]}, {"Out": [name]}, in_dtype=VarType.INT32, out_dtype=VarType.BOOL)
