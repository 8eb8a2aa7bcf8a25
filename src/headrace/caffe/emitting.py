"""Writing a list of operators as arithmetic on named tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Shape
from headrace.errors import Origin
from headrace.graph import Value, require
from headrace.graph.facts import Facts, recording
from headrace.graph.sources import Input
from headrace.ops.lowering import AnyContext, as_declared, lower
from headrace.ops.registry import OPERATORS, make_attributes
from headrace.ops.values import Held, tensor_of
from headrace.program.desc import OpDesc, VarType


@dataclass(frozen=True)
class Tensor:
    """A variable. Each operator's result gets a new one."""

    name: str
    emitter: Emitter

    @property
    def shape(self) -> Shape:
        """For the inputs in hand, with 1 for a size that depends on the data."""
        return tuple(size if isinstance(size, int) else 1 for size in self.emitter.traced(self.name).shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, given: int) -> int:
        """Counted from the front."""
        require(-self.rank <= given < self.rank, f"{self.name} has the shape {list(self.shape)}, with no axis {given}")
        return given % self.rank

    def then(self, op_type: str, *others: Operand, **attrs: Any) -> Tensor:
        return self.emitter.op(op_type, self, *others, **attrs)

    def reshape(self, *shape: int) -> Tensor:
        """A 0 keeps a size, and a -1 takes what is left."""
        return self.then("reshape2", shape=shape) if shape else self.then("headrace_scalar")

    def sizes(self, start: int = 0, end: int | None = None) -> list[Tensor]:
        """Part of the shape, as each run finds it: a vector for `reshape_to`, or none if the part is empty."""
        end = self.rank if end is None else end
        return [self.then("shape").slice(0, start, end)] if start < end else []

    def reshape_to(self, *parts: Tensor | int) -> Tensor:
        if numbers := [part for part in parts if isinstance(part, int)]:
            if len(numbers) == len(parts):
                return self.reshape(*numbers)
        elif not parts:
            return self.reshape()
        return self.then("reshape2", self.emitter.joined_sizes(parts))

    def count(self, start: int = 0, end: int | None = None) -> Tensor:
        """The product of those sizes, as a float."""
        sizes = self.emitter.joined_sizes([1, *self.sizes(start, end)])
        return sizes.to_float().then("reduce_prod", reduce_all=True)

    def slice(self, axis: int, start: int, end: int) -> Tensor:
        return self.then("slice", axes=[axis], starts=[start], ends=[end])

    def transpose(self, order: Sequence[int]) -> Tensor:
        return self if list(order) == sorted(order) else self.then("transpose2", axis=list(order))

    def sum(self, axes: Sequence[int] | None = None, keep: bool = False) -> Tensor:
        """Over every axis, it has the shape [1]."""
        return self.then("reduce_sum", dim=list(axes or [0]), keep_dim=keep, reduce_all=axes is None)

    def to_float(self) -> Tensor:
        return self.then("cast", in_dtype=self._type, out_dtype=VarType.FP32)

    def to_index(self, dtype: VarType = VarType.INT64) -> Tensor:
        return self.then("cast", in_dtype=self._type, out_dtype=dtype)

    @property
    def _type(self) -> VarType:
        return {"bool": VarType.BOOL, "int32": VarType.INT32, "int64": VarType.INT64}.get(
            self.emitter.traced(self.name).dtype.name, VarType.FP32
        )

    def test(self, comparison: str, other: Tensor | float) -> Tensor:
        """1 where `equal`, `greater_than` or the like holds, and 0 elsewhere."""
        return self.then(comparison, self._operand(other)).to_float()

    def at_least(self, least: Tensor | float) -> Tensor:
        return self.then("elementwise_max", self._operand(least))

    def at_most(self, most: Tensor | float) -> Tensor:
        return self.then("elementwise_min", self._operand(most))

    def with_gradient_of(self, other: Tensor | None) -> Tensor:
        """The same values, whose gradient goes to `other` instead, or nowhere."""
        copy = self.then("assign")
        self.emitter.detours[copy.name] = None if other is None else other.name
        return copy

    def affine(self, factor: float, shift: float = 0) -> Tensor:
        return self if (factor, shift) == (1, 0) else self.then("scale", scale=float(factor), bias=float(shift))

    def _operand(self, other: Tensor | float) -> Tensor:
        if isinstance(other, Tensor):
            return other
        number = self.emitter.full([1], other)
        return number.reshape() if self.emitter.knows(self.name) and self.rank == 0 else number

    def __add__(self, other: Tensor | float) -> Tensor:
        return self.then("elementwise_add", other) if isinstance(other, Tensor) else self.affine(1, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self.then("elementwise_sub", other) if isinstance(other, Tensor) else self.affine(1, -other)

    def __rsub__(self, other: float) -> Tensor:
        return self.affine(-1, other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self.then("elementwise_mul", other) if isinstance(other, Tensor) else self.affine(other)

    def __truediv__(self, other: Tensor) -> Tensor:
        return self.then("elementwise_div", other)

    __radd__, __rmul__ = __add__, __mul__


Operand = Tensor | Sequence[Tensor] | None


class Emitter:
    """Operators are traced only when a shape is asked for, and that needs the shapes of the inputs."""

    def __init__(self, origin: Origin, prefix: str) -> None:
        self.origin, self._prefix, self._numbers = origin, prefix, count()
        self.ops: list[OpDesc] = []
        self.detours: dict[str, str | None] = {}
        self._values: dict[str, Held] = {}
        self._facts, self._traced = Facts({}), 0

    def given(self, name: str, shape: Shape | None = None) -> Tensor:
        if shape is not None:
            self._values[name] = Input(name, shape, FLOAT)()
        return Tensor(name, self)

    def new_name(self) -> str:
        return f"{self._prefix}.{next(self._numbers)}"

    def op(self, op_type: str, *inputs: Operand, **attrs: Any) -> Tensor:
        """The first output. `inputs` fill the slots in order."""
        return self.outputs(op_type, *inputs, **attrs)[0]

    def outputs(self, op_type: str, *inputs: Operand, parts: int = 1, **attrs: Any) -> list[Tensor]:
        """One for each slot, or `parts` for one that is a list."""
        definition = OPERATORS[op_type]
        reads = {
            slot.name: [each.name for each in ([given] if isinstance(given, Tensor) else given)]
            for slot, given in zip(definition.inputs, inputs)
            if given is not None
        }
        writes = {
            slot.name: [self.new_name() for _ in range(parts if slot.is_list else 1)] for slot in definition.outputs
        }
        self.ops.append(OpDesc(op_type, reads, writes, make_attributes(op_type, attrs), self.origin))
        return [Tensor(name, self) for name in self.ops[-1].output_names()]

    def assign(self, name: str, value: Tensor) -> Tensor:
        self.ops.append(OpDesc("assign", {"X": [value.name]}, {"Out": [name]}, origin=self.origin))
        return Tensor(name, self)

    def total(self, terms: Sequence[Tensor]) -> Tensor:
        return terms[0] if len(terms) == 1 else self.op("sum", terms)

    def full(self, shape: Sequence[int], value: float) -> Tensor:
        return self.op("fill_constant", shape=list(shape), value=float(value))

    def constant(self, values: Any) -> Tensor:
        array = np.asarray(values, FLOAT)
        return self.op("assign_value", shape=array.shape, dtype=VarType.FP32, fp32_values=array.ravel().tolist())

    def joined_sizes(self, parts: Sequence[Tensor | int]) -> Tensor:
        vectors = [
            self.op("fill_constant", shape=[1], dtype=VarType.INT32, value=float(part), str_value=str(part))
            if isinstance(part, int)
            else part
            for part in parts
        ]
        return vectors[0] if len(vectors) == 1 else self.op("concat", vectors)

    def knows(self, name: str) -> bool:
        """Whether its shape can be asked for."""
        return bool(self._values)

    def traced(self, name: str) -> Value:
        """Raises ProgramError if an operator so far cannot take its inputs."""
        with recording(self._facts):
            for op in self.ops[self._traced :]:
                self._values |= lower(op, self._values, AnyContext(), as_declared)
                self._traced += 1
        tensor = tensor_of(self._values[name])
        assert tensor is not None
        return tensor
