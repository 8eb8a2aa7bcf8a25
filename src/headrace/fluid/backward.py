"""Adding the backward pass to a program."""

from collections.abc import Iterable

from headrace.errors import user_line
from headrace.fluid.block_gradients import BLOCK_SLOTS, Wanted, can_have_gradient
from headrace.fluid.framework import Block, Operator, OpRole, Program, Variable, convert_dtype, dtype_is_floating
from headrace.fluid.framework.inference import declare_outputs
from headrace.fluid.framework.variable import name_of
from headrace.fluid.gradient_plan import GradientPlan, plan_gradients
from headrace.fluid.missing import missing_names
from headrace.ops.control.define import STOPS
from headrace.program.desc import BlockDesc, VarType

__all__ = ["append_backward"]

Variables = Iterable[Variable | str]


def append_backward(
    loss: Variable,
    parameter_list: Variables | None = None,
    no_grad_set: Variables | None = None,
    callbacks: None = None,
    checkpoints: Variables | None = None,
) -> list[tuple[Variable, Variable]]:
    """Append the operators that differentiate `loss`, and return each parameter that it depends on with its gradient.

    `parameter_list` defaults to the trainable parameters. `checkpoints` has no effect: it only ever saved memory.
    Inside a branch, the operators go into the branch.

    Unlike Fluid, whose gradients can be wrong for a variable that is written twice, each value has its own. One that
    the backward pass needs is first copied to `NAME@VERSION@N`.
    """
    _check_loss(loss)
    if callbacks:
        raise user_line().error("append_backward: callbacks are not supported yet")
    program = loss.block.program
    block, path = program.current_block(), _blocks_so_far(program.current_block())
    if parameter_list is None:
        parameter_list = [parameter for parameter in program.all_parameters() if parameter.trainable]
    parameters = [program.global_block().var(name) for name in variable_names(parameter_list, "parameter_list")]
    excluded = set(variable_names(no_grad_set or (), "no_grad_set"))

    def wanted(block_idx: int, name: str) -> bool:
        var = program.block(block_idx)._var_recursive(name)
        return not var.stop_gradient and name not in excluded and can_have_gradient(var._desc)

    forward = [op for each in path for op in each.ops]
    visible = {name: var._desc for each in path for name, var in each.vars.items()}
    joined = BlockDesc(block.idx, vars=visible, ops=[op._desc for op in forward])
    plan = plan_gradients(program._desc, joined, block._var_recursive(loss.name).name, wanted, user_line())
    _add_to_block(plan, block, forward)
    _mark_stops(program, wanted)
    last_writer = {name: op for each in path for op in each.ops for name in op.output_arg_names}
    if loss.name in last_writer:
        last_writer[loss.name]._set_attr("op_role", OpRole.Forward | OpRole.Loss)
    pairs = [(each, block.var(plan.gradients[each.name])) for each in parameters if each.name in plan.gradients]
    for parameter, gradient in sorted(pairs, key=lambda pair: pair[0].name):
        op = last_writer[gradient.name]
        op._set_attr("op_role_var", [*op.attr("op_role_var"), parameter.name, gradient.name])
    return pairs


def variable_names(variables: Variables, argument: str) -> list[str]:
    """The distinct names in a collection of variables and names, in order."""
    if isinstance(variables, Variable | str):
        raise TypeError(f"{argument} takes a list of variables or names, not a single one")
    return list(dict.fromkeys(map(name_of, variables)))


def _check_loss(loss: Variable) -> None:
    if not isinstance(loss, Variable):
        raise TypeError(f"the loss must be a Variable, got {type(loss).__name__}")
    if set(loss.shape) != {1} or not dtype_is_floating(loss.dtype):
        found = f"{convert_dtype(loss.dtype)}{list(loss.shape)}"
        raise user_line().error(f"the loss must be one float, but {loss.name} is {found}", "apply layers.mean to it")


def _blocks_so_far(block: Block) -> list[Block]:
    """The blocks that are still being built, outermost first. Their operators so far run in that order."""
    return [block] if block.parent_idx < 0 else [*_blocks_so_far(block.program.block(block.parent_idx)), block]


def _mark_stops(program: Program, wanted: Wanted) -> None:
    """Tell each operator that runs a block where gradients stop inside it."""
    for op in (op for block in program.blocks for op in block.ops if op.type in BLOCK_SLOTS):
        body = op._block_attr("sub_block")._desc
        stops = [name for name, var in body.vars.items() if can_have_gradient(var) and not wanted(body.idx, name)]
        op._remove_attr(STOPS)
        if stops:
            op._set_attr(STOPS, stops)


def _add_to_block(plan: GradientPlan, block: Block, forward: list[Operator]) -> None:
    homes = {copy.output_names()[0]: forward[position].block for position, copy in plan.copies}
    for name, like in plan.new_vars.items():
        var = block._var_recursive(like)
        kind = var.type if var.type == VarType.LOD_TENSOR_ARRAY else VarType.LOD_TENSOR
        homes.get(name, block).create_var(kind, name, var.shape, var.dtype, var.lod_level)
    for position, copy in plan.copies:
        overwriter = forward[position]
        overwriter.block._adopt_op(overwriter.idx, copy)._set_attr("op_role", OpRole.Backward)
    for desc in plan.ops:
        op = block._adopt_op(len(block.ops), desc)
        op._set_attr("op_role", OpRole.Backward | (OpRole.Loss if desc is plan.ops[0] else 0))
        op._set_attr("op_role_var", [])
        if op.has_attr("sub_block"):
            gradient_block = block.program._create_block()
            gradient_block._desc.forward_block_idx = op._block_attr_id("sub_block")
            op._set_attr("sub_block", gradient_block.idx)
            block.program._rollback()
        if _may_be_sparse(op):
            declare_outputs(desc, block._var_recursive)


def _may_be_sparse(op: Operator) -> bool:
    """Whether a gradient that `op` gives may be selected rows, unlike the variable that it is declared like."""
    if op.type == "sum":
        return any(op.block._var_recursive(name).type == VarType.SELECTED_ROWS for name in op.input_arg_names)
    return op.has_attr("is_sparse") and op.attr("is_sparse")


__getattr__ = missing_names("paddle.fluid.backward")
