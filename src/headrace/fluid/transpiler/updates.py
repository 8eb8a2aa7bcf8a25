"""Finding the operators that update parameters, and which of them can work on a block of rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from headrace.errors import user_line
from headrace.fluid.parallel.stages import parameter_gradients
from headrace.ops.control.access import Blocks
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.nesting import held_blocks
from headrace.program.roles import OpRole, role_of

_ROW_BY_ROW = frozenset(
    """sgd momentum adagrad adam adamax adadelta decayed_adagrad rmsprop ftrl proximal_gd proximal_adagrad
    scale sum sign clip square sqrt abs assign cast merge_selected_rows get_tensor_from_selected_rows elementwise_add
    elementwise_sub elementwise_mul elementwise_div elementwise_max elementwise_min headrace_rows_like
    headrace_join_rows""".split()  # noqa: SIM905
)
"""What any other operator touches stays whole. LARS and Lamb, for one, need a parameter's norm."""

_SHARED_SLOTS = ("Grad", "LearningRate", "Beta1Tensor", "Beta2Tensor")


@dataclass(frozen=True)
class UpdateOp:
    op: OpDesc
    parameter: str | None
    """With None it belongs to all of them, as a global norm does, and every server runs it."""
    own: frozenset[str] = frozenset()
    """Its variables of which each block has its own."""
    is_partial: bool = False
    """Whether it gives a sum, to which each block adds its part."""


@dataclass
class Updates:
    state: dict[str, list[str]]
    """By parameter, what its optimizer keeps."""
    ops: list[UpdateOp] = field(default_factory=list)
    """What servers run, in order."""
    whole: set[str] = field(default_factory=set)
    """The parameters that cannot be cut into blocks."""

    @property
    def held(self) -> dict[str, str]:
        """The parameter of each variable that servers keep."""
        return {name: parameter for parameter, names in self.state.items() for name in (parameter, *names)}


def optimizer_ops(program: ProgramDesc) -> list[OpDesc]:
    for block in program.blocks[1:]:
        for op in block.ops:
            if "ParamOut" in op.outputs:
                raise op.origin.error("an optimizer inside a loop or branch cannot run on servers", "train on a ring")
    if not (found := [op for op in program.blocks[0].ops if "ParamOut" in op.outputs]):
        raise user_line().error("the program to transpile trains nothing", "call the optimizer's minimize first")
    return found


def find_updates(program: ProgramDesc, is_synchronous: bool) -> Updates:
    """Servers run what both follows from a parameter or its gradient, and leads to a change of what they hold.

    So a learning rate is worked out by the trainers, in whatever way, and sent with the gradients.
    """
    block, state = program.blocks[0], dict[str, list[str]]()
    for op in optimizer_ops(program):
        kept = (name for slot, names in op.inputs.items() if slot not in ("Param", *_SHARED_SLOTS) for name in names)
        state.setdefault(op.inputs["Param"][0], []).extend(name for name in kept if block.vars[name].persistable)
    while more := _other_state(updates := _traced(block, state, is_synchronous), block):
        for name, parameter in more.items():
            state[parameter].append(name)
    _refuse_other_writes(program, updates)
    return updates


def _traced(block: BlockDesc, state: dict[str, list[str]], is_synchronous: bool) -> Updates:
    updates = Updates(state)
    owners: dict[str, str | None] = dict(updates.held)
    for op in filter(parameter_gradients, block.ops):
        pairs = op.value_of("op_role_var")
        owners |= {gradient: name for name, gradient in zip(pairs[::2], pairs[1::2]) if name in state}
    for op in _leading_to(updates.held, block, is_synchronous):
        if not owners.keys().isdisjoint(op.input_names()):
            _add(updates, op, owners, block.vars, is_synchronous)
    return updates


def _other_state(updates: Updates, block: BlockDesc) -> dict[str, str]:
    """What else the updates keep, such as Lookahead's slow copies, with the parameter of each."""
    found, held = {}, updates.held
    for each in updates.ops:
        for name in (name for name in each.op.output_names() if block.vars[name].persistable and name not in held):
            if each.parameter is None or each.is_partial:
                message = f"{each.op.type} keeps {name} for all the parameters at once, which servers cannot do"
                raise each.op.origin.error(message, "train on a ring")
            found[name] = each.parameter
    return found


def _leading_to(held: Iterable[str], block: BlockDesc, is_synchronous: bool) -> list[OpDesc]:
    """In this step or a later one. An asynchronous update takes one trainer's gradient, so that trainer can clip it."""
    needed, found = set(held), []
    for op in reversed(block.ops):
        is_clip = "gradient_clip" in op.value_of("op_namescope", "")
        is_update = role_of(op) == OpRole.Optimize and not held_blocks(op) and (is_synchronous or not is_clip)
        if (is_update or "ParamOut" in op.outputs) and not needed.isdisjoint(op.output_names()):
            found.append(op)
            needed.update(op.input_names())
    lasting = {name for name in needed if block.vars[name].persistable}
    return found[::-1] if lasting == set(held) else _leading_to(lasting, block, is_synchronous)


def _add(
    updates: Updates, op: OpDesc, owners: dict[str, str | None], variables: dict[str, VarDesc], is_synchronous: bool
) -> None:
    parameters = {owner for name in op.input_names() if (owner := owners.get(name)) is not None}
    if len(parameters) > 1:
        message = f"{op.type} mixes the updates of {' and '.join(sorted(parameters)[:2])}, so servers cannot run it"
        raise op.origin.error(message, "train on a ring")
    if (parameter := next(iter(parameters), None)) is None:
        owners |= dict.fromkeys(op.output_names())
        return updates.ops.append(UpdateOp(op, None))

    shape = tuple(variables[parameter].shape)
    for name in op.input_names():
        is_gradient = name in op.inputs.get("Grad", ()) or variables[name].type == VarType.SELECTED_ROWS
        if name not in owners and (is_gradient or tuple(variables[name].shape) == shape != (1,)):
            owners[name] = parameter
    is_partial = is_synchronous and op.type == "reduce_sum" and bool(op.value_of("reduce_all"))
    owners |= dict.fromkeys(op.output_names(), None if is_partial else parameter)
    own = {name for name in op.input_names() if owners.get(name)}.union(op.output_names())
    are_numbers = all(math.prod(variables[name].shape) == 1 for name in op.input_names() if name not in own)
    if not (is_partial or (op.type in _ROW_BY_ROW and are_numbers)):
        if variables[parameter].is_growing_table:
            message = f"{op.type} needs the whole gradient of {parameter}, a growing table that is in shards"
            raise op.origin.error(message, "clip it by value or by the global norm")
        updates.whole.add(parameter)
    return updates.ops.append(UpdateOp(op, parameter, frozenset(own), is_partial))


def _refuse_other_writes(program: ProgramDesc, updates: Updates) -> None:
    blocks, moved, held = Blocks(program.blocks), {id(each.op) for each in updates.ops}, updates.held
    for op in (op for op in program.blocks[0].ops if id(op) not in moved):
        unchanged = op.outputs.get("W_Out", ())  # hierarchical_sigmoid hands its weights on
        for name in blocks.access(op).writes:
            if name in held and name not in unchanged:
                message = f"{op.type} changes {name} outside its optimizer, and servers would overwrite that"
                raise op.origin.error(message, "train on a ring, or with geo-SGD")
