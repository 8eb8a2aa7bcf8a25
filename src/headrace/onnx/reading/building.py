"""Appending operators to a program. Each is traced at once, for its shape, and is folded away if it is constant.

Sizes that vary are symbols here. They serve only to find the constants and equalities among sizes: the program gets
the others from `shape` operators, which are followed back again when it is compiled.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError, Origin
from headrace.graph import Value
from headrace.graph.closed import parameter, traced_graph
from headrace.graph.core import Array, DType
from headrace.graph.facts import Facts, UnknownSize, recording
from headrace.graph.interpreter import interpret
from headrace.onnx.reading.tensors import LIST_ATTRIBUTES, Maker, Operand, Tensor, constant, filling_with, is_inline
from headrace.ops import OPERATORS, lower, make_attributes
from headrace.ops.lowering import AnyContext, as_declared
from headrace.program.desc import ELEMENT_TYPES, BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.sizes import Shape, Symbol, total

MOST_BLOCKS = 5000
"""Those that are dropped count too: a loop whose sizes grow is converted again, with all the loops in it."""

_LARGEST_MADE = 1 << 16
"""A constant that is larger than this, and than what it is made from, is left for the program to compute."""


class TooLarge(OperandError):
    """It ends the reading at once."""


@dataclass
class Builder:
    origin: Origin
    """Of the operators that come next."""
    stem: str = "tmp"
    """Of their variables' names."""
    program: ProgramDesc = field(default_factory=ProgramDesc)
    weights: dict[str, Array] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    _block: int = 0
    _taken: dict[str, int] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def block(self) -> BlockDesc:
        return self.program.blocks[self._block]

    def nested(self) -> AbstractContextManager[BlockDesc]:
        """As `inside`, for a new block."""
        if len(self.program.blocks) > MOST_BLOCKS:
            raise TooLarge(f"its loops and branches come to more than {MOST_BLOCKS}")
        self.program.blocks.append(BlockDesc(len(self.program.blocks), self._block))
        return self.inside(self.program.blocks[-1])

    @contextmanager
    def inside(self, block: BlockDesc) -> Iterator[BlockDesc]:
        """Operators go into that block meanwhile."""
        outer, self._block = self._block, block.idx
        try:
            yield block
        finally:
            self._block = outer

    def reserve(self, names: Iterable[str]) -> None:
        self._taken |= {name.lower(): 0 for name in names}

    def new_name(self, stem: str = "") -> str:
        """One that can be a file's on any system."""
        name = stem = re.sub(r"[^\w.]+", "_", stem or self.stem, flags=re.ASCII)[-100:].strip("_.") or "tmp"
        while name.lower() in self._taken:
            self._taken[stem.lower()] += 1
            name = f"{stem}.{self._taken[stem.lower()]}"
        self.reserve([name])
        return name

    def new_size(self) -> Symbol:
        return Symbol(f"size{next(self._numbers)}")

    def variable(self, shape: Shape, dtype: DType, name: str = "") -> Tensor:
        tensor = Tensor(parameter(shape, dtype), name or self.new_name())
        self.declare(tensor)
        return tensor

    def declare(self, tensor: Tensor, block: BlockDesc | None = None) -> VarDesc:
        var = VarDesc(tensor.name, dtype=ELEMENT_TYPES[tensor.dtype], shape=tuple(as_declared(tensor.shape)))
        (block or self.block).vars[var.name] = var
        return var

    def name_of(self, tensor: Tensor) -> str:
        """Constants go in the first block, where all can see them."""
        if not tensor.name:
            array, first = tensor.array, self.program.blocks[0]
            assert array is not None
            tensor.name = self.new_name(tensor.label)
            var = self.declare(tensor, first)
            if is_inline(array):
                first.ops.append(self._constant_op(array, var))
            else:
                var.persistable, self.weights[var.name] = True, array
        return tensor.name

    def _constant_op(self, array: Array, var: VarDesc) -> OpDesc:
        op_type, values = "assign_value", {LIST_ATTRIBUTES.get(array.dtype, ""): array.ravel().astype(object).tolist()}
        if array.size == 1:
            op_type, values = "fill_constant", filling_with(array)
        return self.describe(op_type, {}, {"Out": [var.name]}, shape=array.shape, dtype=var.dtype, **values)

    def describe(
        self, op_type: str, inputs: dict[str, list[str]], outputs: dict[str, list[str]], /, **attrs: Any
    ) -> OpDesc:
        return OpDesc(op_type, inputs, outputs, make_attributes(op_type, attrs), self.origin)

    def append(
        self, op_type: str, inputs: dict[str, list[str]], outputs: dict[str, list[str]], /, **attrs: Any
    ) -> None:
        """An operator whose outputs are declared already."""
        self.block.ops.append(self.describe(op_type, inputs, outputs, **attrs))

    def apply(self, maker: Maker, parts: int = 1) -> list[Tensor]:
        """The operator's results, with `parts` of them in a slot that is a list."""
        operator = OPERATORS[maker.type]
        slots = {
            slot.name: [each] if isinstance(each, Tensor) else list(each)
            for slot, each in zip(operator.inputs, maker.inputs)
            if each is not None
        }
        operands = list(dict.fromkeys(tensor for tensors in slots.values() for tensor in tensors))
        shown = {x: x.name or x.label or f"constant {number}" for number, x in enumerate(operands)}
        shown = {x: name + "'" * list(shown.values())[:at].count(name) for at, (x, name) in enumerate(shown.items())}
        outputs = {
            slot.name: [self.new_name() for _ in range(parts if slot.is_list else 1)]
            for slot in operator.outputs
            if not slot.optional
        }
        inputs = {slot: [shown[x] for x in tensors] for slot, tensors in slots.items()}
        op = self.describe(maker.type, inputs, outputs, **maker.attrs)
        is_constant = "random" not in operator.parameters and all(x.array is not None for x in operands)
        with recording(Facts({} if is_constant else None, numbers=self._numbers)):
            try:
                held = lower(op, {shown[x]: x.traced for x in operands}, AnyContext(), as_declared)
            except UnknownSize:
                raise self.origin.error(f"{op.type} needs constant sizes, and got {operands}") from None
            results = {name: each for name, each in held.items() if isinstance(each, Value)}
            if is_constant and (folded := _folded(op, operands, list(results.values()))):
                return folded
        op.inputs = {slot: list(map(self.name_of, tensors)) for slot, tensors in slots.items()}
        self.block.ops.append(op)
        self.block.vars |= {name: VarDesc(name) for name in op.output_names()}
        return [self._result(name, value, maker) for name, value in results.items()]

    def _result(self, name: str, value: Value, maker: Maker) -> Tensor:
        tensor, known = Tensor(parameter(value.shape, value.dtype), name, maker=maker), g.known_integers(value)
        self.declare(tensor)
        if known is None and value.size == 1 and value.dtype == g.INT64 and _is_of_sizes(maker):
            known = [self.new_size() - self.new_size()]  # an integer of either sign, which only the sizes fed decide
        if known is None:
            return tensor
        if all(isinstance(size, int) for size in known):
            return constant(np.array(known, g.INT64).reshape(as_declared(value.shape)), value.dtype)
        tensor.traced = g.reshape(g.concat([g.full((1,), size, value.dtype) for size in known], 0), value.shape)
        return tensor


