"""A block: variables by name, and operators in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from headrace import ops
from headrace.errors import user_line
from headrace.fluid.framework.inference import declare_outputs
from headrace.fluid.framework.operator import Operator, attribute, current_name_scope, slot_names
from headrace.fluid.framework.variable import Parameter, Variable
from headrace.fluid.framework.views import BlockView
from headrace.program import wire
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc

if TYPE_CHECKING:
    from headrace.fluid.framework.program import Program

Named = Mapping[str, Any] | None


class Block:
    """`vars` and `ops` mirror the block's description: read them freely, and edit through the methods."""

    def __init__(self, program: Program, idx: int) -> None:
        self.program = program
        self._desc: BlockDesc = program._desc.blocks[idx]
        self.vars: dict[str, Variable] = {}
        self.ops = [Operator(self, op) for op in self._desc.ops]
        for name, var in self._desc.vars.items():
            Variable(self, var.type, name)

    @property
    def desc(self) -> BlockView:
        return BlockView(self)

    @property
    def idx(self) -> int:
        return self._desc.idx

    @property
    def parent_idx(self) -> int:
        return self._desc.parent_idx

    @property
    def forward_block_idx(self) -> int:
        return self._desc.forward_block_idx

    @property
    def backward_block_idx(self) -> int:
        return next((block.idx for block in self.program.blocks if block.forward_block_idx == self.idx), -1)

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        """The variable of that name in this very block."""
        if not isinstance(name, str):
            raise TypeError(f"var takes a name, got {type(name).__name__}")
        if name not in self.vars:
            raise user_line().error(f"block {self.idx} of the program has no variable {name}")
        return self.vars[name]

    def _find_var_recursive(self, name: str) -> Variable | None:
        if name in self.vars or self.parent_idx < 0:
            return self.vars.get(name)
        return self.program.block(self.parent_idx)._find_var_recursive(name)

    def _var_recursive(self, name: str) -> Variable:
        var = self._find_var_recursive(name)
        if var is None:
            if any(block.has_var(name) for block in self.program.blocks):
                hint = "make a variable before the block, and assign to it inside"
                raise user_line().error(f"{name} exists only in the loop or branch that made it", hint)
            hint = "a variable belongs to the program that was the default when it was made"
            raise user_line().error(f"the program has no variable {name}", hint)
        return var

    def iter_parameters(self) -> Iterator[Parameter]:
        return (var for var in self.vars.values() if isinstance(var, Parameter))

    def all_parameters(self) -> list[Parameter]:
        return list(self.iter_parameters())

    def create_var(self, *args: Any, **kwargs: Any) -> Variable:
        """Takes the arguments of Variable, and an `initializer` whose operator goes into this block."""
        var = Variable(self, *args, **kwargs)
        if (initializer := kwargs.get("initializer")) is not None:
            initializer(var, self)
        return var

    def create_parameter(self, *args: Any, **kwargs: Any) -> Parameter:
        """Takes the arguments of Parameter, and an `initializer`, which a parameter declared twice gets once."""
        home = self.program.global_block()
        declared = len(home.vars)
        parameter = Parameter(home, *args, **kwargs)
        initializer, is_new = kwargs.get("initializer"), len(home.vars) > declared
        if initializer is not None and (is_new or not any(parameter.name in x.output_names() for x in self._desc.ops)):
            initializer(parameter, self)
        return parameter

    def _clone_variable(self, var: Variable, force_persistable: bool = True) -> Variable:
        persistable = force_persistable or var.persistable
        clone = Variable(self, var.type, var.name, var.shape, var.dtype, var.lod_level, persistable=persistable)
        clone.is_data = var.is_data
        clone.desc.set_need_check_feed(var.desc.need_check_feed())
        return clone

    def _rename_var(self, name: str, new_name: str) -> Variable:
        """Rename a variable, in the operators of this block too."""
        var = self.var(name)
        if self.vars.get(new_name, var) is not var:
            raise user_line().error(f"cannot rename {name}: the block already has a variable {new_name}")
        self._remove_var(name)
        var._desc.name = new_name
        self.vars[new_name], self._desc.vars[new_name] = var, var._desc
        for op in self.ops:
            op._rename_input(name, new_name)
            op._rename_output(name, new_name)
        return var

    def _remove_var(self, name: str) -> None:
        del self.vars[self.var(name).name], self._desc.vars[name]
        self.program._edited()

    def append_op(
        self, type: str, inputs: Named = None, outputs: Named = None, attrs: Named = None, stop_gradient: bool = False
    ) -> Operator:
        """Add an operator, and work out the shapes and dtypes of its outputs. `stop_gradient` has no effect."""
        return self._insert_op(len(self.ops), type, inputs, outputs, attrs)

    def _prepend_op(
        self, type: str, inputs: Named = None, outputs: Named = None, attrs: Named = None, stop_gradient: bool = False
    ) -> Operator:
        return self._insert_op(0, type, inputs, outputs, attrs)

    def _insert_op(
        self, index: int, type: str, inputs: Named = None, outputs: Named = None, attrs: Named = None
    ) -> Operator:
        op = self._adopt_op(index, self._declared_op(type, inputs, outputs, attrs))
        for name in op._desc.output_names():
            self._var_recursive(name).op = op
        return op

    def _declared_op(self, type: str, inputs: Named, outputs: Named, attrs: Named) -> OpDesc:
        """An operator that is in no block yet, though its outputs have their shapes and dtypes."""
        desc = self._describe_op(type, inputs, outputs, attrs)
        for name in desc.output_names():
            self._var_recursive(name)
        if type not in ("feed", "fetch"):
            declare_outputs(desc, self._var_recursive)
        return desc

    def _describe_op(self, type: str, inputs: Named, outputs: Named, attrs: Named) -> OpDesc:
        origin = user_line()
        op = OpDesc(type, slot_names(type, inputs, origin), slot_names(type, outputs, origin), origin=origin)
        if (definition := ops.OPERATORS.get(type)) is not None:
            op.inputs = {slot.name: [] for slot in definition.inputs} | op.inputs
            op.attrs = definition.default_attributes()
        labels = {
            "op_role": self.program._op_role,
            "op_role_var": self.program._op_role_var,
            "op_namescope": current_name_scope(),
        }
        for name, value in {**labels, **(attrs or {})}.items():
            if isinstance(value, Block):
                op.attrs[name] = Attribute(AttrType.BLOCK, value.idx)
            elif value is not None:
                op.attrs[name] = attribute(type, name, value, origin)
        return op

    def _adopt_op(self, index: int, desc: OpDesc) -> Operator:
        """Insert an operator that is complete, and whose variables are declared."""
        op = Operator(self, desc)
        self.ops.insert(index, op)
        self._desc.ops.insert(index, desc)
        self.program._edited()
        return op

    def _remove_op(self, index: int) -> None:
        del self.ops[index], self._desc.ops[index]
        self.program._edited()

    def _slice_ops(self, start: int, end: int) -> list[Operator]:
        return self.ops[start:end]

    def _sync_with_cpp(self) -> None:
        """Does nothing: there is no second copy to bring up to date."""

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        if not with_details:
            return wire.as_text(self._desc)
        variables = (var.to_string(throw_on_error, with_details) for var in self.vars.values())
        return "\n".join([f"block {self.idx}, in block {self.parent_idx}", *variables, *map(str, self.ops)])

    def __str__(self) -> str:
        return self.to_string(True)
