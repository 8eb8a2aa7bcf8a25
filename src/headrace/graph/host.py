"""Calling Python from a graph. It stops the step and holds the GIL, so it is for nothing hot."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from headrace.graph.core import INT64, Array, Multiple, Value
from headrace.graph.measuring import measure
from headrace.graph.views import slice_axis
from headrace.runtime.host import Constants, HostFunction, call, host_function, name_of
from headrace.sizes import Size, Symbol, symbols_of

HostType: TypeAlias = tuple[Sequence[Size | None], DTypeLike]

_tickets = count()
_held: dict[int, Sequence[Array]] = {}


@dataclass(frozen=True)
class HostCall(Multiple):
    function: str
    constants: Constants

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(*(size for shape, _ in self.types for size in shape))

    def evaluate(self, *inputs: Array) -> Any:
        results = call(self.function, inputs, self.constants)
        return [np.asarray(result, dtype) for result, (_, dtype) in zip(results, self.types, strict=True)]


def host_call(
    function: HostFunction, inputs: Sequence[Value], outputs: Sequence[HostType], **constants: Any
) -> list[Value]:
    """`function` is a `host_function`, and must return arrays of those shapes. A size of None is whatever it returns.

    Like any value, the call is dropped if nothing needs it, and merged with an equal one. No gradient flows.
    """
    unknown = tuple((at, axis) for at, (shape, _) in enumerate(outputs) for axis, k in enumerate(shape) if k is None)
    if unknown:
        # Memory can be found only once the sizes are known, so the results wait in Python until then.
        held = {"name": name_of(function), "given": tuple(constants.items()), "unknown": unknown}
        [receipt] = host_call(_hold, inputs, [((1 + len(unknown),), INT64)], **held)
        function, inputs, constants = _collect, [receipt], {}
    sizes = (measure(slice_axis(inputs[0], 0, position, 1)) for position in count(1))
    types = tuple((tuple(next(sizes) if k is None else k for k in shape), np.dtype(dtype)) for shape, dtype in outputs)
    op = HostCall(types, name_of(function), tuple(constants.items()))
    return op.results(op(*inputs))


@host_function
def _hold(*inputs: Array, name: str, given: Constants, unknown: Sequence[tuple[int, int]]) -> list[Array]:
    results = _held[ticket := next(_tickets)] = call(name, inputs, given)
    return [np.array([ticket, *(results[position].shape[axis] for position, axis in unknown)])]


@host_function
def _collect(receipt: Array) -> Sequence[Array]:
    return _held.pop(int(receipt[0]))
