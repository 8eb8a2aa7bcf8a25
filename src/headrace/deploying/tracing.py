"""Tracing a model for one example of its inputs' shapes, as `headrace.load` would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from headrace.compiler import Computation
from headrace.deploying.refusals import require_no_tables, require_self_contained
from headrace.errors import Origin
from headrace.execution.dataflow import RANDOM_STATE, analyse, offsets_name
from headrace.execution.first_values import first_value
from headrace.execution.native import NativeStep
from headrace.execution.sequences import Sequences
from headrace.graph import INT64
from headrace.inference.fixed_point import with_codes_marked
from headrace.inference.tracing import trace_declared
from headrace.inference.trained import Port, Trained, offsets_names
from headrace.runtime.scope import Array
from headrace.sizes import Size, Symbol, evaluate

Example = tuple[tuple[int, ...], ...]
"""A shape for each input."""


class Axis(NamedTuple):
    input: int
    number: int


@dataclass(frozen=True)
class Variant:
    """The model, for the sizes that pass the guards of a computation."""

    computation: Computation
    """It changes nothing, and its outputs are the library's, labelled by their fetch and level."""
    inputs: Sequence[int | Array]
    """For each input of the graph: which of the library's it is, or else its contents."""
    sizes: dict[Symbol, Axis | int]
    """Where each symbol's value comes from."""
    example: Example

    def bindings(self, example: Example) -> dict[Symbol, int]:
        return {x: at if isinstance(at, int) else example[at.input][at.number] for x, at in self.sizes.items()}

    def broken_guard(self, example: Example) -> Size | None:
        """The first. If there is none, it serves `example`."""
        bindings = self.bindings(example)
        return next((guard for guard in self.computation.guards if evaluate(guard, bindings) < 0), None)

    def size_of(self, axis: Axis) -> Size:
        """As it was traced: a constant, or another axis's symbol, if the guards leave no choice."""
        return next(
            value.shape[axis.number]
            for value, source in zip(self.computation.graph.inputs, self.inputs)
            if isinstance(source, int) and source == axis.input
        )


class Tracer:
    def __init__(self, trained: Trained) -> None:
        self.trained = trained
        blocks = with_codes_marked(trained).blocks
        flow = analyse(blocks[0], trained.input_names, trained.output_names, blocks[1:])
        require_no_tables(flow)
        self._flow = flow
        self.inputs: list[Port] = []
        self._sources: dict[str, int | Array] = {}
        for port in trained.inputs:
            levels = [Port(name, INT64, (-1,), 0) for name in offsets_names(port.name, port.lod_level)]
            numbers = range(len(self.inputs), len(self.inputs) + 1 + len(levels))
            self.inputs += [port._replace(shape=(-1, *port.shape[1:])) if levels else port, *levels]
            self._add(port.name, numbers)
        for name in flow.reads:
            rows, offsets = self._stored(name)
            self._add(name, [rows, *(np.asarray(level, INT64) for level in offsets)])

    def _add(self, name: str, parts: Sequence[int | Array]) -> None:
        """A tensor, and then its levels of offsets."""
        depth = len(parts) - 1
        self._sources.update(zip([name, *(offsets_name(name, level) for level in range(depth))], parts))
        if depth:
            self._flow = replace(self._flow, levels=(*self._flow.levels, (name, depth)))

    def _stored(self, name: str) -> Sequences:
        if name == RANDOM_STATE:  # a model whose outputs depend on it is refused
            return Sequences(np.zeros(2, INT64), [])
        if (tensor := self.trained.scope.find(name)) is not None and tensor.storage is not None:
            return Sequences(tensor.storage.array, tensor.offsets)
        if (first := first_value(self._flow.vars[name], self._flow.first_reader(name))) is None:
            raise Origin(self.trained.source).error(f"the persistable variable {name} has no value")
        return first

    @cached_property
    def guess(self) -> Example:
        """Shapes that the model takes."""
        traced = trace_declared(self.trained, lambda *_: None)
        shapes = (shape for each in traced.given for shape in (each.shape, *((count + 1,) for count in each.counts)))
        return tuple(tuple(evaluate(size, traced.example) for size in shape) for shape in shapes)

    def variant(self, example: Example) -> Variant:
        """Raises ProgramError if the model does not take those shapes, or cannot be exported."""
        sources = [self._sources[name] for name in self._flow.inputs]
        signature = [(self.inputs[x].dtype, example[x]) if isinstance(x, int) else (x.dtype, x.shape) for x in sources]
        step = NativeStep(self._flow)
        whole = step.computation(signature)
        fetched = {
            label: value
            for label, value in zip(whole.destinations, whole.graph.outputs)
            if isinstance(label, tuple) and isinstance(label[0], int)
        }
        graph = replace(whole.graph, outputs=list(fetched.values()))
        require_self_contained(self._flow, whole, graph)
        steady = [value for value, source in zip(graph.inputs, sources) if not isinstance(source, int)]
        axes = ((sources[position], axis) for position, axis in step.varying_axes(signature))
        sizes = (Axis(source, axis) if isinstance(source, int) else source.shape[axis] for source, axis in axes)
        computation = replace(whole, graph=graph, destinations=list(fetched), steady=steady)
        return Variant(computation, sources, dict(zip(whole.symbols, sizes)), example)
