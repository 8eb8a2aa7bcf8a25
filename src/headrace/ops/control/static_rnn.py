"""Running a block once for each step of some tensors, as StaticRNN does."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import BlockIndex, Strings
from headrace.ops.control.block_traces import gradients, saving
from headrace.ops.control.carrying import Carried, Variables, rebuilt
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import rows_of
from headrace.ops.values import Held, Ragged
from headrace.program.desc import VarType
from headrace.sizes import Symbol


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
    names = [name for name in call.handed_on() if name not in outputs]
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
