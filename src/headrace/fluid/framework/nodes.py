"""The nodes of a graph: operators, and each value that a variable takes."""

from __future__ import annotations

from itertools import count
from typing import Any

from headrace.fluid.framework.operator import Operator
from headrace.fluid.framework.variable import Variable
from headrace.fluid.framework.views import OpView, VarView
from headrace.program.desc import VarType

_ids = count()


class IrNode:
    """Graphs make them. `inputs` and `outputs` are copies: change links through the methods."""

    def __init__(self) -> None:
        self._id = next(_ids)
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __hash__(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name()}>"

    @property
    def node(self) -> IrNode:
        """Itself. In Fluid it wraps a node of C++."""
        return self

    @property
    def inputs(self) -> list[Any]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[Any]:
        return list(self._outputs)

    def id(self) -> int:
        return self._id

    def name(self) -> str:
        raise NotImplementedError

    def var(self) -> VarView | None:
        return None

    def op(self) -> OpView | None:
        return None

    def is_op(self) -> bool:
        return isinstance(self, IrOpNode)

    def is_var(self) -> bool:
        return isinstance(self, IrVarNode)

    def is_ctrl_var(self) -> bool:
        return self.is_var() and self.var() is None

    def append_input(self, node: IrNode) -> None:
        self._inputs.append(node)

    def append_output(self, node: IrNode) -> None:
        self._outputs.append(node)

    def remove_input_by_id(self, node_id: int) -> None:
        self._inputs = [each for each in self._inputs if each.id() != node_id]

    def remove_output_by_id(self, node_id: int) -> None:
        self._outputs = [each for each in self._outputs if each.id() != node_id]

    def remove_input(self, node: IrNode) -> None:
        self.remove_input_by_id(node.id())

    def remove_output(self, node: IrNode) -> None:
        self.remove_output_by_id(node.id())

    def clear_inputs(self) -> None:
        self._inputs = []

    def clear_outputs(self) -> None:
        self._outputs = []


class IrVarNode(IrNode):
    """One value of a variable. With no variable, it only puts one operator after another."""

    def __init__(self, variable: Variable | None, replaces: IrVarNode | None = None) -> None:
        super().__init__()
        self._variable, self._replaces = variable, replaces

    def name(self) -> str:
        return f"__control_var@{self._id}" if self._variable is None else self._variable.name

    def var(self) -> VarView | None:
        return None if self._variable is None else self._variable.desc

    def _declared(self) -> VarView:
        if self._variable is None:
            raise TypeError(f"{self.name()} only orders operators, and has no variable")
        return self._variable.desc

    def persistable(self) -> bool:
        return self._variable is not None and self._variable.persistable

    def type(self) -> VarType:
        return self._declared().type()

    def dtype(self) -> VarType:
        return self._declared().dtype()

    def shape(self) -> list[int]:
        return self._declared().shape()

    def set_shape(self, shape: list[int]) -> None:
        self._declared().set_shape(shape)


class IrOpNode(IrNode):
    def __init__(self, operator: Operator) -> None:
        super().__init__()
        self._operator = operator

    def name(self) -> str:
        return self._operator.type

    def op(self) -> OpView:
        return self._operator.desc

    def input(self, name: str) -> list[str]:
        return self._operator.input(name)

    def output(self, name: str) -> list[str]:
        return self._operator.output(name)

    def input_arg_names(self) -> list[str]:
        return self._operator.input_arg_names

    def output_arg_names(self) -> list[str]:
        return self._operator.output_arg_names

    def rename_input(self, old_input_name: str, new_input_name: str) -> None:
        self._operator._rename_input(old_input_name, new_input_name)

    def rename_output(self, old_output_name: str, new_output_name: str) -> None:
        self._operator._rename_output(old_output_name, new_output_name)

    def set_type(self, new_type: str) -> None:
        self.op().set_type(new_type)

    def set_attr(self, name: str, val: Any) -> None:
        self._operator._set_attr(name, val)
