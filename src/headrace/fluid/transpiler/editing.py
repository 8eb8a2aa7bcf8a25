"""Making operators, and putting them in a program."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Block
from headrace.ops import make_attribute
from headrace.program.desc import OpDesc
from headrace.program.roles import OpRole

Slots = Mapping[str, Iterable[str]]


def new_op(type: str, inputs: Slots, outputs: Slots, role: int = OpRole.Forward, **attrs: Any) -> OpDesc:
    typed = {name: make_attribute(type, name, value) for name, value in {**attrs, "op_role": role}.items()}
    slots = ({slot: list(names) for slot, names in side.items()} for side in (inputs, outputs))
    return OpDesc(type, next(slots), next(slots), typed, user_line())


def set_ops(block: Block, ops: Sequence[OpDesc]) -> None:
    """Those that stay keep the Operator objects that a script may hold."""
    held = {id(op._desc): op for op in block.ops}
    block.ops.clear()
    block._desc.ops.clear()
    for desc in ops:
        block._adopt_op(len(block.ops), desc)
        block.ops[-1] = held.get(id(desc), block.ops[-1])
    block.program._edited()