def _is_of_sizes(maker: Maker) -> bool:
    return maker.type.startswith("elementwise_") and all(isinstance(x, Tensor) and x.known for x in maker.inputs)


def _folded(op: OpDesc, operands: Sequence[Tensor], results: Sequence[Value]) -> list[Tensor]:
    made, room = total(x.size for x in results), total([_LARGEST_MADE, *(x.traced.size for x in operands)])
    assert isinstance(room, int)
    if op.type != "where_index" and not (isinstance(made, int) and made <= room):
        return []
    large = {x.traced: x.array for x in operands if x.array is not None and not is_inline(x.array)}
    arrays = interpret(traced_graph(list(large), results), list(large.values()))
    return [constant(array, label=max(operands, key=_count).label if operands else "") for array in arrays]


def _count(x: Tensor) -> int:
    return 0 if x.array is None else x.array.size


_current: ContextVar[Builder] = ContextVar("builder")
builder = _current.get


@contextmanager
def building(new: Builder) -> Iterator[Builder]:
    token = _current.set(new)
    try:
        yield new
    finally:
        _current.reset(token)


def emit_all(op_type: str, *inputs: Operand, **attrs: Any) -> list[Tensor]:
    """`inputs` fill the operator's slots in order."""
    return builder().apply(Maker(op_type, inputs, attrs))


def emit(op_type: str, *inputs: Operand, **attrs: Any) -> Tensor:
    """The first result."""
    return emit_all(op_type, *inputs, **attrs)[0]


def weight(values: Array, label: str = "") -> Tensor:
    """A persistable variable, however small, from which nothing is folded."""
    tensor = Tensor(parameter(values.shape, values.dtype), builder().new_name(label))
    builder().declare(tensor, builder().program.blocks[0]).persistable = True
    builder().weights[tensor.name] = values
    return tensor


def unsure_of(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Forget those sizes of a new result, if they vary: the trace had to guess at them."""
    doubtful = {axis for axis in axes if not isinstance(x.shape[axis], int)}
    if doubtful:
        shape = tuple(builder().new_size() if axis in doubtful else size for axis, size in enumerate(x.shape))
        x.traced = parameter(shape, x.dtype)
    return x
