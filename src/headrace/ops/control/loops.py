"""Running a block while a condition holds, and once for each step of some tensors."""

from collections.abc import Sequence
from contextlib import suppress

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import BlockIndex, Strings
from headrace.ops.control.arrays import Listed, Packed, linked
from headrace.ops.control.branches import if_then
from headrace.ops.control.carrying import Carried, FormsChanged, Variables, rebuilt
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.dynamic_rnn import NotAScan, as_scan
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import rows_of
from headrace.ops.control.saving import gradients, saving
from headrace.ops.values import Held, Ragged
from headrace.program.desc import VarType
from headrace.sizes import Symbol


def _carried_names(call: Call, *more: str) -> list[str]:
    """What the block writes, and either its next pass or something after the loop reads."""
    inside = call.frame.blocks.inside(call.op)
    live = {*call.wanted, *inside.reads, *more}
    return [name for name in inside.writes if name in live]


def _linked_arrays(call: Call) -> dict[str, Held]:
    """The arrays that the block reads, laid out once so that each pass costs only its own entries."""
    values = call.frame.values
    read = {name: values[name] for name in call.frame.blocks.inside(call.op).reads if name in values}
    return {
        name: linked(held)
        for name, held in read.items()
        if isinstance(held, Packed) or (isinstance(held, Listed) and held.is_uniform)
    }


def _repeat(call: Call, first_pass: int) -> dict[str, Held]:
    """The general loop. If the first pass gets values unlike the later ones, it is traced apart from them."""
    flag, inside = call.input("Condition"), call.frame.blocks.inside(call.op)
    names = _carried_names(call, flag)
    carried, condition = Carried(names, call.frame.values), rows_of(call.tensor("Condition"))
    if flag not in inside.writes:
        condition = g.check(condition, ~condition, "the loop would never end: its block does not set the condition")

    def body(number: Value, *tensors: Value) -> tuple[Value, list[Value]]:
        after = call.run_block(rebuilt(carried.first, tensors), names, number)
        following = carried.following(after, () if first_pass else inside.reads)
        return rows_of(as_tensor(flag, after[flag])), [number + 1, *following]

    def first_and_rest() -> Variables:
        after = call.run_block({}, names, 0)
        return _repeat(call.seeing({name: after[name] for name in names if name in after}), 1)

    try:
        return carried.traced(
            lambda first: g.while_loop(condition, [g.as_value(first_pass, g.INT64), *first], body)[1:]
        )
    except FormsChanged:
        return if_then(condition, first_and_rest, call.frame.values, call.wanted)


def _run_while(call: Call) -> dict[str, Held]:
    with suppress(NotAScan):
        return as_scan(call)
    return _repeat(call.seeing(_linked_arrays(call)), 0)


@program_operator("X[] Condition[] -> Out[] StepScopes", type="while", reads="Condition", runs_block=True)
def while_(
    call: Call, *, sub_block: BlockIndex, is_test: bool = False, skip_eager_deletion_vars: Strings = ()
) -> dict[str, Held]:
    return saving(call, "StepScopes", _run_while)


@program_operator("X[] Out[] Out@GRAD[] StepScopes -> X@GRAD[]", reads="Out@GRAD StepScopes")
def while_grad(
    call: Call, *, sub_block: BlockIndex, original_output_grad: Strings = (), skip_eager_deletion_vars: Strings = ()
) -> dict[str, Held]:
    return gradients(call, "StepScopes", "Out@GRAD")


def _run_recurrent(call: Call, previous: Sequence[str], following: Sequence[str], reverse: bool) -> dict[str, Held]:
    def tensors(names: Sequence[str], values: Variables) -> list[Value]:
        return [rows_of(as_tensor(name, values.get(name))) for name in names]

    def in_time_order(xs: Sequence[Value]) -> list[Value]:
        return [g.flip(x, [0]) if reverse else x for x in xs]

    inputs, outputs = call.op.inputs.get("inputs", []), call.op.outputs.get("outputs", [])
    initial = tensors(call.op.inputs.get("initial_states", []), call.frame.values)
    g.require(bool(inputs), "needs an input, which gives the number of steps")
    g.require(len(initial) == len(previous) == len(following), "needs an initial value and an update for each state")
    # Besides its states, a step may update outer variables, such as running statistics.
    names = [name for name in _carried_names(call) if name not in outputs]
    carried, results = Carried(names, call.frame.values), dict[str, Held]()

    def step(time: Symbol, states: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        given = dict(zip([*inputs, *previous], [*parts, *states])) | rebuilt(carried.first, states[len(initial) :])
        after = call.run_block(given, [*names, *following, *outputs], time)
        return [*tensors(following, after), *carried.following(after)], tensors(outputs, after)

    def loop(first: list[Value]) -> list[Value]:
        last, stacks = g.scan(step, [*initial, *first], in_time_order(tensors(inputs, call.frame.values)))
        results.update(zip(outputs, in_time_order(stacks)))
        return last[len(initial) :]

    return carried.traced(loop) | results


_UNUSED = "has_states is_train skip_eager_deletion_vars"


@program_operator(
    "inputs[] initial_states[] parameters[] -> outputs[] step_scopes",
    reads="inputs initial_states",
    runs_block=True,
    ignores=_UNUSED,
)
def recurrent(
    call: Call, *, ex_states: Strings, states: Strings, sub_block: BlockIndex, reverse: bool = False
) -> dict[str, Held]:
    """In the block, each input and output is one step of the variable with its name."""
    return saving(call, "step_scopes", lambda call: _run_recurrent(call, ex_states, states, reverse))


@program_operator(
    "inputs[] initial_states[] parameters[] outputs[] outputs@GRAD[] step_scopes step_scopes@GRAD?"
    " -> inputs@GRAD[] initial_states@GRAD[] parameters@GRAD[]",
    reads="outputs@GRAD step_scopes",
    ignores=f"{_UNUSED} ex_states states reverse",
)
def recurrent_grad(call: Call, *, sub_block: BlockIndex) -> dict[str, Held]:
    return gradients(call, "step_scopes", "outputs@GRAD")


@control_operator("X -> Out", gradient="assign X=Out@GRAD -> Out=X@GRAD")
def rnn_memory_helper(x: Value | Ragged, *, dtype: int = VarType.FP32) -> Value | Ragged:
    return x
