"""Operators in a program, and the name scopes that label them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from headrace import ops
from headrace.errors import Origin, blame, user_line
from headrace.fluid.framework.variable import Variable
from headrace.fluid.framework.views import OpView
from headrace.program import wire
from headrace.program.desc import Attribute, AttrType, OpDesc
from headrace.program.roles import OpRole, role_of

if TYPE_CHECKING:
    from headrace.fluid.framework.block import Block

_scope_path = "/"
_scopes_entered: Counter[str] = Counter()


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Label the operators made in this block, in their attribute `op_namescope`. No variable's name changes."""
    global _scope_path
    if not prefix:
        raise ValueError("name_scope needs a prefix")
    outer, path = _scope_path, _scope_path + prefix
    _scope_path = f"{path}_{_scopes_entered[path]}/" if _scopes_entered[path] else f"{path}/"
    _scopes_entered[path] += 1
    try:
        yield
    finally:
        _scope_path = outer


@contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """Has no effect: every operator runs on the CPU."""
    if device not in ("cpu", "gpu", "", None):
        raise user_line().error(f"device_guard takes 'cpu', 'gpu' or None, got {device!r}")
    yield


def current_name_scope() -> str:
    return _scope_path


def attribute(op_type: str, name: str, value: Any, origin: Origin) -> Attribute:
    """`value`, typed as the attribute `name` of that operator."""
    if any(isinstance(each, Variable) for each in (value if isinstance(value, list | tuple) else [value])):
        raise origin.error(f"{op_type}: {name} cannot be given as a Variable yet", "pass Python numbers")
    with blame(origin, op_type):
        return ops.make_attribute(op_type, name, value)


def slot_names(op_type: str, slots: Mapping[str, Any] | None, origin: Origin) -> dict[str, list[str]]:
    """The names in each slot, from a variable, a name, a list of either, or None."""

    def name(slot: str, var: Any) -> str:
        if not isinstance(var, Variable | str):
            raise TypeError(f"{origin}: {op_type} takes a Variable in {slot}, got {type(var).__name__}")
        return var if isinstance(var, str) else var.name

    def listed(given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [] if given is None else [given]

    return {slot: [name(slot, var) for var in listed(given)] for slot, given in (slots or {}).items()}


class Operator:
    """One step of a block. `Block.append_op` makes them. Given a `type`, this fills in a blank `desc` instead.

    Unlike Fluid, it has only the attributes that headrace uses or the layer gave, since the rest tune Fluid's kernels.
    There is no `op_callstack`: the line that made it is kept outside the file.
    """

    def __init__(
        self,
        block: Block,
        desc: OpDesc | OpView,
        type: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.block = block
        self._desc: OpDesc = desc._op._desc if isinstance(desc, OpView) else desc
        if type is not None and not self.type:
            self._become(block._declared_op(type, inputs, outputs, attrs))

    def _become(self, other: OpDesc) -> None:
        vars(self._desc).update(vars(other.copy()))
        self.block.program._edited()

    @property
    def desc(self) -> OpView:
        return OpView(self)

    @property
    def type(self) -> str:
        return self._desc.type

    @property
    def idx(self) -> int:
        return self.block.ops.index(self)

    @property
    def input_names(self) -> list[str]:
        return sorted(self._desc.inputs)

    @property
    def output_names(self) -> list[str]:
        return sorted(self._desc.outputs)

    def input(self, name: str) -> list[str]:
        """The names of the variables in an input slot."""
        return list(self._desc.inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        """The names of the variables in an output slot."""
        return list(self._desc.outputs.get(name, ()))

    @property
    def input_arg_names(self) -> list[str]:
        return [name for slot in self.input_names for name in self.input(slot)]

    @property
    def output_arg_names(self) -> list[str]:
        return [name for slot in self.output_names for name in self.output(slot)]

    def _rename_input(self, old_name: str, new_name: str) -> None:
        self._rename(self._desc.inputs, old_name, new_name)

    def _rename_output(self, old_name: str, new_name: str) -> None:
        self._rename(self._desc.outputs, old_name, new_name)

    def _rename(self, slots: dict[str, list[str]], old_name: str, new_name: str) -> None:
        def renamed(names: list[str]) -> list[str]:
            return [new_name if name == old_name else name for name in names]

        slots.update({slot: renamed(names) for slot, names in slots.items()})
        if self.has_attr("op_role_var"):
            self._set_attr("op_role_var", renamed(self.attr("op_role_var")))
        self.block.program._edited()

    @property
    def attr_names(self) -> list[str]:
        return list(self._desc.attrs)

    def has_attr(self, name: str) -> bool:
        return name in self._desc.attrs

    def _attribute(self, name: str) -> Attribute:
        if not self.has_attr(name):
            raise self._desc.origin.error(f"{self.type} has no attribute {name}")
        return self._desc.attrs[name]

    def attr(self, name: str) -> Any:
        value = self._attribute(name).value
        return list(value) if isinstance(value, tuple) else value

    def _block_attr_id(self, name: str) -> int:
        return int(self._attribute(name).value)

    def _block_attr(self, name: str) -> Block:
        return self.block.program.block(self._block_attr_id(name))

    def attr_type(self, name: str) -> AttrType:
        return self._attribute(name).type

    def all_attrs(self) -> dict[str, Any]:
        return {name: self.attr(name) for name in self.attr_names}

    def _set_attr(self, name: str, val: Any) -> None:
        self._desc.attrs[name] = attribute(self.type, name, val, self._desc.origin)
        self.block.program._edited()

    _update_desc_attr = _set_attr

    def _remove_attr(self, name: str) -> None:
        self._desc.attrs.pop(name, None)
        self.block.program._edited()

    def _is_backward_op(self) -> bool:
        return bool(role_of(self._desc) & OpRole.Backward)

    def _is_optimize_op(self) -> bool:
        return bool(role_of(self._desc) & OpRole.Optimize)

    def to_string(self, throw_on_error: bool) -> str:
        return wire.as_text(self._desc)

    def __repr__(self) -> str:
        return self.to_string(True)
