"""What an operator's variables stand for while it is turned into calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.conversion.calls import Call, Node, Parameter, layers
from headrace.graph import require
from headrace.program.desc import OpDesc
from headrace.runtime.scope import Array


@dataclass(eq=False)
class Weight:
    """A parameter that takes the shape in which it is first used."""

    parameter: Parameter
    is_placed: bool = False
    variable: Call | None = None

    def place(self, shape: Sequence[int]) -> bool:
        """Returns whether it has that shape."""
        if not self.is_placed:
            self.parameter.values, self.is_placed = self.parameter.values.reshape(shape), True
        return self.parameter.values.shape == tuple(shape)


@dataclass(frozen=True, eq=False)
class Known:
    """A constant, or a weight in some shape."""

    values: Array
    weight: Weight | None = None


@dataclass(frozen=True)
class SizeOf:
    """A size that only a run can tell."""

    x: Node
    axis: int


Sizes = list[int | SizeOf]
Operand = Node | Known | Sizes


def plain(value: Any) -> Any:
    """Lists for tuples, and the shortest decimals that give the same float32."""
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    return float(str(np.float32(value))) if isinstance(value, float) else value


def measured(size: int | SizeOf) -> int | Node:
    return size if isinstance(size, int) else layers.slice(layers.shape(size.x), [0], [size.axis], [size.axis + 1])


@dataclass
class Operation:
    """An operator and its operands. It notes what a rule looks at, so that nothing is dropped unnoticed."""

    op: OpDesc
    operands: dict[str, list[Operand]]
    shape_of: Callable[[str], list[int | None]]
    """Of a variable, with None for a size that varies."""
    label: str
    """What the names of new parameters begin with."""
    seen: set[str] = field(default_factory=set)

    def __getitem__(self, attribute: str) -> Any:
        self.seen.add(attribute)
        return plain(self.op.attrs[attribute].value)

    def operand(self, slot: str) -> Operand:
        self.seen.add(slot)
        return self.operands[slot][0]

    def shape(self, slot: str) -> list[int | None]:
        return self.shape_of((self.op.inputs | self.op.outputs)[slot][0])

    def variable(self, slot: str = "X") -> Node:
        return variable(self.operand(slot), self.label)

    def variables(self, slot: str = "X") -> list[Node]:
        self.seen.add(slot)
        return [variable(each, self.label) for each in self.operands[slot]]

    def sizes(self, slot: str) -> Sizes:
        sizes = as_sizes(self.operand(slot))
        require(sizes is not None, f"its {slot} depends on the data")
        return sizes or []

    def known(self, slot: str) -> Known:
        operand = self.operand(slot)
        require(isinstance(operand, Known), f"Fluid's layer needs a parameter as its {slot}, and this one is computed")
        assert isinstance(operand, Known)
        return operand

    def parameter(self, slot: str, role: str, shape: Sequence[int] | None = None) -> Parameter:
        """For a layer that makes the variable itself."""
        known = self.known(slot)
        values = known.values if shape is None else known.values.reshape(shape)
        if known.weight is None:
            return _stored(f"{self.label}_{role}", values)
        require(known.weight.place(values.shape), f"Fluid cannot share its {slot} with a layer that has another shape")
        return known.weight.parameter


def as_sizes(operand: Operand) -> Sizes | None:
    if isinstance(operand, Known) and operand.values.dtype.kind == "i" and operand.values.ndim == 1:
        return list(operand.values.tolist())
    return operand if isinstance(operand, list) else None


def variable(operand: Operand, label: str) -> Node:
    if isinstance(operand, Node):
        return operand
    if isinstance(operand, list):
        parts = [
            layers.fill_constant([1], "int32", each) if isinstance(each, int) else measured(each) for each in operand
        ]
        return parts[0] if len(parts) == 1 and isinstance(parts[0], Node) else layers.concat(parts)
    values = np.atleast_1d(operand.values)  # Fluid has no tensor without axes
    shape, dtype = list(values.shape), values.dtype.name
    if (weight := operand.weight) is not None:
        fits = weight.place(shape)
        weight.variable = weight.variable or _created(weight.parameter)
        return weight.variable if fits else layers.reshape(weight.variable, shape)
    if values.size and np.isfinite(first := values.flat[0]) and (values == first).all():
        return layers.fill_constant(shape, dtype, plain(first.item()))
    # A parameter holds floats.
    stored = _created(_stored(f"{label}_constant", values.astype("float32" if dtype == "float32" else "float64")))
    return stored if dtype == "float32" else layers.cast(stored, dtype)


def _stored(name: str, values: Array) -> Parameter:
    return Parameter(name, values, lr_mult=0, is_constant=True)


def _created(parameter: Parameter) -> Call:
    return layers.create_parameter(list(parameter.values.shape), parameter.values.dtype.name, attr=parameter)
