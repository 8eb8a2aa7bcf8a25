"""Elementwise work on large arrays, which the interpreter puts off and then does a cacheful at a time.

Random numbers for a large model's weights take dozens of NumPy calls each, which would all go through memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.graph.core import Array, Value
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.sources import Iota
from headrace.graph.views import Reshape
from headrace.traversal import post_order

_BLOCK_ELEMENTS = 1 << 15
_LARGEST_AT_ONCE = 2 * _BLOCK_ELEMENTS


class Deferred:
    def __init__(self, value: Value, operands: Sequence[Deferred | Array]) -> None:
        self._value, self._operands = value, operands
        self.shape: tuple[int, ...] = operands[0].shape
        self._array: Array | None = None

    def array(self) -> Array:
        if self._array is None:
            steps = post_order([self], lambda step: step._earlier)
            last_uses = {earlier: step for step in steps for earlier in step._earlier}
            spent = {step: {each for each in step._earlier if last_uses[each] is step} for step in steps}
            array = np.empty(self.shape, self._value.dtype)
            count = max(_BLOCK_ELEMENTS // math.prod(self.shape[1:]), 1)
            for rows in (slice(start, start + count) for start in range(0, len(array), count)):
                known: dict[Deferred, Array] = {}
                for step in steps:
                    known[step] = step._evaluate(rows, known)
                    for each in spent[step]:
                        del known[each]
                array[rows] = known[self]
            self._array, self._operands = array, ()
        return self._array

    @property
    def _earlier(self) -> list[Deferred]:
        return [operand for operand in self._operands if isinstance(operand, Deferred)]

    def _evaluate(self, rows: slice, known: dict[Deferred, Array]) -> Array:
        if self._array is not None:
            return self._array[rows]
        operands = [known[x] if isinstance(x, Deferred) else x[rows] for x in self._operands]
        return np.asarray(self._value.op.evaluate(*operands), self._value.dtype)


class Counted(Deferred):
    """0, 1, 2 and so on, in any shape."""

    def __init__(self, value: Value, shape: tuple[int, ...]) -> None:
        self._value, self._operands, self.shape, self._array = value, (), shape, None

    def _evaluate(self, rows: slice, known: dict[Deferred, Array]) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        width = math.prod(self.shape[1:])
        return np.arange(start * width, stop * width, dtype=self._value.dtype).reshape(-1, *self.shape[1:])


def deferred(value: Value, operands: Sequence[Deferred | Array]) -> Deferred | None:
    """None if it is better computed at once."""
    if isinstance(value.op, Elementwise | Cast):
        return Deferred(value, operands) if math.prod(operands[0].shape) > _LARGEST_AT_ONCE else None
    if isinstance(value.op, Iota) or (isinstance(value.op, Reshape) and isinstance(operands[0], Counted)):
        shape = tuple(size for size in value.shape if isinstance(size, int))
        if shape == value.shape and math.prod(shape) > _LARGEST_AT_ONCE:
            return Counted(value, shape)
    return None


def computed(result: Any) -> Any:
    return result.array() if isinstance(result, Deferred) else result
