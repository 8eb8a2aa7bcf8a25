"""Routines that ONNX has faster means for than scalar loops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.errors import OperandError
from headrace.graph import BOOL, INT64, Value, ordering, sorting
from headrace.graph.core import Primitive
from headrace.graph.host import HostCall
from headrace.graph.routines import Routine
from headrace.onnx.writing.arithmetic import converted, widely, working_type
from headrace.onnx.writing.movement import filled
from headrace.onnx.writing.scalar_loops import as_scalar_loops
from headrace.onnx.writing.translator import Translator, writes
from headrace.ops import crf, growing_tables
from headrace.sizes import Size

Form = Callable[..., list[str] | None]

_FORMS: dict[Callable[..., None], Form] = {}
_NEVER_DECLINED: set[Callable[..., None]] = set()


def stands_for(function: Callable[..., None], is_certain: bool = True) -> Callable[[Form], Form]:
    """Register a function of the translator, the routine, its inputs and its constants.

    Unless it `is_certain`, it may decline with None.
    """
    _NEVER_DECLINED.update([function] * is_certain)
    return lambda form: _FORMS.setdefault(function, form)


def is_fast(primitive: Primitive) -> bool:
    """Whether it is sure to need no scalar loops."""
    return not isinstance(primitive, Routine) or primitive.function in _NEVER_DECLINED


@writes(Routine)
def _routine(to: Translator, op: Routine, out: Value, *inputs: Value) -> list[str]:
    form = _FORMS.get(op.function)
    return (form and form(to, op, *inputs, **dict(op.constants))) or as_scalar_loops(to, op, *inputs)


@writes(HostCall)
def _host_call(to: Translator, op: HostCall, out: Value, *inputs: Value) -> list[str]:
    if op.function.startswith(growing_tables.__name__):
        raise OperandError("reads a growing table, which ONNX cannot hold")
    raise OperandError("runs in Python, which ONNX cannot call")


@stands_for(ordering._running_sums)
def _running_sums(to: Translator, op: Routine, x: Value) -> list[str]:
    return [widely(to, x, lambda wide, _: to.add("CumSum", wide, to.scalar(1)))]


def _top(to: Translator, x: Value, count: Size, **attributes: Any) -> tuple[str, ...]:
    """Like the routines, TopK keeps the order of ties."""
    keys = converted(to, to[x], x.dtype, working_type(x.dtype))
    if count == 0:
        return (filled(to, (x.shape[0], 0), 0, INT64),) * 2
    return to.add_several(2, "TopK", keys, to.size(count), **attributes)


@stands_for(ordering._top_positions)
def _top_positions(to: Translator, op: Routine, x: Value) -> list[str]:
    return [_top(to, x, op.types[0][0][1])[1]]


@stands_for(sorting._merge_sort)
def _merge_sort(to: Translator, op: Routine, x: Value, *, descending: bool) -> list[str]:
    """The other two results are its scratch memory."""
    return [_top(to, x, x.shape[1], largest=int(descending))[1]] * 3


@stands_for(ordering._top_positions_above)
def _top_positions_above(to: Translator, op: Routine, x: Value, wanted: Value, *, floor: float) -> list[str]:
    top, positions = _top(to, x, op.types[0][0][1])
    is_above = to.add("Greater", to.cast(top, np.float64), np.array(floor, np.float64))
    return [positions, to.add("Min", to.add("ReduceSum", to.cast(is_above, INT64), [1], keepdims=0), to[wanted])]


@stands_for(crf._trace_back)
def _best_tags(to: Translator, op: Routine, starts: Value, lengths: Value, best: Value, into: Value) -> list[str]:
    """All the sequences step back together. One that has ended writes to a spare row."""
    rows, tags = best.shape
    scores, moves = (to.add("Pad", to[each], [0, 0, 1, 0]) for each in (best, into))
    firsts, counts, spare, inner = to[starts], to[lengths], to.size(rows), to.nested()
    step, flag, later = given = [inner.declare(INT64, 0), inner.declare(BOOL, 0), inner.declare(INT64, 1)]
    place = inner.add("Sub", inner.add("Sub", counts, [1]), step.name)
    row = inner.add("Where", inner.add("Less", place, [0]), spare, inner.add("Add", firsts, place))
    total = inner.add("Add", inner.add("Gather", scores, row), inner.add("Gather", moves, later.name))
    tag = inner.add("ArgMax", total, axis=1, keepdims=0)
    outputs = [(flag.name, inner.declare(BOOL, 0)), *((each, inner.declare(INT64, 1)) for each in (tag, tag, row))]
    longest = to.add("ReduceMax", to.add("Pad", counts, [0, 1], to.scalar(1)), keepdims=0)
    no_tag = to.add("Expand", to.size(tags), to.shape(starts.shape))
    _, *found = to.add_several(3, "Loop", longest, np.ones((), BOOL), no_tag, body=inner.body(given, outputs))
    chosen, places = (to.add("Reshape", each, [-1]) for each in found)
    return [to.add("Slice", to.add("ScatterElements", filled(to, (rows + 1,), 0, INT64), places, chosen), [0], spare)]
