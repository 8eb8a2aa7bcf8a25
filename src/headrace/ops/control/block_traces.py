"""The gradient of an operator that runs a block is found from the operator's own trace. Its block is never run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.ops.control.access import forward_name
from headrace.ops.control.cotangents import exactly_like, gradient_like, mapped, paired, pull_back
from headrace.ops.control.define import EFFECTS
from headrace.ops.control.frames import Call
from headrace.ops.values import Composite, GrowingTable, Held
from headrace.program.desc import EMPTY


@dataclass(frozen=True, eq=False)
class Steps(Composite):
    """What Fluid's step scopes hold here: variables by name, before and after."""

    noun = "saved steps"
    before: dict[str, Held]
    after: dict[str, Held]


def saving(call: Call, slot: str, run: Callable[[Call], dict[str, Held]]) -> dict[str, Held]:
    """What `run` sets, and in `slot` the trace of it."""
    access, values = call.frame.blocks.access(call.op), call.frame.values
    names = [*call.op.input_names(), *access.reads, *access.writes]
    before = {name: mapped(g.alias, values[name]) for name in dict.fromkeys(names) if name in values}
    after = run(call.seeing(before))
    return after | dict.fromkeys(call.op.outputs.get(slot, []), Steps(before, after))


def gradients(
    call: Call, slot: str, cotangent_slot: str, fit: Callable[[Value, Value], Value] = exactly_like
) -> dict[str, Held]:
    """Gradients are matched with their variables by name, for Fluid's lists of them leave some out."""
    values, steps = call.frame.values, call.frame.values.get(call.input(slot))
    if not isinstance(steps, Steps):
        raise OperandError(f"{call.input(slot)} does not come from the operator that it differentiates")
    given = {forward_name(name): name for name in call.op.inputs.get(cotangent_slot, []) if name in values}
    last = steps.before | steps.after
    flowing = [pair for each, name in given.items() if each in last for pair in paired(last[each], values[name], fit)]
    wanted = _wanted_gradients(call, steps, given)
    variables = list(dict.fromkeys(map(forward_name, wanted)))
    for name in variables:
        if isinstance(steps.before[name], GrowingTable):
            raise OperandError(
                f"the growing table {name} cannot be trained in a loop or branch", "look it up before that"
            )
    found = dict(zip(variables, pull_back(flowing, [steps.before[name] for name in variables])))
    return _counters_wound_back(call, steps) | _in_parts(found, wanted)


def _wanted_gradients(call: Call, steps: Steps, given: Mapping[str, str]) -> list[str]:
    """Fluid takes the gradient of an overwritten variable to pass straight through, and so may not list it."""
    listed = [name for name in call.op.output_names() if forward_name(name) in steps.before]
    unlisted = steps.before.keys() - map(forward_name, listed)
    return listed + [name for variable, name in given.items() if variable in unlisted]


def _in_parts(found: Mapping[str, Held], names: Iterable[str]) -> dict[str, Held]:
    """Several names for one variable's gradient will be added, so the first gets it all and the others zeros."""
    parts: dict[str, Held] = {}
    remaining = dict(found)
    for name in dict.fromkeys(names):
        parts[name] = remaining[forward_name(name)]
        remaining[forward_name(name)] = gradient_like(parts[name], {})
    return parts


def _counters_wound_back(call: Call, steps: Steps) -> dict[str, Held]:
    """Fluid's gradient block undoes each increment, and the operators after it rely on that."""
    undone = call.frame.blocks.inside(call.op).writes
    return {name: steps.before[name] for name in undone if name not in (EMPTY, EFFECTS) and name in steps.before}
