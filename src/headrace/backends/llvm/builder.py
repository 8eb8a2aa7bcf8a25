"""Writes the text of one LLVM function."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from headrace.kernels.expressions import BOOL, INT64, DType

_NAME = re.compile(r"%v\d+")
_FLOAT_TYPES = {4: "float", 8: "double"}


@cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    scalar = _FLOAT_TYPES[dtype.itemsize] if dtype.kind == "f" else "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def type_suffix(dtype: DType, lanes: int = 1) -> str:
    """How a type is spelled in the name of an intrinsic."""
    scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


class Operand(NamedTuple):
    text: str
    dtype: DType
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    @property
    def is_constant(self) -> bool:
        return not self.text.startswith("%")

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.lanes)} {self.text}"


def constant(value: float, dtype: DType = INT64) -> Operand:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Operand("0x" + struct.pack(">d", dtype.type(value)).hex(), dtype)
    return Operand(str(int(value)), dtype)


def vector(elements: list[Operand]) -> Operand:
    return Operand(f"<{', '.join(map(str, elements))}>", elements[0].dtype, len(elements))


@cache
def _picks(lanes: tuple[int, ...]) -> Operand:
    return vector([constant(lane, np.dtype("int32")) for lane in lanes])


@dataclass
class _Region:
    lines: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)


class Builder:
    """Puts each pure instruction in the outermost region that has its operands, and only once.

    That takes address arithmetic out of loops, which llvmlite offers no cheap pass for.
    """

    def __init__(self) -> None:
        self.prologue: list[str] = []
        self.declarations: dict[str, None] = {}
        self.block = "body"
        self._regions = [_Region()]
        self._depths: dict[str, int] = {}
        self._computed: dict[str, str] = {}
        """The name of each pure instruction in the open regions."""
        self._numbers = count()

    @property
    def lines(self) -> list[str]:
        return self._regions[-1].lines

    @contextmanager
    def region(self) -> Iterator[None]:
        """For a loop or a branch, including the jump into it."""
        self._regions.append(_Region())
        yield
        inner = self._regions.pop()
        self.lines.extend(inner.lines)
        for instruction in inner.computed:
            del self._computed[instruction]

    def depth_of(self, operand: Operand) -> int:
        """Of the region that defines it."""
        return self._depths.get(operand.text, 0)

    def fresh(self, stem: str = "%v") -> str:
        return f"{stem}{next(self._numbers)}"

    def emit(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def _define(self, instruction: str, depth: int) -> str:
        name = self.fresh()
        self._depths[name] = depth
        self._regions[depth].lines.append(f"  {name} = {instruction}")
        return name

    def pinned(self, instruction: str, dtype: DType, lanes: int = 1) -> Operand:
        """The result of an instruction that must stay where it is: a load or a phi."""
        return Operand(self._define(instruction, len(self._regions) - 1), dtype, lanes)

    def named(self, instruction: str) -> str:
        """The result of an instruction that cannot trap and touches no memory."""
        if (name := self._computed.get(instruction)) is None:
            depth = max(map(self._depths.__getitem__, _NAME.findall(instruction)), default=0)
            name = self._computed[instruction] = self._define(instruction, depth)
            self._regions[depth].computed.append(instruction)
        return name

    def value(self, instruction: str, dtype: DType, lanes: int = 1) -> Operand:
        return Operand(self.named(instruction), dtype, lanes)

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def stack_slot(self, kind: str) -> str:
        name = self.fresh("%slot")
        self.prologue.append(f"  {name} = alloca {kind}")
        return name

    def binary(self, opcode: str, a: Operand, b: Operand) -> Operand:
        if a.lanes != b.lanes:
            a, b = self.together(a, b)
        return self.value(f"{opcode} {a}, {b.text}", BOOL if "cmp" in opcode else a.dtype, a.lanes)

    def select(self, test: Operand, a: Operand, b: Operand) -> Operand:
        lanes = max(test.lanes, a.lanes, b.lanes)
        test, a, b = (self.splat(each, lanes) for each in (test, a, b))
        return self.value(f"select {test}, {a}, {b}", a.dtype, lanes)

    def convert(self, opcode: str, x: Operand, dtype: DType) -> Operand:
        return self.value(f"{opcode} {x} to {type_name(dtype, x.lanes)}", dtype, x.lanes)

    def call(self, result: str, function: str, *arguments: tuple[str, str]) -> str:
        """The instruction that calls `function`. Each argument is a type and a value."""
        self.declarations[f"declare {result} @{function}({', '.join(kind for kind, _ in arguments)})"] = None
        return f"call {result} @{function}({', '.join(map(' '.join, arguments))})"

    def intrinsic(self, name: str, *operands: Operand) -> Operand:
        first, *_ = operands = self.together(*operands)
        function = f"llvm.{name}.{type_suffix(first.dtype, first.lanes)}"
        return self.value(
            self.call(first.type, function, *((each.type, each.text) for each in operands)), first.dtype, first.lanes
        )

    def splat(self, x: Operand, lanes: int) -> Operand:
        if x.lanes == lanes:
            return x
        assert x.lanes == 1, f"{x} cannot fill {lanes} lanes"
        if x.is_constant:
            return Operand(f"<{', '.join([str(x)] * lanes)}>", x.dtype, lanes)
        kind = type_name(x.dtype, lanes)
        first = self.named(f"insertelement {kind} poison, {x}, i32 0")
        return self.value(
            f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer", x.dtype, lanes
        )

    def together(self, *operands: Operand) -> tuple[Operand, ...]:
        lanes = max([operand.lanes for operand in operands])
        return tuple([operand if operand.lanes == lanes else self.splat(operand, lanes) for operand in operands])

    def some_lanes(self, x: Operand, start: int, lanes: int) -> Operand:
        if lanes == x.lanes:
            return x
        if lanes == 1:
            return self.value(f"extractelement {x}, i32 {start}", x.dtype)
        return self.shuffle(x, x, range(start, start + lanes))

    def shuffle(self, a: Operand, b: Operand, lanes: Sequence[int]) -> Operand:
        """The lanes of `b` are numbered after those of `a`."""
        return self.value(f"shufflevector {a}, {b}, {_picks(tuple(lanes))}", a.dtype, len(lanes))

    def transposed(self, rows: list[Operand]) -> list[Operand]:
        """Swaps the off-diagonal blocks of each size in turn."""
        count = len(rows)
        for size in (1 << power for power in range(count.bit_length() - 1)):
            upper = [lane + count - size if lane & size else lane for lane in range(count)]
            lower = [lane + size for lane in upper]
            rows = [
                self.shuffle(rows[row & ~size], rows[row | size], lower if row & size else upper)
                for row in range(count)
            ]
        return rows

    def held(self, values: list[Operand]) -> list[Operand]:
        """Passes them through ARM's vector registers in assembly that is empty, so that it needs no parser."""
        kind = f"{{{', '.join(each.type for each in values)}}}"
        constraints = ",".join(["=w"] * len(values) + [*map(str, range(len(values)))])
        together = self.named(f'call {kind} asm "", "{constraints}"({", ".join(map(str, values))}) nounwind')
        return [self.value(f"extractvalue {kind} {together}, {n}", x.dtype, x.lanes) for n, x in enumerate(values)]

    def from_lanes(self, lanes: list[Operand]) -> Operand:
        if len(lanes) == 1:
            return lanes[0]
        result = Operand("poison", lanes[0].dtype, len(lanes))
        for number, lane in enumerate(lanes):
            result = self.value(f"insertelement {result}, {lane}, i32 {number}", result.dtype, result.lanes)
        return result
