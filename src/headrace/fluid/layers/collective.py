"""Collectives over a ring, for scripts that spread a layer themselves. The streams and `ring_id` have no effect."""

from typing import Any

from headrace.arguments import require_among
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

_REDUCTIONS = ("sum", "prod", "max", "min")


def _collective(op_type: str, x: Variable, out: Variable | None = None, **attrs: Any) -> Variable:
    helper = LayerHelper(op_type)
    out = helper.create_variable_for_type_inference(x.dtype) if out is None else out
    helper.append_op(op_type, {"X": x}, {"Out": out}, attrs)
    return out


def _reduction(reduce_type: str) -> int:
    require_among("reduce_type", reduce_type, _REDUCTIONS)
    return _REDUCTIONS.index(reduce_type)


def _allreduce(x: Variable, out: Variable | None = None, reduce_type: str = "sum", sync_mode: bool = False) -> Variable:
    return _collective("allreduce", x, out, reduce_type=_reduction(reduce_type))


def _broadcast(x: Variable, root: int, sync_mode: bool = False) -> Variable:
    return _collective("broadcast", x, x, root=root)


def _c_allreduce(
    x: Variable, out: Variable | None = None, reduce_type: str = "sum", ring_id: int = 0, use_calc_stream: bool = False
) -> Variable:
    return _collective(f"c_allreduce_{_REDUCTIONS[_reduction(reduce_type)]}", x, out)


def _c_broadcast(x: Variable, root: int = 0, ring_id: int = 0, use_calc_stream: bool = False) -> Variable:
    return _collective("c_broadcast", x, x, root=root)


def _c_allgather(x: Variable, nranks: int, ring_id: int = 0, use_calc_stream: bool = False) -> Variable:
    return _collective("c_allgather", x, nranks=nranks)


def _c_reducescatter(x: Variable, nranks: int, ring_id: int = 0, use_calc_stream: bool = False) -> Variable:
    return _collective("c_reducescatter", x, nranks=nranks)


def _c_sync_calc_stream(x: Variable) -> Variable:
    return x


def _c_sync_comm_stream(x: Variable, ring_id: int) -> Variable:
    return x
