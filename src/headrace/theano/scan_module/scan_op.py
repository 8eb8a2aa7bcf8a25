"""The node of a loop."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.branches import Branch
from headrace.graph.facts import current_facts
from headrace.sizes import Shape, Size, Symbol, smallest, symbols_of
from headrace.theano.gof.graph import Apply, Variable
from headrace.theano.gof.op import Native
from headrace.theano.lowering.nodes import key_of
from headrace.theano.lowering.subgraphs import Subgraph
from headrace.theano.lowering.traced import apply
from headrace.theano.tensor.shapes import size_from


class _MeasuredInTheStep(Exception):
    """An output has a size that is not known before the loop."""


@dataclass(eq=False, repr=False)
class Scan(Native):
    """Its inputs are the most steps, sequences, first states and what the steps only read. Its outputs are the last
    states, the stacked outputs of the steps, and how many there were.

    `step` takes a row of each sequence, the states and what is only read. It gives the next states, its outputs and, if
    it `may_stop`, whether this is the last step.
    """

    runs_a_loop = True

    step: Subgraph
    sequences: int
    states: int
    newest: dict[int, int]
    """For each output that is fed back, the state that holds its latest value."""
    may_stop: bool
    truncation: int
    """Gradients pass through only so many last steps, or through all if it is negative."""

    @cached_property
    def key(self) -> str:
        return key_of("scan", self.step.key, self.sequences, self.states, self.newest, self.may_stop, self.truncation)

    def __repr__(self) -> str:
        return "scan"

    def last_of(self, stacked: Any) -> Variable | None:
        """`stacked[-1]`, without the stack."""
        if (state := self.newest.get(stacked.index - self.states)) is None:
            return None
        last, steps = stacked.owner.outputs[state], stacked.owner.outputs[-1]
        return apply(_last_step, [last, steps], last.dtype, last.broadcastable)

    def trace(self, node: Apply, *given: Value) -> Sequence[Value]:
        most, *inputs = given
        sequences, rest = inputs[: self.sequences], inputs[self.sequences :]
        states, fixed = rest[: self.states], rest[self.states :]
        most = g.cast(most, g.INT64)
        count = size_from(g.check(most, most >= 0, "n_steps is {value}, and cannot be negative"))
        for at, each in enumerate(sequences):
            g.require(g.size_at_least(each.shape[0], count), f"sequence {at}, {each}, is too short for {count} steps")
        if self.may_stop:
            count = self._steps_taken(count, sequences, states, fixed)
        late = count if self.truncation < 0 else smallest(count, self.truncation)
        if late == count:
            states, stacks = self._run(0, count, sequences, states, fixed)
        else:
            early, before = self._run(
                0, count - late, *([g.stop_gradient(x) for x in each] for each in (sequences, states, fixed))
            )
            is_cut = g.as_value(count - late, g.INT64) > 0
            states = [g.where(is_cut, g.stop_gradient(new), first) for new, first in zip(early, states)]
            states, after = self._run(count - late, late, sequences, states, fixed)
            stacks = [g.concat([g.stop_gradient(a), b], 0) for a, b in zip(before, after)]
        return [*states, *stacks, g.as_value(count, g.INT64)]

    def _run(
        self, start: Size, count: Size, sequences: Sequence[Value], states: Sequence[Value], fixed: Sequence[Value]
    ) -> tuple[list[Value], list[Value]]:
        if count == 0:
            rows = [g.full(each.shape[1:], 0, each.dtype) for each in sequences]
            blanks = Branch(partial(self.step.trace, [*rows, *states, *fixed])).blanks()
            outputs = blanks[self.states : len(blanks) - self.may_stop]
            return list(states), [g.full([0, *each.shape], 0, each.dtype) for each in outputs]
        rows = [each if count == each.shape[0] else g.slice_axis(each, 0, start, count) for each in sequences]
        rows.append(g.iota([count], 0))
        if not self._calls_python_for_shapes():
            with suppress(_MeasuredInTheStep):
                return g.scan(partial(self._advance, fixed, None), states, rows)
        return g.scan(partial(self._advance, fixed, self._probed_shapes(sequences, states, fixed)), states, rows)

    def _calls_python_for_shapes(self) -> bool:
        ops = (node.op for node in self.step.nodes if any(not all(x.type.broadcastable) for x in node.outputs))
        return any(
            op._calls_python_for_shapes()
            if isinstance(op, Scan)
            else not (isinstance(op, Native) or op.passes_inputs_on or op.keeps_shapes)
            for op in ops
        )

    def _probed_shapes(
        self, sequences: Sequence[Value], states: Sequence[Value], fixed: Sequence[Value]
    ) -> dict[int, Shape]:
        """Where only a step can tell the sizes that a stack needs, as of `x[t : t + 3]`, the first runs twice."""
        outputs = self.step.outputs[self.states : len(self.step.outputs) - self.may_stop]
        unknown = [at for at, each in enumerate(outputs) if at not in self.newest and each.type.ndim]
        if not unknown:
            return {}
        for each in sequences:
            g.require(g.size_at_least(each.shape[0], 1), "with no steps, the shapes of this scan's outputs are unknown")
        rows = [g.reshape(g.slice_axis(each, 0, 0, 1), each.shape[1:]) for each in sequences]
        results = self.step.trace([*rows, *states, *fixed])
        return {at: results[self.states + at].shape for at in unknown}

    def _advance(
        self,
        fixed: Sequence[Value],
        shapes: dict[int, Shape] | None,
        time: Symbol,
        states: list[Value],
        rows: list[Value],
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        results = self.step.trace([*rows[:-1], *states, *fixed])
        outputs = results[self.states : len(results) - self.may_stop]
        for at, shape in ((shapes or {}) | {at: states[state].shape for at, state in self.newest.items()}).items():
            g.require(g.shapes_equal(outputs[at].shape, shape), f"a step gives {outputs[at]} in place of {list(shape)}")
            outputs[at] = g.reshape(outputs[at], shape)
        own = {time, *current_facts().findings.measures}
        if shapes is None and any(not own.isdisjoint(symbols_of(size)) for x in outputs for size in x.shape):
            raise _MeasuredInTheStep
        return results[: self.states], outputs

    def _steps_taken(
        self, most: Size, sequences: Sequence[Value], states: Sequence[Value], fixed: Sequence[Value]
    ) -> Size:
        """A first run only counts, so that the real one can lay out its stacks."""
        sequences, states, fixed = ([g.stop_gradient(x) for x in each] for each in (sequences, states, fixed))

        def attempt(time: Value, *now: Value) -> tuple[Value, list[Value]]:
            rows = [g.reshape(g.take_rows(each, g.reshape(time, [1])), each.shape[1:]) for each in sequences]
            *results, stops = self.step.trace([*rows, *now, *fixed])
            following = [g.reshape(new, old.shape) for new, old in zip(results, now)]
            return ~stops & (time + 1 < most), [time + 1, *following]

        zero = g.as_value(0, g.INT64)
        return g.measure(g.while_loop(zero < most, [zero, *states], attempt)[0])


def _last_step(last: Value, steps: Value) -> Value:
    g.require(g.size_at_least(g.measure(steps), 1), "a scan of no steps has no last one")
    return last
