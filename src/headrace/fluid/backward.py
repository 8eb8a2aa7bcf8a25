"""Adding the backward pass to a program."""

from collections.abc import Iterable

from headrace.errors import user_line
from headrace.fluid.framework import Block, Operator, OpRole, Variable, convert_dtype, dtype_is_floating
from headrace.fluid.framework.inference import declare_outputs
from headrace.fluid.framework.variable import name_of
from headrace.fluid.gradient_plan import GradientPlan, plan_gradients
from headrace.fluid.missing import missing_names
from headrace.program.desc import VarType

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
    """
    _check_loss(loss)
    if callbacks:
        raise user_line().error("append_backward: callbacks are not supported yet")
    block = loss.block
    if parameter_list is None:
        parameter_list = [parameter for parameter in block.all_parameters() if parameter.trainable]
    parameters = [block.var(name) for name in variable_names(parameter_list, "parameter_list")]
    excluded = set(variable_names(no_grad_set or (), "no_grad_set"))

    def wanted(name: str) -> bool:
        var = block._var_recursive(name)
        return not var.stop_gradient and name not in excluded and dtype_is_floating(var.dtype)

    plan = plan_gradients(block._desc, loss.name, wanted, user_line())
    _add_to_block(plan, block)
    last_writer = {name: op for op in block.ops for name in op.output_arg_names}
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


def _add_to_block(plan: GradientPlan, block: Block) -> None:
    for name, like in plan.new_vars.items():
        forward = block.var(like)
        block.create_var(name=name, shape=forward.shape, dtype=forward.dtype, lod_level=forward.lod_level)
    for position, copy in sorted(plan.copies, key=lambda entry: -entry[0]):
        block._adopt_op(position, copy)._set_attr("op_role", OpRole.Backward)
    for desc in plan.ops:
        op = block._adopt_op(len(block.ops), desc)
        op._set_attr("op_role", OpRole.Backward | (OpRole.Loss if desc is plan.ops[0] else 0))
        op._set_attr("op_role_var", [])
        if _may_be_sparse(op):
            declare_outputs(desc, block._var_recursive)


def _may_be_sparse(op: Operator) -> bool:
    """Whether a gradient that `op` gives may be selected rows, unlike the variable that it is declared like."""
    if op.type == "sum":
        return any(op.block._var_recursive(name).type == VarType.SELECTED_ROWS for name in op.input_arg_names)
    return op.type.startswith("lookup_table") and op.has_attr("is_sparse") and op.attr("is_sparse")


__getattr__ = missing_names("paddle.fluid.backward")
