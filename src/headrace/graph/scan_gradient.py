"""The gradient of a scan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_letters

from headrace.graph.autodiff import add_cotangents, alias, is_differentiable, sparse_vjp
from headrace.graph.core import Value
from headrace.graph.elementwise import Elementwise, zeros_like
from headrace.graph.facts import current_facts, require
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.rewrite import replace_values
from headrace.graph.scans import Scan, can_stack, scan_with
from headrace.graph.views import Reshape, reshape
from headrace.sizes import Symbol


class Backward:
    """A scan in the other direction. It computes each step again from what was saved.

    The gradient of a weight is a sum over all the rows of all the steps. So the steps only give out its factors, and
    one large matmul follows.
    """

    def __init__(
        self, op: Scan, cotangents: dict[int, Value], results: list[Value], starts: Value, inputs: Sequence[Value]
    ) -> None:
        self.op, self.cotangents, self.results, self.starts, self.inputs = op, cotangents, results, starts, inputs
        wanted = [position for position, x in enumerate(inputs) if is_differentiable(x)]
        self.states = [position for position in wanted if position < op.states]
        self.sliced = [position for position in wanted if 0 <= position - op.states < op.sliced]
        self.fixed = [position for position in wanted if position >= op.states + op.sliced]
        self.outputs = [position for position in sorted(cotangents) if position >= op.states]
        self.summed = set(self.states)
        """The inputs with a part of their gradient in a state of the backward scan."""
        self.afterwards: list[tuple[int, Callable[[list[Value]], Value]]] = []
        """For an input's position, how to get a part of its gradient from the outputs of the backward scan."""

    def gradients(self) -> list[Value | None]:
        op, inputs = self.op, self.inputs
        first = [self.cotangents[at] if at in self.cotangents else zeros_like(inputs[at]) for at in self.states]
        first += [zeros_like(inputs[at]) for at in self.fixed]
        shapes = [op.body.inputs[at].shape for at in self.states + self.fixed]
        sliced = [
            *inputs[op.states :][: op.sliced],
            *self.results[len(op.types) - op.saved :],
            *(self.cotangents[at] for at in self.outputs),
        ]
        schedule = replace(op.schedule, backwards=not op.schedule.backwards)
        last, stacks = scan_with(self._step, schedule, self.starts, first, shapes, sliced)

        parts = [(at, total) for at, total in zip(self.states + self.fixed, last) if at in self.summed]
        gradients: dict[int, Value] = {}
        for at, part in parts + [(at, finish(stacks)) for at, finish in self.afterwards]:
            part = reshape(part, inputs[at].shape)
            gradients[at] = add_cotangents(gradients[at], part) if at in gradients else part
        return [gradients.get(at) for at in range(len(inputs))]

    def _step(self, time: Symbol, sums: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        op, body = self.op, self.op.body
        saved = dict(zip(body.outputs[len(body.outputs) - op.saved :], parts[op.sliced :]))
        require(all(state in saved for state in body.inputs[: op.states]), "this scan cannot be differentiated again")
        given = [*(saved.pop(state) for state in body.inputs[: op.states]), *parts[: op.sliced]]
        given += map(alias, self.inputs[len(given) :])
        # The saved values take the place of the costly ones only once the gradient has been traced through those.
        again = body.inline(dict(zip(body.inputs, given)), [*body.outputs, *saved])
        flowing = [
            (again[at], part)
            for at, part in zip(self.states + self.outputs, sums[: len(self.states)] + parts[op.sliced + op.saved :])
        ]
        positions = self.states + self.sliced + self.fixed
        gradients = dict(zip(positions, sparse_vjp(flowing, [given[at] for at in positions])))

        outputs: list[Value] = []
        following = [zeros_like(given[at]) if (part := gradients[at]) is None else part for at in self.states]
        for at in self.sliced:
            if (part := gradients[at]) is not None:
                self._finish_later(at, lambda stack: stack, [part], outputs)
        for at, total in zip(self.fixed, sums[len(self.states) :]):
            for term in _terms(gradients[at]):
                if not self._hoist(at, term, outputs):
                    total = add_cotangents(total, term)
                    self.summed.add(at)
            following.append(total)

        shortcuts = dict(zip(again[len(body.outputs) :], saved.values()))
        findings = current_facts().findings
        new = replace_values([*following, *outputs, *findings.measures.values()], dict(zip(given, given)) | shortcuts)
        findings.measures.update(zip(list(findings.measures), new[len(following) + len(outputs) :]))
        return new[: len(following)], new[len(following) :][: len(outputs)]

    def _finish_later(
        self, at: int, finish: Callable[..., Value], values: Sequence[Value], outputs: list[Value]
    ) -> None:
        outputs += [value for value in dict.fromkeys(values) if value not in outputs]
        places = [outputs.index(value) for value in values]
        self.afterwards.append((at, lambda stacks: finish(*(stacks[place] for place in places))))

    def _hoist(self, at: int, term: Value, outputs: list[Value]) -> bool:
        """Leave `term` for after the scan, if it is a sum over rows."""
        schedule, term = self.op.schedule, term.inputs[0] if isinstance(term.op, Reshape) else term
        if not all(can_stack(x, schedule, current_facts().findings.measures) for x in term.inputs):
            return False
        match term.op:
            case Contract(left, right, result) if schedule.rows is None:
                time = next(letter for letter in ascii_letters if letter not in left + right)
                whole: Callable[..., Value] = Contract(time + left, time + right, result)
            case Contract(left, right, result) if left[0] == right[0] not in result:
                whole = term.op
            case Reduce("add", axes) if schedule.rows is None:
                whole = Reduce("add", (0, *(axis + 1 for axis in axes)))
            case Reduce("add", axes) if 0 in axes:
                whole = term.op
            case _:
                return False
        self._finish_later(at, whole, term.inputs, outputs)
        return True


def _terms(total: Value | None) -> list[Value]:
    pending, terms = [] if total is None else [total], []
    while pending:
        value = pending.pop()
        if value.op == Elementwise("add"):
            pending += value.inputs
        else:
            terms.append(value)
    return terms
