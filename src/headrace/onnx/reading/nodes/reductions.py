"""Sums, extremes, their positions, and running sums."""

import math
from collections.abc import Callable, Iterable, Sequence

from headrace import graph as g
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit, emit_all
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.tensors import Tensor

Reducer = Callable[[Tensor, Sequence[int], bool], Tensor]

_OF_BOOLEANS = {"reduce_max": "reduce_any", "reduce_min": "reduce_all"}


def reduced(op_type: str, x: Tensor, axes: Iterable[int], keep: bool = True) -> Tensor:
    if not (axes := sorted({s.axis_of(axis, x.rank) for axis in axes})):
        return x
    out = emit(_OF_BOOLEANS.get(op_type, op_type) if x.dtype == bool else op_type, x, dim=axes, keep_dim=keep)
    return out if keep or len(axes) < x.rank else s.scalar(out)


def _reduction(op_type: str, reducer: Reducer) -> None:
    @converts(op_type)
    def convert(
        x: Tensor, axes: Tensor | Sequence[int] = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        listed = [] if isinstance(axes, Tensor) and axes.shape == (0,) else s.integers_of(axes, "axes")
        return reducer(x, listed or range(0 if noop_with_empty_axes else x.rank), bool(keepdims))


def _by(op_type: str) -> Reducer:
    return lambda x, axes, keep: reduced(op_type, x, axes, keep)


def _in_floats(reducer: Reducer) -> Reducer:
    return lambda x, axes, keep: a.cast(
        reducer(x if x.dtype.kind == "f" else a.cast(x, g.FLOAT64), axes, keep), x.dtype
    )


def _log_sum_exp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    largest = reduced("reduce_max", x, axes)
    shift = a.where(a.less(emit("abs", largest), math.inf), largest, 0)
    out = a.add(emit("log", _sum(emit("exp", a.subtract(x, shift)), axes, True)), shift)
    return out if keep else s.squeeze(out, axes)


_sum = _by("reduce_sum")

for _name in ("Sum", "Mean", "Max", "Min", "Prod"):
    _reduction(f"Reduce{_name}", _by(f"reduce_{_name.lower()}"))
_reduction("ReduceL1", lambda x, axes, keep: _sum(emit("abs", x), axes, keep))
_reduction("ReduceSumSquare", lambda x, axes, keep: _sum(emit("square", x), axes, keep))
_reduction("ReduceL2", _in_floats(lambda x, axes, keep: emit("sqrt", _sum(emit("square", x), axes, keep))))
_reduction("ReduceLogSum", _in_floats(lambda x, axes, keep: emit("log", _sum(x, axes, keep))))
_reduction("ReduceLogSumExp", _in_floats(_log_sum_exp))


def _position_of(op_type: str, emitted: str) -> None:
    @converts(op_type)
    def convert(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = s.axis_of(axis, x.rank)
        found = emit(emitted, emit("reverse", x, axis=[axis]) if select_last_index else x, axis=axis, keepdims=True)
        found = a.subtract(s.minus(s.extent(x, axis), 1), found) if select_last_index else found
        return found if keepdims else s.squeeze(found, [axis])


_position_of("ArgMax", "arg_max")
_position_of("ArgMin", "arg_min")


@converts("TopK")
def top_k(x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, ...]:
    """It always sorts."""
    rows, count = s.move_axis(x, axis, -1), s.as_extent(k) if isinstance(k, Tensor) else k
    if largest and isinstance(count, int) and count > 0:
        results = emit_all("top_k", rows, k=count)
    else:  # which may be asked for none
        ranked = emit_all("argsort", rows, descending=bool(largest))
        results = [s.split(each, -1, [count, -1])[0] for each in ranked]
    return tuple(s.move_axis(each, -1, axis) for each in results)


@converts("CumSum")
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    [along] = s.integers_of(axis, "axis")
    return emit("cumsum", x, axis=s.axis_of(along, x.rank), exclusive=bool(exclusive), reverse=bool(reverse))
