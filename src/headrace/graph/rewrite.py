"""Rewriting graphs by rules, merging common subexpressions on the way."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from headrace.graph.core import Primitive, Value, building, topological


@dataclass(frozen=True)
class Rule:
    primitives: tuple[type[Primitive], ...]
    rewrite: Callable[..., Value | None]


def rule(*primitives: type[Primitive]) -> Callable[[Callable[..., Value | None]], Rule]:
    """Mark a function of a primitive and its inputs, which returns an equal value or declines with None."""
    return lambda rewrite: Rule(primitives, rewrite)


class Merger:
    """Rebuilds values so that equal computations are one value. It remembers them from call to call."""

    def __init__(
        self,
        improve: Callable[[Value], Value | None] = lambda _: None,
        replacements: Mapping[Value, Value] | None = None,
    ) -> None:
        self._improve = improve
        self._done = dict(replacements or {})
        self._merged: dict[tuple[Primitive, tuple[Value, ...]], Value] = {}

    def __call__(self, roots: Sequence[Value]) -> list[Value]:
        done = self._done
        for old in topological(roots, known=done):
            inputs = tuple(map(done.__getitem__, old.inputs))
            new = self._merged.get((old.op, inputs))
            if new is None:
                new = old if inputs == old.inputs else Value(old.op, inputs, old.shape, old.dtype, old.site)
                if (better := self._improve(new)) is not None:
                    [new] = self([better])
                self._merged[old.op, inputs] = done[new] = new
            done[old] = new
        return [done[root] for root in roots]


class Pass:
    """Applies its rules, inputs first, until none applies."""

    def __init__(self, *rules: Rule) -> None:
        self.rules: dict[type[Primitive], list[Rule]] = defaultdict(list)
        for each in rules:
            for primitive in each.primitives:
                self.rules[primitive].append(each)

    def __call__(self, outputs: Sequence[Value], replacements: Mapping[Value, Value] | None = None) -> list[Value]:
        """New outputs. Nothing behind a value in `replacements` is visited."""
        return Merger(self._first_rewrite, replacements)(outputs)

    def _first_rewrite(self, value: Value) -> Value | None:
        if rules := self.rules.get(type(value.op)):
            with building(value.site):
                for each in rules:
                    if (better := each.rewrite(value.op, *value.inputs)) is not None:
                        return better
        return None


def replace_values(outputs: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    """`outputs` computed from other values, of the same types."""
    return Merger(replacements=replacements)(outputs)
