"""Defining operators whose outputs are declared by their layers, and which may need more than their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.ops.registry import OPERATORS, Operator, parse_slots
from headrace.program.desc import EMPTY, GRAD, OpDesc

EFFECTS = "@EFFECTS@"
"""Not a variable of the program, but a token that operators with side effects hand on, to keep them in order."""

STOPS = "no_grad_vars"
"""Our own attribute of an operator that runs a block: the variables in the block that pass no gradient back."""


@dataclass
class ControlOperator(Operator):
    """It is never applied to declarations, and is tested in whole programs instead of by samples."""


@dataclass
class ProgramOperator(ControlOperator):
    """Its function takes a `Call` in place of inputs, and returns the values that it sets by name.

    A variable that it may write can also keep some or all of its value. A gradient that it reads may have none.
    """

    reads: tuple[str, ...] = ()
    """The slots that it looks at. Other inputs only repeat what its block shows."""
    runs_block: bool = False
    has_effects: bool = False
    """If so, it also reads and sets EFFECTS."""
    reaches_outside: bool = False
    """Whether it uses files, or addresses on the network."""


ON_ARRAYS: dict[str, Operator] = {}
"""What an operator on tensors becomes when it is given tensor arrays."""

Register = Callable[[Callable[..., Any]], Operator]


def control_operator(slots: str, *, type: str = "", gradient: str = "", lod_from: str = "") -> Register:
    """As `operator`. `gradient` is another operator and what fills its slots: `name X=Out@GRAD -> Out=X@GRAD`."""
    return lambda function: _register(
        ControlOperator(type or function.__name__, *parse_slots(slots), function, lod_from=lod_from), gradient
    )


def program_operator(
    slots: str,
    *,
    type: str = "",
    reads: str,
    runs_block: bool = False,
    has_effects: bool = False,
    reaches_outside: bool = False,
    ignores: str = "",
    gradient: str = "",
) -> Register:
    """As `control_operator`, for a ProgramOperator."""

    def register(function: Callable[..., Any]) -> Operator:
        operator = ProgramOperator(type or function.__name__, *parse_slots(slots), function, frozenset(ignores.split()))
        operator.reads, operator.runs_block, operator.has_effects = tuple(reads.split()), runs_block, has_effects
        operator.reaches_outside = reaches_outside
        operator.ignores |= {STOPS}
        return _register(operator, gradient)

    return register


def on_arrays(op_type: str) -> Register:
    """Register a function as the meaning of `op_type` for tensor arrays."""

    def register(function: Callable[..., Any]) -> Operator:
        usual = OPERATORS[op_type]
        ON_ARRAYS[op_type] = ControlOperator(op_type, usual.inputs, usual.outputs, function, usual.ignores, lod_from="")
        return ON_ARRAYS[op_type]

    return register


def _register(operator: Operator, gradient: str) -> Operator:
    assert operator.type not in OPERATORS, f"{operator.type} is defined twice"
    OPERATORS[operator.type] = operator
    if gradient:
        operator.gradient_maker = lambda op, gradient_of: [_gradient_op(gradient, op, gradient_of)]
    return operator


def _gradient_op(text: str, forward: OpDesc, gradient_of: Callable[[str], str]) -> OpDesc:
    def names(source: str) -> list[str]:
        found = (forward.inputs | forward.outputs).get(source.removesuffix(GRAD), [])
        return [gradient_of(name) if source.endswith(GRAD) and name != EMPTY else name for name in found]

    op_type, _, slots = text.partition(" ")
    inputs, outputs = (
        {word.split("=")[0]: names(word.split("=")[-1]) for word in side.split()} for side in slots.split("->")
    )
    return OpDesc(op_type, inputs, outputs, OPERATORS[op_type].attributes_from(forward), forward.origin)
