"""Readies a graph and the bodies of its loops: scans become loops, all is simplified, and what is unused goes."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from headrace import graph as g
from headrace.compiler.permutations import lower_permutations
from headrace.compiler.simplify import simplify
from headrace.compiler.sums import add_pads_in_pairs
from headrace.graph import Value
from headrace.graph.closed import Graph, parameter
from headrace.graph.core import Measured, Result
from headrace.graph.facts import SizeCheck
from headrace.graph.loops import Loop
from headrace.graph.rewrite import Merger, replace_values
from headrace.graph.scans import Scan
from headrace.sizes import Size, Symbol, smallest

_SCAN_COUNTERS = 3
"""A scan's loop carries a flag, the steps taken and the rows of the last, and then the states."""


def prepare(graph: Graph) -> Graph:
    return _pruned(_simplified(graph))


def _simplified(graph: Graph) -> Graph:
    measures = dict(graph.measures)
    expanded: dict[Value, list[Value]] = {}

    def expand_scan(value: Value) -> Value | None:
        if not isinstance(value.op, Result) or not isinstance(scan := value.inputs[0].op, Scan):
            return None
        if value.inputs[0] not in expanded:
            expanded[value.inputs[0]] = _as_loop(scan, value.inputs[0], measures)
        return expanded[value.inputs[0]][value.op.position]

    graph = graph.rewritten(Merger(expand_scan))
    new = {symbol: value for symbol, value in measures.items() if symbol in graph.symbols}
    graph = replace(graph, measures={**graph.measures, **new}).rewritten(
        lambda values: simplify(lower_permutations(simplify(add_pads_in_pairs(values))))
    )
    ops = {
        value.op: replace(value.op, body=_simplified(value.op.body))
        for value in graph.values
        if isinstance(value.op, Loop)
    }
    return (
        graph.rewritten(Merger(lambda value: replace(value, op=ops[value.op]) if value.op in ops else None))
        if ops
        else graph
    )


def _with_rows(x: Value, rows: Size) -> Value:
    kept = smallest(x.shape[0], rows)
    return g.pad(g.slice_axis(x, 0, 0, kept), [(0, rows - kept)] + [(0, 0)] * (x.rank - 1))


def _as_loop(op: Scan, node: Value, measures: dict[Symbol, Value]) -> list[Value]:
    """The scan's results. Adds to `measures` what they need."""
    schedule, (starts, *inputs) = op.schedule, node.inputs
    start, before, after = (
        Measured(f"{schedule.time}_{name}{'_back' * schedule.backwards}")
        for name in ("start", "rows_before", "rows_after")
    )
    steps, ragged = starts.shape[0] - 1, [schedule.has_rows(state) for state in op.body.inputs[: op.states]]
    first_rows = next((x.shape[0] for x, has_rows in zip(inputs, ragged) if has_rows), 0)

    def with_leading(size: Size, like: Value, has_rows: bool) -> tuple[tuple[Size, ...], Any]:
        return (size, *like.shape[1:]) if has_rows else like.shape, like.dtype

    flag, taken, rows_before = parameter((), g.BOOL), parameter((), g.INT64), parameter((), g.INT64)
    states = [parameter(*with_leading(before, x, has_rows)) for x, has_rows in zip(inputs, ragged)]
    table, *whole = (parameter(x.shape, x.dtype) for x in (starts, *inputs[op.states :]))
    time = g.as_value(steps - 1, g.INT64) - taken if schedule.backwards else taken
    local = {schedule.time: time, before: rows_before}
    checks = list(op.body.checks)
    if schedule.rows is None:
        rows: Size = 1
        checks.append(SizeCheck(schedule.time, 0, node.site))  # keeps its measure for the stacks, if no input needs it
        given = states + [g.reshape(g.slice_axis(x, 0, schedule.time, 1), x.shape[1:]) for x in whole[: op.sliced]]
    else:
        rows, bounds = schedule.rows, [g.reshape(g.take_rows(table, g.reshape(time + k, (1,))), ()) for k in (0, 1)]
        local |= {start: bounds[0], schedule.rows: bounds[1] - bounds[0]}
        resize: Callable[[Value], Value] = (
            (lambda x: _with_rows(x, rows)) if schedule.backwards else (lambda x: g.slice_axis(x, 0, 0, rows))
        )
        given = [resize(x) if has_rows else x for x, has_rows in zip(states, ragged)]
        given += [g.slice_axis(x, 0, start, rows) for x in whole[: op.sliced]]
        checks += [SizeCheck(before, rows, node.site)] if any(ragged) and not schedule.backwards else []

    step = op.body.rewritten(
        lambda values: replace_values(values, dict(zip(op.body.inputs, given + whole[op.sliced :])))
    )
    stacked = [g.reshape(x, (1, *x.shape)) if schedule.rows is None else x for x in step.outputs[op.states :]]
    outputs = [taken + 1 < steps, taken + 1, g.as_value(rows, g.INT64), *step.outputs[: op.states], *stacked]
    body = Graph([flag, taken, rows_before, *states, table, *whole], outputs, {**step.measures, **local}, checks)

    types = [(x.shape, x.dtype) for x in (flag, taken, rows_before)] + [
        with_leading(after, *each) for each in zip(inputs, ragged)
    ]
    loop = Loop(
        (*types, *op.types[op.states :]), body, (schedule.time if schedule.rows is None else start,) * len(stacked)
    )
    counters = g.as_value(steps, g.INT64) > 0, g.as_value(0, g.INT64), g.as_value(first_rows, g.INT64)
    first = [
        _with_rows(x, first_rows) if has_rows and x.shape[0] != first_rows else x for x, has_rows in zip(inputs, ragged)
    ]
    results = loop.results(replace(loop(*counters, *first, starts, *inputs[op.states :]), site=node.site))
    measures[after], results = results[_SCAN_COUNTERS - 1], results[_SCAN_COUNTERS:]
    last = [
        _with_rows(result, x.shape[0]) if has_rows else result for result, x, has_rows in zip(results, inputs, ragged)
    ]
    return last + results[op.states :]


