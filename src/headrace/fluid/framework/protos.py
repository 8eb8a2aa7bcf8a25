"""What operators there are, for scripts that generate layers from their descriptions."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import cache

from headrace.errors import user_line
from headrace.ops import OPERATORS
from headrace.ops.registry import Operator, Slot
from headrace.program.desc import AttrType


@dataclass(frozen=True)
class SlotProto:
    name: str
    duplicable: bool
    dispensable: bool
    intermediate: bool
    comment: str = ""


@dataclass(frozen=True)
class AttrProto:
    name: str
    type: AttrType
    generated: bool = False
    comment: str = ""


@dataclass(frozen=True)
class OpProto:
    type: str
    inputs: list[SlotProto]
    outputs: list[SlotProto]
    attrs: list[AttrProto]
    comment: str


def _proto(operator: Operator) -> OpProto:
    def described(slots: tuple[Slot, ...]) -> list[SlotProto]:
        return [SlotProto(slot.name, slot.is_list, slot.optional, slot.name in operator.opaque) for slot in slots]

    attrs = [AttrProto(name, kind) for name, kind in operator.attribute_types.items()]
    comment = inspect.getdoc(operator.function) or ""
    return OpProto(operator.type, described(operator.inputs), described(operator.outputs), attrs, comment)


def get_all_op_protos() -> list[OpProto]:
    return [_proto(operator) for name, operator in OPERATORS.items() if not name.endswith("_grad")]


class OpProtoHolder:
    """The slots and attributes of each forward operator.

    Unlike Fluid, it lists only those that headrace uses, as plain records, since our operators are Python functions.
    """

    def __init__(self) -> None:
        self.op_proto_map: dict[str, OpProto] = {}
        self.update_op_proto()

    @staticmethod
    @cache
    def instance() -> OpProtoHolder:
        return OpProtoHolder()

    def get_op_proto(self, type: str) -> OpProto:
        if type not in self.op_proto_map:
            raise user_line().error(f"headrace has no operator called {type}")
        return self.op_proto_map[type]

    def update_op_proto(self) -> None:
        self.op_proto_map |= {proto.type: proto for proto in get_all_op_protos()}

    @staticmethod
    def generated_op_attr_names() -> set[str]:
        """The attributes that any operator may have, and no layer takes."""
        return {"op_role", "op_role_var", "op_namescope", "op_callstack", "op_device"}
