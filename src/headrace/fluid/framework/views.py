"""What `.desc` gives: the accessor methods of Fluid's C++ descriptors, on top of our own objects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace.fluid.framework.dtypes import DTypeSpec, convert_np_dtype_to_dtype_
from headrace.program import desc, wire
from headrace.program.pruning import feed_names, fetch_names

if TYPE_CHECKING:
    from headrace.fluid.framework.block import Block
    from headrace.fluid.framework.operator import Operator
    from headrace.fluid.framework.program import Program
    from headrace.fluid.framework.variable import Variable


@dataclass(eq=False)
class VarView:
    _var: Variable

    VarType = desc.VarType

    def _set(self, field: str, value: Any) -> None:
        setattr(self._var._desc, field, value)
        self._var.block.program._edited()

    def name(self) -> str:
        return self._var.name

    def set_name(self, name: str) -> None:
        self._var.name = name

    def shape(self) -> list[int]:
        return list(self._var.shape)

    def set_shape(self, shape: Iterable[int]) -> None:
        self._set("shape", tuple(map(int, shape)))

    def dtype(self) -> desc.VarType:
        return self._var.dtype

    def set_dtype(self, dtype: DTypeSpec) -> None:
        self._set("dtype", convert_np_dtype_to_dtype_(dtype))

    def type(self) -> desc.VarType:
        return self._var.type

    def set_type(self, type: desc.VarType) -> None:
        self._set("type", desc.VarType(type))

    def lod_level(self) -> int:
        return self._var.lod_level

    def set_lod_level(self, lod_level: int) -> None:
        self._set("lod_level", int(lod_level))

    def persistable(self) -> bool:
        return self._var.persistable

    def set_persistable(self, persistable: bool) -> None:
        self._set("persistable", bool(persistable))

    def need_check_feed(self) -> bool:
        return self._var._desc.need_check_feed

    def set_need_check_feed(self, need_check_feed: bool) -> None:
        self._set("need_check_feed", bool(need_check_feed))

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._var._desc)


class OpView:
    def __init__(self, op: Operator) -> None:
        self._op = op
        self.input, self.output = op.input, op.output
        self._rename_input, self._rename_output = op._rename_input, op._rename_output
        self.attr, self.attr_type, self.has_attr = op.attr, op.attr_type, op.has_attr
        self._set_attr, self.remove_attr = op._set_attr, op._remove_attr

    def type(self) -> str:
        return self._op.type

    def set_type(self, type: str) -> None:
        self._op._desc.type = type
        self._op.block.program._edited()

    def input_names(self) -> list[str]:
        return self._op.input_names

    def output_names(self) -> list[str]:
        return self._op.output_names

    def input_arg_names(self) -> list[str]:
        return self._op.input_arg_names

    def output_arg_names(self) -> list[str]:
        return self._op.output_arg_names

    def attr_names(self) -> list[str]:
        return self._op.attr_names

    def set_input(self, slot: str, names: Iterable[str]) -> None:
        self._op._desc.inputs[slot] = list(names)
        self._op.block.program._edited()

    def set_output(self, slot: str, names: Iterable[str]) -> None:
        self._op._desc.outputs[slot] = list(names)
        self._op.block.program._edited()

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._op._desc)


@dataclass
class BlockView:
    _block: Block

    @property
    def id(self) -> int:
        return self._block.idx

    @property
    def parent(self) -> int:
        return self._block.parent_idx

    def op_size(self) -> int:
        return len(self._block.ops)

    def op(self, index: int) -> OpView:
        return self._block.ops[index].desc

    def all_vars(self) -> list[VarView]:
        return [var.desc for var in self._block.vars.values()]

    def find_var(self, name: str | bytes) -> VarView | None:
        var = self._block.vars.get(name.decode() if isinstance(name, bytes) else name)
        return None if var is None else var.desc

    def has_var(self, name: str | bytes) -> bool:
        return self.find_var(name) is not None

    def _remove_op(self, start: int, end: int) -> None:
        for _ in self._block.ops[start:end]:
            self._block._remove_op(start)

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._block._desc)


@dataclass
class ProgramView:
    _program: Program

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def block(self, index: int) -> BlockView:
        return self._program.block(index).desc

    def get_feed_target_names(self) -> list[str]:
        return feed_names(self._program._desc.blocks[0])

    def get_fetch_target_names(self) -> list[str]:
        return fetch_names(self._program._desc.blocks[0])

    def flush(self) -> None:
        """Does nothing: there is no second copy to bring up to date."""

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._program._desc)
