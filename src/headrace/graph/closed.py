"""Graphs with their own inputs and measures: a whole step, or the body of a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from headrace.graph.autodiff import Alias
from headrace.graph.core import DType, Measured, Result, Value, measured_in, serial_numbers, topological
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.facts import Findings, SizeCheck, current_facts
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.rewrite import replace_values
from headrace.graph.sources import Constant, Extent, Input
from headrace.graph.views import Broadcast, Concat, Reshape, Slice, Transpose
from headrace.sizes import Shape, Symbol, symbols_of
from headrace.traversal import post_order


def measures_used_by(value: Value) -> frozenset[Symbol]:
    return measured_in(*value.shape).union(symbol for symbol in value.op.symbols if isinstance(symbol, Measured))


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    measures: Mapping[Symbol, Value] = field(default_factory=dict)
    """The int64 scalar that gives each size which this graph finds out for itself."""
    checks: Sequence[SizeCheck] = ()

    def sources(self, value: Value) -> Iterable[Value]:
        return *self._measuring(measures_used_by(value) if self.measures else ()), *value.inputs

    def _measuring(self, symbols: Iterable[Symbol]) -> list[Value]:
        return [self.measures[symbol] for symbol in sorted(symbols, key=repr) if symbol in self.measures]

    @cached_property
    def checked_symbols(self) -> frozenset[Symbol]:
        return symbols_of(*(size for check in self.checks for size in (check.larger, check.smaller)))

    @cached_property
    def values(self) -> list[Value]:
        """All that it needs, each after its inputs and after the measures of its sizes."""
        return post_order([*self._measuring(self.checked_symbols), *self.outputs], self.sources)

    @cached_property
    def _all_symbols(self) -> frozenset[Symbol]:
        return self.checked_symbols.union(*(symbols_of(*value.shape) | value.op.symbols for value in self.values))

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The sizes that it takes from outside."""
        return self._all_symbols.difference(self.measures)

    def rewritten(self, rewrite: Callable[[Sequence[Value]], Sequence[Value]]) -> Graph:
        """Also drops the measures that nothing needs."""
        measured = [symbol for symbol in self.measures if symbol in self._all_symbols]
        new = rewrite([*self.outputs, *(self.measures[symbol] for symbol in measured)])
        return replace(self, outputs=new[: len(self.outputs)], measures=dict(zip(measured, new[len(self.outputs) :])))

    def inline(self, replacements: Mapping[Value, Value], wanted: Sequence[Value] = ()) -> list[Value]:
        """Its outputs, or other `wanted` values, in the graph being traced. `replacements` cover its inputs."""
        whole = replace(self, outputs=[*self.outputs, *wanted])
        # With new sources every value is new, and so belongs to whatever body is being traced.
        fresh = {value: replace(value) for value in whole.values if not value.inputs} | dict(replacements)
        copy = whole.rewritten(lambda values: replace_values(values, fresh))
        findings = current_facts().findings
        findings.measures.update(copy.measures)
        findings.checks.update(dict.fromkeys(copy.checks))
        return list(copy.outputs[len(self.outputs) :] if wanted else copy.outputs)

    def __repr__(self) -> str:
        return f"Graph({len(self.values)} values)"


def parameter(shape: Shape, dtype: DType) -> Value:
    return Input(f"parameter{next(serial_numbers)}", shape, dtype)()


def traced_graph(inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """With what has been measured and assumed so far."""
    findings = current_facts().findings
    return Graph(inputs, outputs, dict(findings.measures), tuple(findings.checks))


Close = Callable[[Sequence[Value], Sequence[Value]], tuple[Graph, list[Value]]]


@contextmanager
def nested(hoist: bool = False) -> Iterator[Close]:
    """Trace a body, which may use any earlier value.

    Yields a function from its parameters and outputs to its graph and those earlier values, which the graph takes as
    further inputs. With `hoist`, they include what the body computes from earlier values alone, if that cannot fail.
    """
    facts, began = current_facts(), next(serial_numbers)
    outer = facts.findings

    def close(parameters: Sequence[Value], outputs: Sequence[Value]) -> tuple[Graph, list[Value]]:
        body = traced_graph(parameters, outputs)
        roots = [*outputs, *body.measures.values()]
        outside: set[Value] = set()
        for value in post_order(roots, lambda value: value.inputs if value.serial > began else ()):
            # A loop is not a tensor, so what is picked from an earlier one is passed in, however late it is picked.
            is_earlier = (value.inputs[0] if isinstance(value.op, Result) else value).serial < began
            if not _is_trivial(value) and (is_earlier or (hoist and _is_invariant(value, outside))):
                outside.add(value)
        reached = post_order(roots, lambda value: () if value in outside else value.inputs)
        stand_ins = {value: parameter(value.shape, value.dtype) for value in reached if value in outside}
        body = replace(body, inputs=[*parameters, *stand_ins.values()])
        return body.rewritten(lambda values: replace_values(values, stand_ins)), list(stand_ins)

    facts.findings = Findings(known=outer.known.new_child())
    try:
        yield close
    finally:
        facts.findings = outer


def _is_invariant(value: Value, outside: set[Value]) -> bool:
    return (
        isinstance(value.op, Reshape | Transpose | Slice | Concat | Elementwise | Cast | Contract | Reduce | Alias)
        and not outside.isdisjoint(value.inputs)
        and all(source in outside or _is_trivial(source) for source in value.inputs)
        and not any(map(measures_used_by, topological([value], known=outside)))
    )


def _is_trivial(value: Value) -> bool:
    """Constants are better copied into a body than passed to it."""
    while isinstance(value.op, Broadcast | Reshape):
        value = value.inputs[0]
    return isinstance(value.op, Constant | Extent) and value.size == 1
