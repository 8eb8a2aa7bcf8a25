"""The operators that users define with `headrace.custom`. A program holds only their names and attributes."""

import json
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.autodiff import sparse_vjp
from headrace.graph.rewrite import replace_values
from headrace.ops.control.cotangents import exactly_like
from headrace.ops.control.define import control_operator
from headrace.program.desc import EMPTY, GRAD, OpDesc


class Definition(Protocol):
    def trace(self, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> list[Value]:
        """Its outputs, which carry its gradient."""


class _Registry:
    def __init__(self) -> None:
        self.by_name: dict[str, Definition] = {}
        self.revision = 0
        """Goes up whenever an operator that may have been compiled takes on another meaning."""

    def define(self, name: str, definition: Definition) -> None:
        self.revision += name in self.by_name
        self.by_name[name] = definition

    def find(self, name: str) -> Definition:
        if name not in self.by_name:
            raise OperandError(
                f"the custom operator {name} is not defined in this process",
                "define it first with headrace.custom, as by importing its module: a saved model holds only the name",
            )
        return self.by_name[name]


DEFINED = _Registry()


def encoded(attributes: Mapping[str, Any]) -> str:
    """As text, since Fluid's own attributes would round numbers to float32."""

    def plain(value: Any) -> Any:
        if not isinstance(value, np.generic | np.ndarray):
            raise OperandError(f"attributes are numbers, text and lists of those, got {type(value).__name__}")
        return value.tolist()

    return json.dumps(dict(attributes), sort_keys=True, default=plain)


def decoded(text: str) -> dict[str, Any]:
    try:
        attributes = json.loads(text or "{}")
    except (ValueError, RecursionError):
        attributes = None
    if not isinstance(attributes, dict):
        raise OperandError(f'attributes must be a JSON object, such as {{"limit": 2}}, got {text!r}')
    return attributes


@control_operator("X[] -> Out[]", lod_from="X -> Out")
def headrace_custom(inputs: list[Value], *, called: str = "", attributes: str = "") -> list[Value]:
    """Runs the operator that this process has defined by that name."""
    g.require(all(x is not None for x in inputs), "an input is missing")
    return DEFINED.find(called).trace(inputs, decoded(attributes))


@control_operator("X[] Out@GRAD[] -> X@GRAD[]")
def headrace_custom_grad(
    inputs: list[Value], arriving: list[Value | None], *, called: str = "", attributes: str = ""
) -> list[Value]:
    """Traces the operator again, which the compiler merges with the first time."""
    handles = list(map(g.alias, inputs))
    outputs = headrace_custom(handles, called=called, attributes=attributes)
    found = sparse_vjp([(y, exactly_like(dy, y)) for y, dy in zip(outputs, arriving) if dy is not None], handles)
    gradients = [g.zeros_like(x) if each is None else each for x, each in zip(inputs, found)]
    given = {x: x for x in (*inputs, *arriving) if x is not None}
    return replace_values(gradients, given | dict(zip(handles, inputs)))


headrace_custom.gradient_type = headrace_custom_grad.type


@headrace_custom.gradient_ops
def _gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    wanted, arriving = (list(map(gradient_of, names)) for names in (op.inputs["X"], op.outputs["Out"]))
    if {EMPTY} in (set(wanted), set(arriving)):
        return []
    inputs = {"X": list(op.inputs["X"]), "Out" + GRAD: arriving}
    return [OpDesc(headrace_custom_grad.type, inputs, {"X" + GRAD: wanted}, dict(op.attrs), op.origin)]


def any_user_defined(ops: Iterable[OpDesc]) -> bool:
    """Gradients of any order count."""
    return any(headrace_custom.type in op.type for op in ops)


def unrepeatable_key() -> str:
    """What a user's Python does cannot be hashed, so a plan that rests on it must never be found again."""
    return secrets.token_hex(16)
