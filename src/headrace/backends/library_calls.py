"""A kernel that only calls a library, as text that a plan can keep."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace.kernels.expressions import Buffer
from headrace.kernels.statements import CallLibrary, Kernel
from headrace.runtime.costs import Formula, formula, value_of

PREFIX = "library_"
"""Of such a kernel's symbol."""


class Operand(NamedTuple):
    address: int
    kind: str
    """float32, float64 or half."""

    @property
    def itemsize(self) -> int:
        return {"half": 2, "float32": 4, "float64": 8}[self.kind]


class LibraryCall(NamedTuple):
    routine: str
    uses_tf32: bool
    tensors: Sequence[tuple[int, Formula, str]]
    """The number of each one's buffer, its first element and its kind."""
    numbers: Sequence[Formula]

    @classmethod
    def parsed(cls, text: bytes) -> "LibraryCall":
        return cls(*json.loads(text))

    def bound(self, addresses: Sequence[int], sizes: Sequence[int]) -> tuple[list[Operand], tuple[int, ...]]:
        """Its operands and its numbers, for the arguments of one launch."""
        slots: Any = dict(enumerate(sizes))
        operands = [
            Operand(addresses[number] + Operand(0, kind).itemsize * int(value_of(start, slots)), kind)
            for number, start, kind in self.tensors
        ]
        return operands, tuple(int(value_of(each, slots)) for each in self.numbers)


def print_call(kernel: Kernel) -> str | None:
    """None for a kernel of our own."""
    kernel = kernel.original or kernel
    if not isinstance(call := kernel.body[0], CallLibrary):
        return None
    buffers = [each for each in kernel.arguments if isinstance(each, Buffer)]
    slots = {symbol: number for number, symbol in enumerate(kernel.arguments[len(buffers) :])}
    tensors = [
        (buffers.index(x.buffer), formula(x.index, slots), "half" if x.buffer.is_half else x.dtype.name)
        for x in call.tensors
    ]
    return json.dumps(LibraryCall(call.routine, call.uses_tf32, tensors, [formula(x, slots) for x in call.numbers]))