def _pruned(graph: Graph) -> Graph:
    """Drops the results of loops that nothing uses, such as a tape with no gradient, and all that fed only them."""
    live = {*graph.outputs, *(graph.measures[symbol] for symbol in graph.checked_symbols if symbol in graph.measures)}
    used: dict[Value, set[int]] = defaultdict(set)
    smaller: dict[Value, tuple[Value, list[int]]] = {}
    for value in reversed(graph.values):
        if value not in live:
            continue
        if isinstance(value.op, Result):
            used[value.inputs[0]].add(value.op.position)
        if isinstance(value.op, Loop):
            smaller[value] = _pruned_loop(value.op, value, used[value])
        live.update(graph.sources(smaller[value][0] if value in smaller else value))
    if not smaller:
        return graph

    new: dict[Value, Value] = {}
    for value in filter(live.__contains__, graph.values):
        node = smaller[value][0] if value in smaller else value
        if isinstance(value.op, Result) and value.inputs[0] in smaller:
            node = replace(value, op=replace(value.op, position=smaller[value.inputs[0]][1].index(value.op.position)))
        new[value] = replace(node, inputs=tuple(new[source] for source in node.inputs))
    measures = {symbol: new[value] for symbol, value in graph.measures.items() if value in new}
    return replace(graph, outputs=[new[output] for output in graph.outputs], measures=measures)


def _pruned_loop(op: Loop, node: Value, used: Collection[int]) -> tuple[Value, list[int]]:
    """The smaller loop, and the old positions of its results."""
    kept = sorted({0, *used})
    while True:
        starts = tuple(op.starts[position - op.carried] for position in kept if position >= op.carried)
        checks = [*op.body.checks, *(SizeCheck(start, 0, node.site) for start in set(starts))]  # keeps their measures
        body = _pruned(replace(op.body, outputs=[op.body.outputs[position] for position in kept], checks=checks))
        reached = {value.op for value in body.values}
        read = [position for position, each in enumerate(body.inputs) if each.op in reached]
        needed = sorted({*kept, *(position for position in read if position < op.carried)})
        if needed == kept:
            break
        kept = needed
    inputs = sorted({*read, *(position for position in kept if position < op.carried)})
    body = replace(body, inputs=[body.inputs[position] for position in inputs])
    loop = Loop(tuple(op.types[position] for position in kept), body, starts)
    return replace(node, op=loop, inputs=tuple(node.inputs[position] for position in inputs)), kept
