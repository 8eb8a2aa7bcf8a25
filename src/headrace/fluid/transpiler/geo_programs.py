"""Geo-SGD: each trainer runs the optimizer itself, and every few steps tells the servers how far it has moved."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Program
from headrace.fluid.remote.routes import DELTA
from headrace.fluid.transpiler.editing import new_op, set_ops
from headrace.fluid.transpiler.layout import STEP_COUNTER, Layout
from headrace.fluid.transpiler.trainer_programs import join_op, recv_op, send_op
from headrace.fluid.transpiler.updates import UpdateOp, Updates, optimizer_ops
from headrace.program.desc import OpDesc, ProgramDesc, VarDesc
from headrace.program.roles import OpRole


def delta_updates(program: ProgramDesc, trainers: int) -> tuple[dict[str, VarDesc], Updates]:
    """The variables and updates of the servers, which move each parameter by its share of a trainer's change."""
    declared = program.blocks[0].vars
    parameters = [declared[op.inputs["Param"][0]] for op in optimizer_ops(program)]
    for var in parameters:
        if var.is_growing_table:
            hint = "train synchronously or asynchronously"
            raise user_line().error(f"geo-SGD keeps whole parameters, and {var.name} is a growing table", hint)
    variables = {name: var for name, var in declared.items() if name != STEP_COUNTER}
    variables["@SHARE@"] = VarDesc("@SHARE@", shape=(1,))
    share = new_op("fill_constant", {}, {"Out": ["@SHARE@"]}, OpRole.Optimize, shape=[1], value=1 / trainers)
    updates = Updates({var.name: [] for var in parameters}, [UpdateOp(share, None)])
    for name in updates.state:
        variables[name + DELTA] = replace(declared[name], name=name + DELTA, persistable=False)
        inputs = {"Param": [name], "Grad": [name + DELTA], "LearningRate": ["@SHARE@"]}
        step = new_op("sgd", inputs, {"ParamOut": [name]}, OpRole.Optimize)
        updates.ops.append(UpdateOp(step, name, frozenset([name, name + DELTA])))
    return variables, updates


def rewrite_main(program: Program, layout: Layout, sparse: Collection[str], terms: Mapping[str, Any]) -> list[OpDesc]:
    """Returns the operators that receive."""
    sending = [
        send_op(name, placed.blocks_for(layout.variables[name + DELTA]), is_sparse=name + DELTA in sparse)
        for name, placed in layout.placed.items()
    ]
    receiving = [recv_op(layout, name) for name in layout.placed]
    block = program.global_block()
    set_ops(block, [*block._desc.ops, join_op(terms), *sending, *receiving])
    return receiving
