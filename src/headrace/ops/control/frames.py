"""Applying operators in order to the variables that a block can see."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace import graph as g
from headrace.errors import OperandError, Site, user_line
from headrace.graph import Value
from headrace.graph.core import Operand, building
from headrace.graph.host import HostType
from headrace.graph.random import Key, fold_in
from headrace.ops.control.access import Blocks, own_variables
from headrace.ops.control.arrays import Listed, TensorArray
from headrace.ops.control.cotangents import mapped
from headrace.ops.control.define import EFFECTS, ProgramOperator
from headrace.ops.control.items import Tensor
from headrace.ops.diagnostics import ShowShape, sizes_shown
from headrace.ops.lowering import lower, subject
from headrace.ops.registry import OPERATORS
from headrace.ops.values import Held, Ragged, tensor_of
from headrace.program.desc import EMPTY, OpDesc
from headrace.runtime.host import HostFunction


@dataclass(frozen=True)
class Frame:
    blocks: Blocks
    values: dict[str, Held]
    key: Callable[[OpDesc, int], Key]
    """An operator's random key for this step, given its seed."""
    show: ShowShape
    passes: tuple[Operand, ...] = ()
    """Which pass each enclosing loop is in."""

    def run(self, ops: Sequence[OpDesc], wanted: Iterable[str], stopped: Container[str] = ()) -> None:
        """Update `values`. Of what a loop or branch writes, only what leads to `wanted` is brought out of it."""
        for op, later in zip(ops, self.blocks.wanted_after(ops, wanted)):
            self.values.update(
                {name: Listed() for name in op.input_names() if name in self.blocks.arrays and name not in self.values}
            )
            require_set(self.blocks.access(op).needs, self.values)
            self.values.update(_cut(Call(op, self, later).results(), stopped))


def _cut(values: Mapping[str, Held], stopped: Container[str]) -> dict[str, Held]:
    return {name: mapped(g.stop_gradient, held) if name in stopped else held for name, held in values.items()}


def require_set(names: Iterable[str], values: Mapping[str, Held]) -> None:
    for name in names:
        if name not in values:
            raise user_line().error(f"{name} has no value: the operator that lists it as an output leaves it unset")


def as_tensor(name: str, held: Held | None) -> Tensor:
    if not isinstance(held, Value | Ragged):
        raise OperandError(f"{name} has no value" if held is None else f"{name} must be a tensor, not {held.noun}")
    return held


@dataclass(frozen=True)
class Call:
    """One operator in its place."""

    op: OpDesc
    frame: Frame
    wanted: Sequence[str]
    """Those of its writes that something may go on to read."""

    def results(self) -> dict[str, Held]:
        op, values, show = self.op, self.frame.values, self.frame.show
        operator = OPERATORS.get(op.type)
        if not isinstance(operator, ProgramOperator):
            return lower(op, values, self, show)
        read = {name: values[name] for slot in operator.reads for name in op.inputs.get(slot, []) if name in values}
        tensors = [tensor for tensor in map(tensor_of, read.values()) if tensor is not None]
        with building(Site(op.origin, subject(op, read, show))), sizes_shown(tensors, show):
            return dict(operator(self, **operator.keywords(op.attrs)))

    def fresh(self, seed: int) -> Key:
        return fold_in(self.frame.key(self.op, seed), *self.frame.passes)

    def call_in_order(
        self, function: HostFunction, inputs: Sequence[Value], outputs: Sequence[HostType] = (), **constants: Any
    ) -> list[Value]:
        token = self.frame.values[EFFECTS]
        assert isinstance(token, Value)
        self.frame.values[EFFECTS], *results = g.host_call(
            function, [token, *inputs], [((), g.INT64), *outputs], **constants
        )
        return results

    def input(self, slot: str) -> str:
        return _only(slot, self.op.inputs)

    def output(self, slot: str) -> str:
        return _only(slot, self.op.outputs)

    def has_value(self, slot: str) -> bool:
        return any(name != EMPTY and name in self.frame.values for name in self.op.inputs.get(slot, []))

    def tensor(self, slot: str) -> Tensor:
        return as_tensor(self.input(slot), self.frame.values.get(self.input(slot)))

    def array(self, name: str) -> TensorArray:
        held = self.frame.values.get(name, Listed())
        if not isinstance(held, TensorArray):
            raise OperandError(f"{name} must be a tensor array")
        return held

    def handed_on(self, *also_read: str) -> list[str]:
        """What a loop's block writes, and either its next pass or something after the loop reads."""
        inside = self.frame.blocks.inside(self.op)
        live = {*self.wanted, *inside.reads, *also_read}
        return [name for name in inside.writes if name in live]

    def seeing(self, values: Mapping[str, Held]) -> Call:
        """The same, with other values for some variables."""
        return replace(self, frame=replace(self.frame, values={**self.frame.values, **values}))

    def run_block(
        self,
        given: Mapping[str, Held],
        wanted: Iterable[str],
        number: Operand | None = None,
        ops: Sequence[OpDesc] | None = None,
    ) -> dict[str, Held]:
        """All the variables after pass `number` of the operator's block, or of other `ops` in its place."""
        frame = self.frame
        block = frame.blocks.held_by(self.op)
        own = own_variables(block)
        stopped = frame.blocks.stopped(self.op)
        values = {name: held for name, held in frame.values.items() if name not in own} | _cut(given, stopped)
        inner = replace(frame, values=values, passes=frame.passes if number is None else (*frame.passes, number))
        inner.run(block.ops if ops is None else ops, wanted, stopped)
        return values


def _only(slot: str, slots: Mapping[str, Sequence[str]]) -> str:
    names = slots.get(slot, [])
    g.require(len(names) == 1, f"{slot} takes one variable, got {len(names)}")
    return names[0]
