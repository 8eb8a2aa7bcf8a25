"""Summing gradients over a ring in two halves, between which the backward pass goes on."""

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
from headrace.ops.values import ANY_ID, Composite, SelectedRows
from headrace.runtime.host import borrowing_host_function
from headrace.sizes import total

_tickets = count()
_begun: dict[int, Pending] = {}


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
        flat = g.concat([g.reshape(x, (x.size,)) for x in bucket], 0)
        [ticket] = effects.call_in_order(_begin, [flat], [((), g.INT64)], label=label)
        sent |= {x: Travelling(x, ticket, bucket) for x in bucket}
    return [sent[x] if isinstance(x, Value) else Travelling(x) for x in parts]


@g.host_function
def _begin(token: Array, flat: Array, *, label: str) -> list[Array]:
    _begun[ticket := next(_tickets)] = step_ring().begin(Kind.SUM, flat, label=label)
    return [token, np.array(ticket)]


@control_operator("X[] -> Out[]")
def headrace_allreduce_end(parts: list[Travelling], *, effects: Effects) -> list[Value | SelectedRows]:
    """Wait for the sums. A sparse gradient travels only now, and stays sparse: each rank gets the rows of all."""
    buckets = {part.ticket: part.bucket for part in parts if part.ticket is not None}
    types = [((total(x.size for x in bucket),), bucket[0].dtype) for bucket in buckets.values()]
    sums: dict[tuple[Value | None, Value], Value] = {
        (ticket, x): g.reshape(piece, x.shape)
        for (ticket, bucket), flat in zip(buckets.items(), effects.call_in_order(_end, list(buckets), types))
        for x, piece in zip(bucket, g.split(flat, [x.size for x in bucket], 0))
    }
    return [
        _rows_of_all(without_repeats(x), effects) if isinstance(x, SelectedRows) else sums[ticket, x]
        for x, ticket in ((part.own, part.ticket) for part in parts)
    ]


@g.host_function
def _end(token: Array, *tickets: Array) -> list[Array]:
    return [token, *(step_ring().wait(_begun.pop(int(ticket))) for ticket in tickets)]


def _rows_of_all(x: SelectedRows, effects: Effects) -> SelectedRows:
    types = [((None,), g.INT64), ((None, *x.values.shape[1:]), x.values.dtype)]
    rows, values = effects.call_in_order(_gather, [x.rows, x.values], types)
    values = g.slice_axis(values, 0, 0, rows.shape[0])
    rows = rows if x.height == ANY_ID else g.checked_index(rows, x.height, "row")
    return replace(x, values=values, rows=rows, merged=True)


@borrowing_host_function
def _gather(token: Array, *arrays: Array) -> list[Array]:
    return [token.copy(), *(np.concatenate(step_ring().gather(array, "rows")) for array in arrays)]
