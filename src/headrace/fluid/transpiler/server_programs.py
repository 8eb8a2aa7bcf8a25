"""The two programs of a parameter server."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from headrace.fluid.framework import Program
from headrace.fluid.transpiler.editing import new_op
from headrace.fluid.transpiler.layout import Share
from headrace.ops import make_attribute
from headrace.ops.growing_tables import MAKE_TABLE
from headrace.program import pruning
from headrace.program.desc import Attribute, AttrType, BlockDesc, ProgramDesc, VarType
from headrace.program.roles import OpRole


def main_program(share: Share, sparse: Collection[str], attrs: Mapping[str, Any]) -> Program:
    """Its one operator serves, and runs its block for each update. `sparse` are the whole program's names."""
    variables = {name: replace(var) for name, var in share.variables.items()}
    for name in share.received:
        variables[name].type = VarType.SELECTED_ROWS if share.sources[name][0].name in sparse else VarType.LOD_TENSOR
    serve = new_op("listen_and_serv", {"X": share.received}, {"Out": share.held}, OpRole.RPC, **attrs)
    serve.attrs |= {"sub_block": Attribute(AttrType.BLOCK, 1), "optimize_blocks": Attribute(AttrType.BLOCKS, (1,))}
    blocks = [BlockDesc(vars=variables, ops=[serve]), BlockDesc(1, 0, ops=[op.copy() for op in share.ops])]
    return _knowing_its_parts(ProgramDesc(blocks), share)


def startup_program(share: Share, startup: ProgramDesc) -> Program:
    """It makes whole tensors and keeps its rows of them, so that they are the values which one process would have."""
    made = {name for op in startup.blocks[0].ops for name in op.output_names()}
    sources = {name: share.sources[name] for name in share.held if share.sources[name][0].name in made}
    pruned = pruning.prune(startup, [], [whole.name for whole, _ in sources.values()])
    first = pruned.blocks[0]
    for var in first.vars.values():
        var.persistable = var.name in sources
    for name, (whole, block) in sources.items():
        first.vars[name], slots = replace(share.variables[name]), {"Out": [name]}
        if block.shard is not None:
            for maker in (op for op in first.ops if op.type == MAKE_TABLE and op.output_names() == [name]):
                maker.attrs = maker.attrs | {"shard": make_attribute(MAKE_TABLE, "shard", block.shard)}
        elif block.rows is not None:
            bounds = {"axes": [0], "starts": [block.rows.start], "ends": [block.rows.stop]}
            first.ops.append(new_op("slice", {"Input": [whole.name]}, slots, OpRole.Forward, **bounds))
        elif name != whole.name:
            first.ops.append(new_op("assign", {"X": [whole.name]}, slots))
    pruning.drop_unused_blocks(pruned)
    return _knowing_its_parts(pruned, share)


def _knowing_its_parts(desc: ProgramDesc, share: Share) -> Program:
    program = Program._construct_from_desc(desc)
    for name, var in program.global_block().vars.items():
        if name in share.held and share.sources[name][0].name != name:
            whole, block = share.sources[name]
            var._part_of = whole, block.rows or slice(None)
    return program
