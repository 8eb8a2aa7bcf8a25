"""Operators for parameter servers. An executor does the work of those that a transpiler writes, around the step.

The two that run inside a step name no address, so one compiled plan serves every trainer of every job.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NoReturn

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Long, Longs
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.selected_rows import distinct_ids
from headrace.ops.values import Held, Ragged, cut_like
from headrace.program.desc import NUMPY_TYPES, VarType
from headrace.runtime.host import borrowing_host_function

fetch_rows: ContextVar[Callable[[str, Array], Array]] = ContextVar("fetch_rows")
"""For the step that a trainer is running: from a table's name and distinct ids, their rows."""

sum_over_servers: ContextVar[Callable[[Array], Array]] = ContextVar("sum_over_servers")
"""For the update that a server is running: the sum of a vector and those that the other servers give."""

TRAINER_OPS = ("headrace_join_servers", "send", "send_barrier", "recv", "fetch_barrier")
_ATTRIBUTES = """endpoints trainer_id trainers model sync_mode period epmap sections send_varnames recv_varnames
    is_sparse on_demand is_state once endpoint pserver_id optimize_blocks sub_block"""


def _refuse(call: Call) -> NoReturn:
    raise OperandError("only an Executor can talk to servers, and not inside a loop or branch")


for _type in (*TRAINER_OPS, "listen_and_serv"):
    program_operator("X[]? -> Out[]?", type=_type, reads="", reaches_outside=True, ignores=_ATTRIBUTES)(_refuse)


@control_operator("Ids[] -> Out[]")
def headrace_remote_lookup(
    id_tensors: list[Value | Ragged],
    *,
    table: str,
    shape: Longs,
    dtype: int,
    padding_idx: Long,
    drops_last_axis: bool,
) -> list[Held | None]:
    """Several look-ups in a table that servers hold. Each row is fetched once, and all in one request."""
    height, width = shape
    padding = None if padding_idx < 0 else padding_idx
    tensors = [ids.values if isinstance(ids, Ragged) else ids for ids in id_tensors]
    flat = [g.reshape(g.checked_index(ids, height, "id"), (ids.size,)) for ids in tensors]
    distinct, numbers = distinct_ids(g.concat(flat, 0))
    [rows] = g.host_call(_fetch, [distinct], [((*distinct.shape, width), NUMPY_TYPES[VarType(dtype)])], table=table)
    if padding is not None:
        rows = g.where(g.equal(g.along_axis(distinct, 0, 2), padding), 0, rows)

    def looked_up(ids: Value, own_numbers: Value) -> Value:
        fits = not drops_last_axis or (ids.rank > 0 and g.sizes_equal(ids.shape[-1], 1))
        g.require(fits, f"the last axis of the ids {ids} must have size 1", "fluid.embedding takes ids of any shape")
        return g.reshape(g.take_rows(rows, own_numbers), (*ids.shape[: ids.rank - drops_last_axis], width))

    results = map(looked_up, tensors, g.split(numbers, [ids.size for ids in tensors], 0))
    return list(map(cut_like, results, id_tensors))


@borrowing_host_function
def _fetch(ids: Array, *, table: str) -> Sequence[Array]:
    g.require(fetch_rows.get(None) is not None, "only a trainer can fetch rows from servers")
    return [fetch_rows.get()(table, ids)]


@control_operator("X[] -> Out[]")
def headrace_sum_over_servers(numbers: list[Value]) -> list[Value]:
    """For a norm of gradients that are spread over several servers."""
    joined = g.concat([g.cast(g.reshape(x, (1,)), g.FLOAT64) for x in numbers], 0)
    [totals] = g.host_call(_sum, [joined], [(joined.shape, g.FLOAT64)])
    return [
        g.cast(g.reshape(total, x.shape), x.dtype) for total, x in zip(g.split(totals, [1] * len(numbers), 0), numbers)
    ]


@g.host_function
def _sum(numbers: Array) -> Sequence[Array]:
    g.require(sum_over_servers.get(None) is not None, "only a server can add to the other servers' numbers")
    return [np.asarray(sum_over_servers.get()(numbers))]
