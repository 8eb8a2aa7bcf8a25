"""Finds the values that follow from a model's weights alone, and so can be kept from call to call."""

from collections.abc import Callable, Container, Sequence

from headrace.graph import Value
from headrace.graph.core import Multiple, Primitive, topological
from headrace.graph.heap import Keep
from headrace.graph.indexing import Check
from headrace.graph.loops import Loop
from headrace.graph.sources import Input
from headrace.sizes import symbols_of


def steady_values(outputs: Sequence[Value], roots: Sequence[Value], is_steady: Callable[[Value], bool]) -> set[Value]:
    """`is_steady` is asked about inputs."""
    values, stored = topological(outputs), set(roots)
    placed_elsewhere = set(outputs).union(*map(_taken_over, values))
    steady: set[Value] = set()
    varying: set[Value] = set()
    for value in values:
        reads_steady = not steady.isdisjoint(value.inputs)
        if isinstance(value.op, Input):
            (steady if is_steady(value) else varying).add(value)
        elif (
            isinstance(value.op, Multiple | Check)
            or value in placed_elsewhere
            or value.op.symbols
            or symbols_of(*value.shape)
            or not varying.isdisjoint(value.inputs)
            or (value in stored and not reads_steady)  # cheaper to make than to keep
        ):
            varying.add(value)
        elif reads_steady:
            steady.add(value)
    return steady


def fixed_values(outputs: Sequence[Value], steady_inputs: Container[Primitive]) -> set[Value]:
    """Those that depend on nothing but steady inputs and constants."""
    fixed: set[Value] = set()
    for value in topological(outputs):
        is_fed = isinstance(value.op, Input) and value.op not in steady_inputs
        if not (is_fed or isinstance(value.op, Multiple) or value.op.symbols) and fixed.issuperset(value.inputs):
            fixed.add(value)
    return fixed


def _taken_over(value: Value) -> Sequence[Value]:
    return (
        value.inputs[: value.op.carried]
        if isinstance(value.op, Loop)
        else value.inputs
        if isinstance(value.op, Keep)
        else ()
    )
