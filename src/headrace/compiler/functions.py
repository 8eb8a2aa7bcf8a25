"""Calling a small graph from Python, as a function of arrays whose first sizes vary."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from headrace.compiler.host import backend, cached_plan, compiling
from headrace.compiler.planning import Computation, make_plan
from headrace.graph import Value
from headrace.graph.closed import traced_graph
from headrace.graph.facts import Facts, recording
from headrace.graph.sources import Input
from headrace.runtime.executable import Executable
from headrace.runtime.plan import Plan
from headrace.runtime.scope import Array, address_of
from headrace.sizes import Symbol


class Compiled:
    """A decorator. The arrays must be row-major, and are not copied: a routine may write to them."""

    def __init__(self, build: Callable[..., Sequence[Value]]) -> None:
        self._build = build
        self._loaded: dict[Hashable, Executable] = {}

    def __call__(self, *arrays: Array, **constants: Hashable) -> list[Array]:
        key = (backend().target.threads, *[(array.dtype, array.shape[1:]) for array in arrays], *constants.items())
        if (executable := self._loaded.get(key)) is None:
            name = f"{self._build.__module__}.{self._build.__name__}"
            with compiling:
                plan = cached_plan(partial(self._plan, arrays, constants), name, repr(key))
                executable = self._loaded[key] = Executable(plan, backend())
        return executable([*map(len, arrays)], [*map(address_of, arrays)])

    def _plan(self, arrays: Sequence[Array], constants: dict[str, Any]) -> Plan:
        lengths = [Symbol(f"n{number}") for number in range(len(arrays))]
        inputs = [Input(f"{length}", (length, *x.shape[1:]), x.dtype)() for length, x in zip(lengths, arrays)]
        with recording(Facts(dict(zip(lengths, map(len, arrays))))) as facts:
            graph = traced_graph(inputs, self._build(*inputs, **constants))
        assert not facts.guards and not facts.equalities, "one plan must serve all lengths"
        return make_plan(Computation(graph, range(len(graph.outputs)), lengths), backend().target, backend().compile)
