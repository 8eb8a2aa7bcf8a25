"""Running a block while a condition holds."""

from contextlib import suppress

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import BlockIndex, Strings
from headrace.ops.control.arrays import Listed, Packed, linked
from headrace.ops.control.block_traces import gradients, saving
from headrace.ops.control.branches import if_then
from headrace.ops.control.carrying import Carried, FormsChanged, Variables, rebuilt
from headrace.ops.control.define import program_operator
from headrace.ops.control.dynamic_rnn import NotAScan, as_scan
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import rows_of
from headrace.ops.values import Held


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
    names = call.handed_on(flag)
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
