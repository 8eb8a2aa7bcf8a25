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
from headrace.traversal import post_order

_BLOCK_ELEMENTS = 1 << 15


class Deferred:
    def __init__(self, value: Value, operands: Sequence[Deferred | Array]) -> None:
        self._value, self._operands = value, operands
        self.shape: tuple[int, ...] = operands[0].shape
        self._array: Array | None = None

    @staticmethod
    def suits(value: Value, operands: Sequence[Deferred | Array]) -> bool:
        return isinstance(value.op, Elementwise | Cast) and math.prod(operands[0].shape) > 2 * _BLOCK_ELEMENTS

    def array(self) -> Array:
        if self._array is None:
            steps = post_order([self], lambda step: step._earlier)
            last_uses = {earlier: step for step in steps for earlier in step._earlier}
            array = np.empty(self.shape, self._value.dtype)
            count = max(_BLOCK_ELEMENTS // math.prod(self.shape[1:]), 1)
            for rows in (slice(start, start + count) for start in range(0, len(array), count)):
                known: dict[Deferred, Array] = {}
                for step in steps:
                    known[step] = step._evaluate(rows, known)
                    known = {each: block for each, block in known.items() if last_uses.get(each) is not step}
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


def computed(result: Any) -> Any:
    return result.array() if isinstance(result, Deferred) else result
