"""Evaluates a graph with NumPy. It is the reference for compiled code, and runs programs that run once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.errors import OperandError
from headrace.graph.closed import Graph
from headrace.graph.core import Array, DType, Multiple, Value, building
from headrace.graph.deferred import computed, deferred
from headrace.graph.facts import SizeCheck
from headrace.graph.heap import Heap
from headrace.graph.measuring import LARGEST_SIZE
from headrace.graph.sources import Input
from headrace.sizes import Shape, Symbol, evaluate, symbols_of


class Interpreter:
    def __init__(self, sizes: Mapping[Symbol, int], heap: Heap) -> None:
        self.sizes, self.heap = dict(sizes), heap

    def nested(self) -> Interpreter:
        return Interpreter(self.sizes, self.heap)

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        return np.zeros([evaluate(size, self.sizes) for size in shape], dtype)

    def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        given = {value.op: array for value, array in zip(graph.inputs, inputs, strict=True)}
        last_use = {source: value for value in graph.values for source in value.inputs} | dict.fromkeys(graph.outputs)
        measured: dict[Value, list[Symbol]] = defaultdict(list)
        for symbol, value in graph.measures.items():
            measured[value].append(symbol)
            self.sizes.pop(symbol, None)

        arrays: dict[Value, Any] = {}
        checks, outputs = self._check(graph.checks), set(graph.outputs)
        for value in graph.values:
            with building(value.site):
                is_given = isinstance(value.op, Input)
                result = np.asarray(given[value.op], value.dtype) if is_given else self._result(value, arrays)
                arrays[value] = computed(result) if value in outputs else result
                if value in measured:
                    if not 0 <= int(result) < LARGEST_SIZE:
                        raise OperandError(f"a size came out as {int(result)}")
                    self.sizes.update(dict.fromkeys(measured[value], int(result)))
            if value in measured:
                checks = self._check(checks)
            for source in set(value.inputs):
                if last_use[source] is value:
                    del arrays[source]
        return [arrays[output] for output in graph.outputs]

    def _result(self, value: Value, arrays: Mapping[Value, Any]) -> Any:
        operands = [arrays[x] for x in value.inputs]
        if (later := deferred(value, operands)) is not None:
            return later
        result = value.op.run(self, *map(computed, operands))
        return result if isinstance(value.op, Multiple) else np.asarray(result, value.dtype)

    def _check(self, checks: Sequence[SizeCheck]) -> list[SizeCheck]:
        """Make those that can be made by now, and return the others."""
        waiting = []
        for check in checks:
            if not symbols_of(check.larger, check.smaller) <= self.sizes.keys():
                waiting.append(check)
            elif (larger := evaluate(check.larger, self.sizes)) < (smaller := evaluate(check.smaller, self.sizes)):
                message = f"sizes that come from the data do not fit each other: {larger} and {smaller}"
                raise check.site.origin.error(f"{check.site.subject}: {message}")
        return waiting


def interpret(graph: Graph, inputs: Sequence[Array], sizes: Mapping[Symbol, int] | None = None) -> list[Array]:
    """The results may be views of the inputs or of each other."""
    with np.errstate(all="ignore"):
        return Interpreter(sizes or {}, Heap()).run(graph, inputs)
