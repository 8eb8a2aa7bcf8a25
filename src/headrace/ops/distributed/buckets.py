"""Summing gradients over a ring in two halves, between which the backward pass goes on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from headrace import graph as g
from headrace.distributed.collectives import Kind
from headrace.distributed.ring import Pending
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.control.define import control_operator
from headrace.ops.distributed.collectives import step_ring
from headrace.ops.registry import Effects
from headrace.ops.selected_rows import without_repeats
from headrace.ops.values import Composite, SelectedRows
from headrace.runtime.host import borrowing_host_function

_Shapes = Sequence[tuple[int, ...]]

_tickets = count()
_begun: dict[int, tuple[Pending, _Shapes]] = {}


@dataclass(frozen=True, eq=False)
class Travelling(Composite):
    noun = "a sum that is still on its way"
    own: Value | SelectedRows
    ticket: Value | None = None
    bucket: Sequence[Value] = ()


@control_operator("X[] -> Out[]")
def headrace_allreduce_begin(
    parts: list[Value | SelectedRows], *, label: str = "", effects: Effects
) -> list[Travelling]:
    """Send the dense ones off together. Only `headrace_allreduce_end` can read the results."""
    dense = [x for x in dict.fromkeys(parts) if isinstance(x, Value)]
    sent: dict[Value, Travelling] = {}
    for dtype in dict.fromkeys(x.dtype for x in dense):
        bucket = [x for x in dense if x.dtype == dtype]
        [ticket] = effects.call_in_order(_begin, bucket, [((), g.INT64)], label=label)
        sent |= {x: Travelling(x, ticket, bucket) for x in bucket}
    return [sent[x] if isinstance(x, Value) else Travelling(x) for x in parts]


@borrowing_host_function
def _begin(token: Array, *arrays: Array, label: str) -> list[Array]:
    flat = np.concatenate([array.reshape(-1) for array in arrays])
    _begun[ticket := next(_tickets)] = step_ring().begin(Kind.SUM, flat, label=label), [x.shape for x in arrays]
    return [token.copy(), np.array(ticket)]


@control_operator("X[] -> Out[]")
def headrace_allreduce_end(parts: list[Travelling], *, effects: Effects) -> list[Value | SelectedRows]:
    """Wait for the sums. A sparse gradient travels only now, and stays sparse: each rank gets the rows of all."""
    arrived: dict[Value, dict[Value, Value]] = {}

    def total(part: Travelling) -> Value | SelectedRows:
        if isinstance(part.own, SelectedRows):
            return _rows_of_all(without_repeats(part.own), effects)
        assert part.ticket is not None
        if part.ticket not in arrived:
            sums = effects.call_in_order(_end, [part.ticket], [(x.shape, x.dtype) for x in part.bucket])
            arrived[part.ticket] = dict(zip(part.bucket, sums))
        return arrived[part.ticket][part.own]

    return list(map(total, parts))


@g.host_function
def _end(token: Array, ticket: Array) -> list[Array]:
    pending, shapes = _begun.pop(int(ticket))
    flat, sums, start = step_ring().wait(pending), [], 0
    for shape in shapes:
        sums.append(flat[start : (start := start + math.prod(shape))].reshape(shape))
    return [token, *sums]


def _rows_of_all(x: SelectedRows, effects: Effects) -> SelectedRows:
    types = [((None,), g.INT64), ((None, *x.values.shape[1:]), x.values.dtype)]
    rows, values = effects.call_in_order(_gather, [x.rows, x.values], types)
    values = g.slice_axis(values, 0, 0, rows.shape[0])
    return replace(x, values=values, rows=g.checked_index(rows, x.height, "row"), merged=True)


@borrowing_host_function
def _gather(token: Array, *arrays: Array) -> list[Array]:
    return [token.copy(), *(np.concatenate(step_ring().gather(array, "rows")) for array in arrays)]
