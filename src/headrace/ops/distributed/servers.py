"""Operators for parameter servers. An executor does the work of those that a transpiler writes, around the step.

The one that runs inside a step names no address, so one compiled plan serves every server of every job.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NoReturn

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call

sum_over_servers: ContextVar[Callable[[Array], Array]] = ContextVar("sum_over_servers")
"""For the update that a server is running: the sum of a vector and those that the other servers give."""

TRAINER_OPS = ("headrace_join_servers", "send", "send_barrier", "recv", "fetch_barrier")
_ATTRIBUTES = """endpoints trainer_id trainers model sync_mode period epmap sections send_varnames recv_varnames
    is_sparse on_demand is_state once beside endpoint pserver_id optimize_blocks sub_block"""


def _refuse(call: Call) -> NoReturn:
    raise OperandError("only an Executor can talk to servers, and not inside a loop or branch")


for _type in (*TRAINER_OPS, "listen_and_serv"):
    program_operator("X[]? -> Out[]?", type=_type, reads="", reaches_outside=True, ignores=_ATTRIBUTES)(_refuse)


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
