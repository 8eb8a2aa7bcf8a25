"""A loop over time whose inputs and outputs are laid out beforehand, so that it needs no tape and no allocation.

Tensors are time-major: step `t` has the rows from `starts[t]` to `starts[t + 1]`. For sequences sorted by length
those rows dwindle as sequences end, and so do the states, with no padding.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from headrace.graph.closed import Graph, nested, parameter
from headrace.graph.core import Array, Multiple, Value, measured_in
from headrace.graph.elementwise import Elementwise, iota
from headrace.graph.facts import current_facts, require, shapes_equal
from headrace.graph.reductions import Contract
from headrace.graph.scan_hoisting import hoist_row_work
from headrace.graph.views import reshape
from headrace.sizes import Shape, Size, Symbol, symbols_of

if TYPE_CHECKING:
    from headrace.graph.interpreter import Interpreter

_SLOW_FUNCTIONS = {Elementwise(name) for name in ("tanh", "exp", "erf", "divide")}

Step = Callable[[Symbol, list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]
"""From the time, the states and this step's part of each input, to the next states and this step's outputs."""


@dataclass(frozen=True)
class Schedule:
    time: Symbol
    rows: Symbol | None
    """How many rows the step in hand has. With None there is one for each step, and the body does not see that axis."""
    total: Size
    backwards: bool = False

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.total)

    def part(self, shape: Shape) -> Shape:
        return shape[1:] if self.rows is None else (self.rows, *shape[1:])

    def whole(self, shape: Shape) -> Shape:
        return (self.total, *(shape if self.rows is None else shape[1:]))

    def has_rows(self, x: Value) -> bool:
        return self.rows is not None and x.shape[:1] == (self.rows,)


def _with_rows(array: Array, rows: int) -> Array:
    return np.concatenate([array[:rows], np.zeros((max(rows - len(array), 0), *array.shape[1:]), array.dtype)])


@dataclass(frozen=True)
class Scan(Multiple):
    """The inputs are `starts`, the first states, the time-major tensors, and values that the body only reads.

    The results are the last states, then the time-major outputs. A state that has rows is cut, or filled with zeros,
    to the rows of each step, and at the end to those that it began with.
    """

    body: Graph
    schedule: Schedule
    states: int
    sliced: int
    saved: int
    """The last outputs are for the gradient: each state that has rows as it entered the step, and costly values."""

    @property
    def symbols(self) -> frozenset[Symbol]:
        return (self.body.symbols - {self.schedule.time, self.schedule.rows}) | self.schedule.symbols

    def run(self, interpreter: Interpreter, starts: Array, *inputs: Array) -> list[Array]:
        schedule, first = self.schedule, inputs[: self.states]
        sliced, fixed = inputs[self.states :][: self.sliced], inputs[self.states + self.sliced :]
        states, stacks = list(first), [interpreter.zeros(*each) for each in self.types[self.states :]]
        shrinks = [schedule.has_rows(state) for state in self.body.inputs[: self.states]]
        for time in range(len(starts) - 1)[:: -1 if schedule.backwards else 1]:
            inner, rows = interpreter.nested(), int(starts[time + 1] - starts[time])
            inner.sizes.update({schedule.time: time} | ({} if schedule.rows is None else {schedule.rows: rows}))
            part = time if schedule.rows is None else slice(starts[time], starts[time + 1])
            states = [_with_rows(state, rows) if cut else state for state, cut in zip(states, shrinks)]
            outputs = inner.run(self.body, [*states, *(np.asarray(x[part]) for x in sliced), *fixed])
            states = outputs[: self.states]
            for stack, output in zip(stacks, outputs[self.states :]):
                stack[part] = output
        return [
            *(_with_rows(state, len(old)) if cut else state for state, old, cut in zip(states, first, shrinks)),
            *stacks,
        ]

    def gradient(
        self, cotangents: dict[int, Value], out: Value, starts: Value, *inputs: Value
    ) -> Sequence[Value | None]:
        from headrace.graph.scan_gradient import Backward  # which is itself a scan

        return None, *Backward(self, cotangents, self.results(out), starts, inputs).gradients()


def scan(
    step: Step, states: Sequence[Value], inputs: Sequence[Value], starts: Value | None = None
) -> tuple[list[Value], list[Value]]:
    """Run `step` over the first axis of `inputs`. Returns the last states and the stacked outputs.

    With `starts`, a step has the rows between two of them, and no more than the step before; each state then has a row
    for each row of the first step, or more. Without, a step has one element of each input.
    """
    facts, total = current_facts(), inputs[0].shape[:1]
    require(
        len(total) == 1 and all(shapes_equal(x.shape[:1], total) for x in inputs),
        f"the inputs {list(inputs)} differ in length",
    )
    schedule = Schedule(facts.new_symbol(), None if starts is None else facts.new_symbol(), total[0])
    shapes = [x.shape if starts is None else schedule.part(x.shape) for x in states]
    return scan_with(step, schedule, iota([total[0] + 1], 0) if starts is None else starts, states, shapes, inputs)


def scan_with(
    step: Step,
    schedule: Schedule,
    starts: Value,
    first: Sequence[Value],
    shapes: Sequence[Shape],
    inputs: Sequence[Value],
) -> tuple[list[Value], list[Value]]:
    with nested(hoist=True) as close:
        states = [parameter(shape, x.dtype) for shape, x in zip(shapes, first)]
        parts = [parameter(schedule.part(x.shape), x.dtype) for x in inputs]
        following, outputs = step(schedule.time, states, parts)
        for old, new in zip(states, following, strict=True):
            require(
                old.dtype == new.dtype and shapes_equal(old.shape, new.shape),
                f"a step turns the state {old} into {new}",
            )
        following = [reshape(new, old.shape) for old, new in zip(states, following)]
        outputs = [_as_part(output, schedule) for output in outputs]
        body, captured = close([*states, *parts], [*following, *outputs])
    if schedule.rows is not None and not schedule.backwards:
        body, inputs, captured = hoist_row_work(body, len(states), inputs, captured, schedule.time, schedule.rows)
    # Whichever of these the gradient turns out not to read are dropped by the compiler.
    costly = [_with_additions(value, body) for value in body.values if isinstance(value.op, Contract)]
    costly += [value for value in body.values if value.op in _SLOW_FUNCTIONS]
    saved = [value for value in dict.fromkeys(costly) if can_stack(value, schedule, body.measures)]
    saved = [*(state for state in states if schedule.rows is None or schedule.has_rows(state)), *saved]
    body = replace(body, outputs=[*body.outputs, *saved])
    types = [(x.shape, x.dtype) for x in first] + [(schedule.whole(x.shape), x.dtype) for x in (*outputs, *saved)]
    op = Scan(tuple(types), body, schedule, len(states), len(inputs), len(saved))
    results = op.results(op(starts, *first, *inputs, *captured))
    unchanged = dict(zip(parts, inputs))
    return results[: len(states)], [
        unchanged.get(output, stack) for output, stack in zip(outputs, results[len(states) :])
    ]


def _with_additions(product: Value, body: Graph) -> Value:
    """The whole sum that `product` is only a term of."""
    while True:
        users = [value for value in body.values if product in value.inputs]
        if len(users) != 1 or users[0].op != Elementwise("add") or product in body.outputs:
            return product
        product = users[0]


def _as_part(output: Value, schedule: Schedule) -> Value:
    if schedule.rows is not None:
        output = reshape(output, (schedule.rows, *output.shape[1:]))
    require(
        can_stack(output, schedule, current_facts().findings.measures),
        f"the shape of the output {output} varies from step to step",
    )
    return output


def can_stack(x: Value, schedule: Schedule, local: Container[Symbol]) -> bool:
    """Whether all the steps' values of `x` can lie in one time-major tensor."""
    rest = measured_in(*schedule.whole(x.shape))
    varies = any(symbol in local or symbol in (schedule.time, schedule.rows) for symbol in rest)
    return not varies and (schedule.rows is None or schedule.has_rows(x))
