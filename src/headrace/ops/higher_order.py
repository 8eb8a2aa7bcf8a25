"""Differentiating gradient operators, by one rule: trace the operator again, and pull cotangents back through that.

The operator that does so has the other's type after a prefix. It takes all the other's inputs, and a cotangent for
any of its outputs. It is of the same kind, so the rule gives every order.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from headrace import graph as g
from headrace.errors import OperandError, Site
from headrace.graph import Value
from headrace.graph.autodiff import Differentiated
from headrace.graph.core import Multiple, building, topological
from headrace.graph.elementwise import StopGradient
from headrace.graph.host import HostCall
from headrace.graph.routines import Routine
from headrace.ops.attributes import FROM_CONTEXT
from headrace.ops.control.cotangents import exactly_like
from headrace.ops.registry import OPERATORS, Context, Operator, Slots, find_operator
from headrace.ops.selected_rows import densified
from headrace.ops.values import Held, SelectedRows, aliased, tensor_of, with_tensor
from headrace.program.desc import EMPTY, GRAD, Attribute, OpDesc
from headrace.traversal import post_order

_PREFIX = "headrace_grad_of_"
_REFUSAL = "cannot be differentiated a second time"


def _suffix(op_type: str) -> str:
    """What the operator that differentiates one of `op_type` adds to a slot's name. It differs for each order."""
    return f"@D{op_type.count(_PREFIX) + 1}"


def _forward_of(op_type: str) -> Operator | None:
    """The operator of which this is a gradient, of any order."""
    first = op_type.replace(_PREFIX, "")
    return next((each for each in OPERATORS.values() if each.gradient_type == first), None)


@cache
def is_gradient(op_type: str) -> bool:
    return op_type.startswith(_PREFIX) or op_type.endswith("_grad") or _forward_of(op_type) is not None


def saved_inputs(op: OpDesc) -> list[str]:
    """The inputs of a gradient operator that the forward one gave only for its sake, and that hold numbers."""
    forward = _forward_of(op.type)
    if forward is None or forward.gradient_type is None:
        return []
    listed = {slot.name for slot in OPERATORS[forward.gradient_type].inputs}
    slots = [slot.name for slot in forward.outputs if slot.name + GRAD not in listed]
    return [name for slot in slots if slot not in {"XShape", *forward.opaque} for name in op.inputs.get(slot, [])]


def pull_back(op: OpDesc, gradient_of: Callable[[str], str], cotangent_of: Callable[[str], str]) -> OpDesc:
    """The operator that gives the gradients of the inputs of `op`. Both functions give EMPTY where there is none."""
    with building(Site(op.origin, op.type)):
        definition, forward = find_operator(op.type.replace(_PREFIX, "")), _forward_of(op.type)
        # A loop's gradient comes from a saved trace, and a second trace would draw other random numbers.
        is_loop = forward.saves if forward else definition.type.endswith("_grad")
        g.require(not is_loop and definition.parameters.keys().isdisjoint(FROM_CONTEXT), _REFUSAL)
    suffix, unused = _suffix(op.type), {"XShape", *(forward.opaque if forward else ())}

    def named(slots: Mapping[str, list[str]], name_of: Callable[[str], str]) -> dict[str, list[str]]:
        given = {slot: [name if name == EMPTY else name_of(name) for name in names] for slot, names in slots.items()}
        return {slot + suffix: names for slot, names in given.items() if slot not in unused and set(names) - {EMPTY}}

    inputs = op.copy().inputs | named(op.outputs, cotangent_of)
    return OpDesc(_PREFIX + op.type, inputs, named(op.inputs, gradient_of), dict(op.attrs), op.origin)


def pulled_back(op_type: str) -> Operator | None:
    """The definition of an operator that `pull_back` made."""
    if not op_type.startswith(_PREFIX):
        return None
    inner = op_type.removeprefix(_PREFIX)
    return _PulledBack(op_type, (), (), pulled_back(inner) or find_operator(inner))


class _PulledBack(Operator):
    """Its `function` is the operator that it differentiates."""

    def lower(self, inputs: Slots, attrs: Mapping[str, Attribute], context: Context) -> Slots:
        assert isinstance(self.function, Operator)
        suffix = _suffix(self.function.type)
        # Aliases keep apart the uses of a variable that fills several slots.
        given = {slot: list(map(aliased, each)) for slot, each in inputs.items() if not slot.endswith(suffix)}
        cotangents: dict[Value, Value] = {}
        for slot, outputs in self.function.lower(given, attrs, context).items():
            for output, cotangent in zip(map(_dense, outputs), map(_dense, inputs.get(slot + suffix, []))):
                if output is not None and cotangent is not None:
                    part = exactly_like(cotangent, output)
                    cotangents[output] = cotangents[output] + part if output in cotangents else part

        sources = [x for each in given.values() for held in each if (x := _tensor(held)) is not None]
        _refuse_opaque_steps(list(cotangents), sources)
        found = dict(zip(sources, g.vjp(cotangents, sources)))

        def gradient(held: Held | None) -> Held | None:
            return None if held is None or (x := tensor_of(held)) is None else with_tensor(held, found[x])

        return {slot + suffix: list(map(gradient, each)) for slot, each in given.items()}


def _tensor(held: Held | None) -> Value | None:
    return None if held is None else tensor_of(held)


def _dense(held: Held | None) -> Value | None:
    return densified(held) if isinstance(held, SelectedRows) else _tensor(held)


def _refuse_opaque_steps(outputs: Sequence[Value], sources: Sequence[Value]) -> None:
    """No gradient flows through a routine or a host call, so a result that rests on one would be silently wrong."""
    active = {x for x in sources if g.is_differentiable(x)}
    for value in topological(outputs, known=set(sources)):
        if (g.is_differentiable(value) or isinstance(value.op, Multiple)) and not active.isdisjoint(value.inputs):
            active.add(value)

    def flows_to(value: Value) -> list[Value]:
        skipped = isinstance(value.op, Differentiated | StopGradient)
        return [x for x in value.inputs[skipped:] if x in active]

    for value in post_order([x for x in outputs if x in active], flows_to, set(sources)):
        if isinstance(value.op, Routine | HostCall):
            raise OperandError(_REFUSAL)
