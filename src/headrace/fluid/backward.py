"""Adding the backward pass to a program."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.block_gradients import BLOCK_SLOTS, Wanted, can_have_gradient
from headrace.fluid.framework import Block, Operator, OpRole, Program, Variable, convert_dtype, dtype_is_floating
from headrace.fluid.framework.defaults import program_guard
from headrace.fluid.framework.inference import declare_outputs
from headrace.fluid.framework.variable import name_of
from headrace.fluid.gradient_plan import GradientPlan, Planner
from headrace.fluid.layers.shapes import reshape
from headrace.fluid.missing import missing_names
from headrace.fluid.recomputation import RecomputingPlanner
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import STOPS
from headrace.program.desc import BlockDesc, VarType

__all__ = ["append_backward", "calc_gradient", "gradients"]

Variables = Iterable[Variable | str]
OneOrMore = Variable | Sequence[Variable]
Callback = Callable[..., None]


def append_backward(
    loss: Variable,
    parameter_list: Variables | None = None,
    no_grad_set: Variables | None = None,
    callbacks: Sequence[Callback] | None = None,
    checkpoints: Variables | None = None,
) -> list[tuple[Variable, Variable]]:
    """Append the operators that differentiate `loss`, and return each parameter that it depends on with its gradient.

    `parameter_list` defaults to the trainable parameters. Inside a branch, the operators go into the branch.
    After each operator, `callbacks` are called with `block` and with `context`, which maps the names of gradients to
    those of their variables. What lies between `checkpoints` is computed a second time instead of being kept.

    A loss may have the shape [-1], as a mean times a fed weight has, if it is one number when the program runs.

    Unlike Fluid, it calls the callbacks once for a whole loop or branch, whose gradient is one operator here.

    Unlike Fluid, whose gradients can be wrong for a variable that is written twice, each value has its own. One that
    the backward pass needs is first copied to `NAME@VERSION@N`.
    """
    _check_loss(loss)
    if not isinstance(callbacks, list | tuple | None) or not all(map(callable, callbacks or ())):
        raise TypeError(f"{user_line()}: callbacks must be a list of functions, got {callbacks!r}")
    program = loss.block.program
    block, path = program.current_block(), _blocks_so_far(program.current_block())
    if parameter_list is None:
        parameter_list = [parameter for parameter in program.all_parameters() if parameter.trainable]
    parameters = [program.global_block().var(name) for name in variable_names(parameter_list, "parameter_list")]
    kept = [] if checkpoints is None else variable_names(checkpoints, "checkpoints")
    wanted = _wanted(program, no_grad_set)
    if loss.shape == (-1,):
        with program_guard(program):
            loss = reshape(loss, [1])  # which fails when the program runs, if there is more than one number

    plan = _planner(block, wanted, kept).from_loss(block._var_recursive(loss.name).name)
    _add_to_block(plan, block, callbacks or ())[0]._set_attr("op_role", OpRole.Backward | OpRole.Loss)
    _mark_stops(program, wanted)
    last_writer = {name: op for each in path for op in each.ops for name in op.output_arg_names}
    if loss.name in last_writer:
        last_writer[loss.name]._set_attr("op_role", OpRole.Forward | OpRole.Loss)
    pairs = [(each, block.var(plan.gradients[each.name])) for each in parameters if each.name in plan.gradients]
    for parameter, gradient in sorted(pairs, key=lambda pair: pair[0].name):
        op = last_writer[gradient.name]
        op._set_attr("op_role_var", [*op.attr("op_role_var"), parameter.name, gradient.name])
    return pairs


def gradients(
    targets: OneOrMore,
    inputs: OneOrMore,
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: Variables | None = None,
) -> list[Variable | None]:
    """For each of `inputs`, the gradient of the sum of all elements of `targets`, weighted by `target_gradients`.

    It is None for an input that the targets do not depend on, or that has `stop_gradient` set.

    Unlike Fluid, which can do that for only a few operators and takes the rest as constant, the results can be
    differentiated again, to any order. Where that is impossible, as for a loop, it is refused.
    """
    targets, inputs = _listed(targets, "targets"), _listed(inputs, "inputs")
    weights = _weights_for(targets, target_gradients)
    program = targets[0].block.program
    block, wanted = program.current_block(), _wanted(program, no_grad_set)
    for var in (*targets, *inputs, *(weight for weight in weights if weight is not None)):
        if var.block.program is not program:
            raise user_line().error(f"gradients: {var.name} is not in the program of {targets[0].name}")
        block._var_recursive(var.name)

    seeds = [(target.name, None if weight is None else weight.name) for target, weight in zip(targets, weights)]
    plan = _planner(block, wanted).between({var.name for var in inputs}, seeds)
    _add_to_block(plan, block)
    _mark_stops(program, wanted)
    return [block.var(plan.gradients[var.name]) if var.name in plan.gradients else None for var in inputs]


def calc_gradient(
    targets: OneOrMore,
    inputs: OneOrMore,
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: Variables | None = None,
) -> Variable | list[Variable | None] | None:
    """`gradients`, but for a single input it returns no list."""
    found = gradients(targets, inputs, target_gradients, no_grad_set)
    return found[0] if len(found) == 1 else found


def _listed(given: OneOrMore, argument: str) -> list[Variable]:
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(each, Variable) for each in listed):
        raise TypeError(f"{user_line()}: {argument} must be one Variable or more, got {given!r}")
    return listed


def _weights_for(targets: Sequence[Variable], given: Any) -> list[Variable | None]:
    weights = [given] if isinstance(given, Variable) else list(given or [None] * len(targets))
    if len(weights) != len(targets):
        raise user_line().error(f"gradients: there are {len(targets)} targets, but {len(weights)} target_gradients")
    for target, weight in zip(targets, weights):
        if not isinstance(weight, Variable | None):
            raise TypeError(f"{user_line()}: target_gradients must be Variables or None, got {type(weight).__name__}")
        if not dtype_is_floating(target.dtype):
            raise user_line().error(f"gradients: the target {target.name} is {_described(target)}, and not of floats")
        if weight is not None and not _are_alike(target, weight):
            found = f"{target.name} is {_described(target)}, but its gradient {weight.name} is {_described(weight)}"
            raise user_line().error(f"gradients: {found}")
    return weights


def _are_alike(a: Variable, b: Variable) -> bool:
    agree = all(x == y or min(x, y) < 0 for x, y in zip(a.shape, b.shape))
    return agree and len(a.shape) == len(b.shape) and a.dtype == b.dtype


def _described(var: Variable) -> str:
    return f"{convert_dtype(var.dtype)}{list(var.shape)}"


def _wanted(program: Program, no_grad_set: Variables | None) -> Wanted:
    excluded = set(variable_names(no_grad_set or (), "no_grad_set"))

    def wanted(block_idx: int, name: str) -> bool:
        var = program.block(block_idx)._var_recursive(name)
        return not var.stop_gradient and name not in excluded and can_have_gradient(var._desc)

    return wanted


def _planner(block: Block, wanted: Wanted, checkpoints: Sequence[str] = ()) -> Planner:
    path = _blocks_so_far(block)
    visible = {name: var._desc for each in path for name, var in each.vars.items()}
    joined = BlockDesc(block.idx, vars=visible, ops=[op._desc for each in path for op in each.ops])
    arguments = Blocks(block.program._desc.blocks), joined, wanted, user_line()
    kept = [block._var_recursive(name).name for name in checkpoints]
    return RecomputingPlanner(*arguments, kept) if kept else Planner(*arguments)


def variable_names(variables: Variables, argument: str) -> list[str]:
    """The distinct names in a collection of variables and names, in order."""
    if isinstance(variables, Variable | str):
        raise TypeError(f"{argument} takes a list of variables or names, not a single one")
    return list(dict.fromkeys(map(name_of, variables)))


def _check_loss(loss: Variable) -> None:
    if not isinstance(loss, Variable):
        raise TypeError(f"the loss must be a Variable, got {type(loss).__name__}")
    is_one = set(loss.shape) == {1} or loss.shape == (-1,)
    if not is_one or not dtype_is_floating(loss.dtype):
        found = _described(loss)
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


def _add_to_block(plan: GradientPlan, block: Block, callbacks: Sequence[Callback] = ()) -> list[Operator]:
    """Returns the operators that it appends."""
    forward = [op for each in _blocks_so_far(block) for op in each.ops]
    homes = {copy.output_names()[0]: forward[position].block for position, copy in plan.copies}
    for name, like in plan.new_vars.items():
        var = block._var_recursive(like)
        kind = var.type if var.type == VarType.LOD_TENSOR_ARRAY else VarType.LOD_TENSOR
        homes.get(name, block).create_var(kind, name, var.shape, var.dtype, var.lod_level)
    for position, copy in plan.copies:
        overwriter = forward[position]
        overwriter.block._adopt_op(overwriter.idx, copy)._set_attr("op_role", OpRole.Backward)
    start, context = len(block.ops), dict[str, Any]({gradient: name for name, gradient in plan.gradients.items()})
    for desc in plan.ops:
        op = block._adopt_op(len(block.ops), desc)
        op._set_attr("op_role", OpRole.Backward)
        op._set_attr("op_role_var", [])
        if op.has_attr("sub_block"):
            gradient_block = block.program._create_block()
            gradient_block._desc.forward_block_idx = op._block_attr_id("sub_block")
            op._set_attr("sub_block", gradient_block.idx)
            block.program._rollback()
        if _may_be_sparse(op):
            declare_outputs(desc, block._var_recursive)
        for callback in callbacks if desc is not plan.ops[0] else ():
            context["__current_op_desc__"] = op.desc
            with program_guard(block.program), block.program._role_guard(OpRole.Backward):
                callback(block=block, context=context)
    return block.ops[start:]


def _may_be_sparse(op: Operator) -> bool:
    """Whether a gradient that `op` gives may be selected rows, unlike the variable that it is declared like."""
    if op.type == "sum":
        return any(op.block._var_recursive(name).type == VarType.SELECTED_ROWS for name in op.input_arg_names)
    return op.has_attr("is_sparse") and op.attr("is_sparse")


__getattr__ = missing_names("paddle.fluid.backward")
