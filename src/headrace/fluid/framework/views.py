"""What `.desc` gives: the accessor methods of Fluid's C++ descriptors, on top of our own objects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace.errors import user_line
from headrace.fluid.framework.dtypes import DTypeSpec, convert_np_dtype_to_dtype_
from headrace.ops import infer_outputs
from headrace.program import desc, wire
from headrace.program.pruning import feed_names, fetch_names

if TYPE_CHECKING:
    from headrace.fluid.framework.block import Block
    from headrace.fluid.framework.operator import Operator
    from headrace.fluid.framework.program import Program
    from headrace.fluid.framework.variable import Variable


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _new_program(content: bytes | None = None) -> Program:
    from headrace.fluid.framework.program import Program  # which is defined in terms of these classes

    return Program() if content is None else Program.parse_from_string(content)


class VarView:
    """Given only a name, it describes a variable of its own."""

    VarType = desc.VarType

    def __init__(self, var: Variable | str | bytes, /) -> None:
        self._var: Variable = (
            _new_program().global_block().create_var(name=_text(var)) if isinstance(var, str | bytes) else var
        )

    def _set(self, field: str, value: Any) -> None:
        setattr(self._var._desc, field, value)
        self._var.block.program._edited()

    def name(self) -> str:
        return self._var.name

    def set_name(self, name: str) -> None:
        self._var.name = name

    def shape(self) -> list[int]:
        return list(self._var.shape)

    get_shape = shape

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
    """Given nothing, it describes a blank operator of its own."""

    def __init__(self, op: Operator | None = None, /) -> None:
        self._op: Operator = _new_program().desc.block(0).append_op()._op if op is None else op
        op = self._op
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

    def copy_from(self, other: OpView) -> None:
        self._op._become(other._op._desc)

    def check_attrs(self) -> None:
        """Fill in the attributes that have defaults."""
        self._op._desc.attrs = self._op.block._describe_op(self.type(), None, None, None).attrs | self._op._desc.attrs
        self._op.block.program._edited()

    def infer_shape(self, block: BlockView) -> None:
        """Declare the shapes and dtypes of the outputs, which must be variables of `block`."""
        infer_outputs(self._op._desc, lambda name: block._block._var_recursive(name)._desc)

    infer_var_type = infer_shape

    def set_is_target(self, is_target: bool) -> None:
        """Does nothing: pruning is given its targets."""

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
        var = self._block.vars.get(_text(name))
        return None if var is None else var.desc

    def has_var(self, name: str | bytes) -> bool:
        return self.find_var(name) is not None

    def find_var_recursive(self, name: str | bytes) -> VarView | None:
        var = self._block._find_var_recursive(_text(name))
        return None if var is None else var.desc

    def has_var_recursive(self, name: str | bytes) -> bool:
        return self.find_var_recursive(name) is not None

    def var(self, name: str | bytes) -> VarView:
        """The variable of that name, made if need be."""
        return self.find_var(name) or self._block.create_var(name=_text(name)).desc

    def _rename_var(self, name: str | bytes, new_name: str | bytes) -> None:
        self._block._rename_var(_text(name), _text(new_name))

    def _remove_var(self, name: str | bytes) -> None:
        self._block._remove_var(_text(name))

    def append_op(self) -> OpView:
        """A blank operator at the end, for the caller to fill in."""
        return self._insert_op(self.op_size())

    def _prepend_op(self) -> OpView:
        return self._insert_op(0)

    def _insert_op(self, index: int) -> OpView:
        return self._block._adopt_op(index, desc.OpDesc("", origin=user_line())).desc

    def _remove_op(self, start: int, end: int) -> None:
        for _ in self._block.ops[start:end]:
            self._block._remove_op(start)

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._block._desc)


class ProgramView:
    """Given a program's bytes, another description to copy, or nothing, it describes a program of its own."""

    def __init__(self, program: Program | ProgramView | bytes | None = None, /) -> None:
        if isinstance(program, ProgramView):
            program = program._program.clone()
        self._program: Program = _new_program(program) if program is None or isinstance(program, bytes) else program

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProgramView) and self._program is other._program

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def block(self, index: int) -> BlockView:
        return self._program.block(index).desc

    def _version(self) -> int:
        return self._program._version()

    def _set_version(self, version: int = wire.FORMAT_VERSION) -> None:
        """Does nothing: every program is written with the version of the format that it has."""

    def get_feed_target_names(self) -> list[str]:
        return feed_names(self._program._desc.blocks[0])

    def get_fetch_target_names(self) -> list[str]:
        return fetch_names(self._program._desc.blocks[0])

    def flush(self) -> None:
        """Does nothing: there is no second copy to bring up to date."""

    def serialize_to_string(self) -> bytes:
        return wire.serialize(self._program._desc)
