"""The one loop that runs natively. A branch is a loop that runs at most once, and a scan becomes one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headrace.graph.autodiff import add_cotangents, alias, is_differentiable, sparse_vjp
from headrace.graph.closed import Graph, nested, parameter
from headrace.graph.core import BOOL, INT64, Array, Multiple, Value
from headrace.graph.elementwise import as_value, equal, zeros_like
from headrace.graph.facts import current_facts, require, sizes_equal
from headrace.graph.heap import keep, recall
from headrace.graph.views import concat, reshape, split
from headrace.sizes import Shape, Size, Symbol, evaluate, substitute, symbols_of

if TYPE_CHECKING:
    from headrace.graph.interpreter import Interpreter


@dataclass(frozen=True)
class Loop(Multiple):
    """Replaces the carried values by the body's outputs for as long as the first of them, a flag, is true.

    The inputs are the first carried values, then values that the body only reads. The results are the last carried
    values. After those, the body may give rows to write into further results, from the row in `starts`.
    """

    body: Graph
    starts: tuple[Size, ...] = ()

    @property
    def carried(self) -> int:
        return len(self.types) - len(self.starts)

    @property
    def symbols(self) -> frozenset[Symbol]:
        stacked = symbols_of(*self.starts, *(size for shape, _ in self.types[self.carried :] for size in shape))
        return self.body.symbols | stacked.difference(self.body.measures)

    def run(self, interpreter: Interpreter, *inputs: Array) -> list[Array]:
        carried, fixed = list(inputs[: self.carried]), inputs[self.carried :]
        stacks = [interpreter.zeros(*each) for each in self.types[self.carried :]]
        while carried[0]:
            inner = interpreter.nested()
            outputs = inner.run(self.body, [*carried, *fixed])
            carried = outputs[: self.carried]
            for stack, start, rows in zip(stacks, self.starts, outputs[self.carried :]):
                stack[evaluate(start, inner.sizes) :][: len(rows)] = rows
        return [*carried, *stacks]

    def gradient(self, cotangents: dict[int, Value], out: Value, *inputs: Value) -> Sequence[Value | None]:
        """Walks the tape, which is the last carried value, and computes each pass again from what it began with."""
        assert not self.starts, "scans are differentiated before they become loops"
        body, count, results = self.body, self.carried - 1, self.results(out)
        moving = [position for position in range(count) if is_differentiable(inputs[position])]
        fixed = [position for position in range(count + 1, len(inputs)) if is_differentiable(inputs[position])]

        def step_back(tape: Value, *sums: Value) -> tuple[Value, list[Value]]:
            earlier, *handles = (
                reshape(word, ()) for word in split(recall(tape, (count + 1,), INT64), [1] * (count + 1), 0)
            )
            given = [
                *(recall(handle, like.shape, like.dtype) for handle, like in zip(handles, body.inputs)),
                earlier,
                *map(alias, inputs[count + 1 :]),
            ]
            outputs = body.inline(dict(zip(body.inputs, given)))
            flowing = [
                (outputs[position], reshape(part, outputs[position].shape)) for position, part in zip(moving, sums)
            ]
            parts = sparse_vjp(flowing, [given[position] for position in moving + fixed])
            back = [zeros_like(given[position]) if part is None else part for position, part in zip(moving, parts)]
            totals = [
                total if part is None else add_cotangents(total, part)
                for total, part in zip(sums[len(moving) :], parts[len(moving) :])
            ]
            return ~equal(earlier, 0), [earlier, *back, *totals]

        first = [
            cotangents[position] if position in cotangents else zeros_like(results[position]) for position in moving
        ]
        first += [zeros_like(inputs[position]) for position in fixed]
        _, *sums = while_loop(~equal(results[count], 0), [results[count], *first], step_back)
        gradients = {position: reshape(total, inputs[position].shape) for position, total in zip(moving + fixed, sums)}
        return [gradients.get(position) for position in range(len(inputs))]


def as_flag(x: Value) -> Value:
    require(x.dtype == BOOL and sizes_equal(x.size, 1), f"the condition must be one boolean, got {x}")
    return reshape(x, ())


def while_loop(
    condition: Value, initial: Sequence[Value], body: Callable[..., tuple[Value, Sequence[Value]]]
) -> list[Value]:
    """While the condition holds, replace the values: `condition, values = body(*values)`.

    Their sizes may change from pass to pass. `body` is traced again each time that it is found to change more of them.
    """
    facts, condition = current_facts(), as_flag(condition)
    shapes = [value.shape for value in initial]
    while True:
        with nested() as close:
            varying = _sizes_by_symbol(shapes, initial, initial)
            sizes = [parameter((), INT64) for _ in varying]
            facts.findings.measures.update(zip(varying, sizes))
            parameters = [
                parameter((), BOOL),
                *sizes,
                *(parameter(shape, value.dtype) for shape, value in zip(shapes, initial)),
            ]
            proceed, following = body(*parameters[1 + len(sizes) :])
            for old, new in zip(initial, following, strict=True):
                require((old.rank, old.dtype) == (new.rank, new.dtype), f"a loop or branch turns {old} into {new}")
            if (wider := _widened(shapes, initial, following)) is not None:
                shapes = wider
                continue
            tape = parameter((), INT64)
            entry = keep(concat([reshape(word, (1,)) for word in (tape, *map(keep, parameters))], 0))
            new_sizes = [as_value(size, INT64) for size in _sizes_by_symbol(shapes, initial, following).values()]
            graph, captured = close([*parameters, tape], [as_flag(proceed), *new_sizes, *following, entry])
            break

    # Outside the loop the sizes are other symbols, so that the body can be traced again beside its results.
    final = {symbol: facts.new_symbol() for symbol in varying}
    types = tuple((tuple(substitute(size, final) for size in each.shape), each.dtype) for each in (*parameters, tape))
    op = Loop(types, graph)
    first_sizes = [as_value(size, INT64) for size in varying.values()]
    results = op.results(op(condition, *first_sizes, *initial, as_value(0, INT64), *captured))
    facts.findings.measures.update(zip(final.values(), results[1:]))
    return results[1 + len(sizes) : -1]


def _sizes_by_symbol(shapes: Sequence[Shape], initial: Sequence[Value], values: Sequence[Value]) -> dict[Symbol, Size]:
    """What `values` have for each size that varies."""
    return {
        size: actual
        for shape, first, value in zip(shapes, initial, values)
        for size, start, actual in zip(shape, first.shape, value.shape)
        if size != start and isinstance(size, Symbol)
    }


def _widened(shapes: Sequence[Shape], initial: Sequence[Value], following: Sequence[Value]) -> list[Shape] | None:
    """Shapes that allow for what the body changed, or None if these do. Sizes that go together share a symbol."""
    varying = _sizes_by_symbol(shapes, initial, following)
    changes = [list(zip(shape, new.shape)) for shape, new in zip(shapes, following)]
    if all(
        (varying.get(old, old) if isinstance(old, Symbol) else old) == new for pairs in changes for old, new in pairs
    ):
        return None
    symbols = {pair: current_facts().new_symbol() for pairs in changes for pair in pairs if pair[0] != pair[1]}
    return [tuple(symbols.get(pair, pair[0]) for pair in pairs) for pairs in changes]
