"""Work that a scan does on each row of its inputs alone is quicker done beforehand, on all the rows at once."""

from collections.abc import Sequence
from dataclasses import replace

from headrace.graph.autodiff import Alias, Differentiated
from headrace.graph.closed import Graph, parameter
from headrace.graph.core import Value
from headrace.graph.elementwise import Cast, Elementwise, StopGradient
from headrace.graph.indexing import Check, Gather
from headrace.graph.reductions import Contract
from headrace.graph.rewrite import replace_values
from headrace.graph.sources import Constant, Extent
from headrace.graph.views import Broadcast, Concat, Reshape, Slice
from headrace.sizes import Size, Symbol, substitute, symbols_of


def hoist_row_work(
    body: Graph, states: int, inputs: Sequence[Value], captured: Sequence[Value], time: Symbol, rows: Symbol
) -> tuple[Graph, list[Value], list[Value]]:
    """The body, time-major inputs and captured values of a scan that takes its products and look-ups ready made."""
    total, local = inputs[0].shape[0], {time, *body.measures}
    whole = dict(zip(body.inputs[states:], [*inputs, *captured]))
    costly: dict[Value, None] = {}
    for value in body.values:
        if all(x in whole for x in value.inputs) and _is_row_wise(value, rows, local):
            whole[value] = _on_all_rows(value, [whole[x] for x in value.inputs], rows, total)
            if isinstance(value.op, Contract | Gather) or any(x in costly for x in value.inputs):
                costly[value] = None
    used = {x for value in body.values if value not in whole for x in value.inputs}
    used.update(body.outputs, body.measures.values())
    ready = {value: parameter(value.shape, value.dtype) for value in costly if value in used}

    body = body.rewritten(lambda values: replace_values(values, ready))
    first_captured, needed = states + len(inputs), set(body.values)
    kept = [each for each in body.inputs[first_captured:] if each in needed]
    body = replace(body, inputs=[*body.inputs[:first_captured], *ready.values(), *kept])
    return body, [*inputs, *(whole[value] for value in ready)], [whole[each] for each in kept]


def _on_all_rows(value: Value, inputs: Sequence[Value], rows: Symbol, total: Size) -> Value:
    shape = tuple(substitute(size, {rows: total}) for size in value.shape)
    op = value.op.bind({rows: total}) if rows in value.op.symbols else value.op
    return replace(value, op=op, inputs=tuple(inputs), shape=shape)


def _is_row_wise(value: Value, rows: Symbol, local: set[Symbol]) -> bool:
    """Whether each row of `value` comes from that row of its inputs, and from what is the same in every step."""
    op, has_rows = value.op, [x.shape[:1] == (rows,) for x in value.inputs]
    if not local.isdisjoint(symbols_of(*value.shape) | op.symbols) or rows in symbols_of(*value.shape[1:]):
        return False
    if rows not in symbols_of(*value.shape) | op.symbols:
        return isinstance(op, Constant | Extent | Cast | Reshape | Broadcast) and not any(has_rows)
    if value.shape[:1] != (rows,):
        return False
    match op:
        case Contract(left, _, result):
            return has_rows == [True, False] and left[0] == result[0]
        case Gather(axis):
            return has_rows == [False, True] and axis == 0
        case Slice(starts, steps):
            return all(has_rows) and steps[0] == 1 and starts[0] == 0 and rows not in symbols_of(*starts)
        case Check(_, sizes):
            return rows not in symbols_of(*sizes)
        case Reshape() | Concat():
            return all(has_rows)
    return isinstance(op, Broadcast | Elementwise | Cast | Alias | StopGradient | Differentiated)
