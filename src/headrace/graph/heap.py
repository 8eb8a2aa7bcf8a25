"""Tensors kept until the end of the step, and found again by handle. Lists and the tapes of loops are made of them.

A handle is an int64 count of bytes, a multiple of 8 and never 0. It must not come from a user: reads are not checked.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from headrace.graph.core import INT64, Array, DType, Primitive, Type, Value
from headrace.sizes import Shape, evaluate

if TYPE_CHECKING:
    from headrace.graph.interpreter import Interpreter


class Heap:
    """The interpreter's."""

    def __init__(self) -> None:
        self.memory, self.used = np.zeros(1024, np.uint8), 8

    def keep(self, array: Array) -> int:
        handle, self.used = self.used, self.used + array.nbytes + 8 - array.nbytes % 8
        if self.used > len(self.memory):
            self.memory = np.concatenate([self.memory, np.zeros(self.used, np.uint8)])
        self.memory[handle : handle + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
        return handle


@dataclass(frozen=True)
class Keep(Primitive):
    """The handle of a row-major copy."""

    def infer(self, x: Value) -> Type:
        return (), INT64

    def run(self, interpreter: Interpreter, x: Array) -> int:
        return interpreter.heap.keep(x)


@dataclass(frozen=True)
class Recall(Primitive):
    """The tensor of `shape` at each handle. A handle may be moved on by whole elements, to reach part of one."""

    shape: Shape
    dtype: DType

    def infer(self, handles: Value) -> Type:
        assert handles.dtype == INT64
        return handles.shape + self.shape, self.dtype

    def run(self, interpreter: Interpreter, handles: Array) -> Array:
        shape = tuple(evaluate(size, interpreter.sizes) for size in self.shape)
        positions = np.add.outer(handles // self.dtype.itemsize, np.arange(np.prod(shape, dtype=int)))
        return np.asarray(interpreter.heap.memory.view(self.dtype)[positions]).reshape(handles.shape + shape)


@dataclass(frozen=True)
class HeapWords(Primitive):
    """The whole heap as int64, for a routine to follow handles in. It holds all that its input leads to."""

    def infer(self, handle: Value) -> Type:
        return (1 << 56,), INT64

    def run(self, interpreter: Interpreter, handle: Array) -> Array:
        return interpreter.heap.memory.view(INT64)


def keep(x: Value) -> Value:
    return Keep()(x)


def recall(handles: Value, shape: Shape, dtype: DType) -> Value:
    return Recall(shape, dtype)(handles)


def heap_words(handle: Value) -> Value:
    return HeapWords()(handle)
