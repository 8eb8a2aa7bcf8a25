"""Non-maximum suppression of boxes. Polygons are left to scalar loops."""

from typing import Any

import numpy as np

from headrace.graph import BOOL, FLOAT32, FLOAT64, INT64, Value
from headrace.graph.routines import Routine
from headrace.onnx.writing.arithmetic import count_to
from headrace.onnx.writing.movement import filled
from headrace.onnx.writing.routines import stands_for
from headrace.onnx.writing.translator import Translator
from headrace.ops.detection import suppression
from headrace.sizes import Size, largest

_ZERO, _NEVER = np.zeros((), FLOAT64), np.full((), np.inf)


@stands_for(suppression._keep_greedily, is_certain=False)
def _suppress(to: Translator, op: Routine, shapes: Value, ranked: Value, counts: Value, **how: Any) -> list[str] | None:
    """Each group gets its own boxes, best first, and a spare one in case it has none."""
    (groups, room), candidates = op.types[0][0], ranked.shape[1] + 1
    if shapes.shape[2] != 4 or room == 0:
        return None
    positions = to.add("Pad", to[ranked], [0, 0, 0, 1])
    sets = to.add("Div", to.add("Unsqueeze", count_to(to, groups), [1]), to.size(how["sharing"]))
    numbers = to.add("Add", to.add("Mul", sets, to.size(shapes.shape[1])), positions)
    boxes = to.add("Gather", to.add("Pad", to.add("Reshape", to[shapes], [-1, 4]), [0, 0, 1, 0]), numbers)
    merits = to.add("Sub", to.add("Unsqueeze", to[counts], [1]), count_to(to, candidates))
    if shapes.dtype == FLOAT32 and not how["pixels"] and how["eta"] >= 1 and 0 <= how["threshold"] <= 1:
        places, is_kept = _by_onnxs_node(to, boxes, merits, room, how["threshold"])
    else:
        places, is_kept = _one_at_a_time(to, to.cast(boxes, FLOAT64), merits, groups, room, **how)
    return [to.add("GatherElements", positions, places, axis=1), to.add("ReduceSum", is_kept, [1], keepdims=0)]


def _by_onnxs_node(to: Translator, boxes: str, merits: str, room: Size, threshold: float) -> tuple[str, str]:
    """To it each group is an image with one class."""
    low, high = to.add_several(2, "Split", boxes, [2, 2], axis=2)
    boxes = to.add("Concat", low, to.add("Max", low, high), axis=2)  # it would turn an inverted box round
    scores, zero = to.add("Unsqueeze", to.cast(merits, FLOAT32), [1]), np.zeros(1, FLOAT32)
    chosen = to.add("NonMaxSuppression", boxes, scores, to.size(room), np.array([threshold], FLOAT32), zero)
    marks = to.add("ScatterND", to.add("Mul", scores, zero), chosen, to.add("GatherND", scores, chosen))
    top, places = to.add_several(2, "TopK", to.add("Squeeze", marks, [1]), to.size(room))
    return places, to.cast(to.add("Greater", top, zero), INT64)


def _one_at_a_time(
    to: Translator, boxes: str, merits: str, groups: Size, room: Size, *, eta: float, pixels: bool, **how: Any
) -> tuple[str, str]:
    """In each pass every group keeps its best box that is still clear, and notes how much the others overlap it."""
    inner = to.nested()
    given = [inner.declare(INT64, 0), inner.declare(BOOL, 0), inner.declare(FLOAT64, 2), inner.declare(FLOAT64, 0)]
    worst, limit = given[2].name, given[3].name
    is_clear = inner.cast(inner.add("LessOrEqual", worst, limit), FLOAT32)
    place, is_kept = inner.add("ArgMax", is_clear, axis=1), inner.add("ReduceMax", is_clear, [1])
    kept = inner.add("Unsqueeze", inner.add("GatherND", boxes, place, batch_dims=1), [1])
    is_behind = inner.add("GreaterOrEqual", merits, inner.add("GatherElements", merits, place, axis=1))
    worst = inner.add("Where", is_behind, _NEVER, inner.add("Max", worst, _overlaps(inner, boxes, kept, pixels)))
    is_adapted = inner.add("Greater", limit, np.array(suppression._LOWEST_ADAPTED, FLOAT64))
    limit = inner.add("Where", is_adapted, inner.add("Mul", limit, np.array(min(eta, 1), FLOAT64)), limit)
    goes_on = inner.cast(inner.add("ReduceSum", is_kept, keepdims=0), BOOL)
    results = [(goes_on, BOOL, 0), (worst, FLOAT64, 2), (limit, FLOAT64, 0)]
    results += [(place, INT64, 2), (inner.cast(is_kept, INT64), INT64, 2)]
    body = inner.body(given, [(name, inner.declare(dtype, rank)) for name, dtype, rank in results])

    first = (
        to.add("Where", to.add("Greater", merits, [0]), np.full((), -np.inf), _NEVER),
        np.array(how["threshold"], FLOAT64),
    )
    *_, places, counts = to.add_several(4, "Loop", to.scalar(largest(room, 1)), np.ones((), BOOL), *first, body=body)

    def by_group(stacked: str) -> str:
        rows = to.add("Transpose", to.add("Squeeze", stacked, [2]), perm=[1, 0])
        return to.add(
            "Slice", to.add("Concat", rows, filled(to, (groups, room), 0, INT64), axis=1), [0], to.size(room), [1]
        )

    return by_group(places), by_group(counts)


def _overlaps(to: Translator, boxes: str, others: str, pixels: bool) -> str:
    """Boxes that touch and have no area suppress one another, as in Fluid."""
    (low, high), (other_low, other_high) = (
        to.add_several(2, "Split", each, [2, 2], axis=2) for each in (boxes, others)
    )

    def area(sides: str) -> str:
        width, height = to.add_several(2, "Split", to.add("Add", sides, np.array(pixels, FLOAT64)), [1, 1], axis=2)
        return to.add("Squeeze", to.add("Mul", width, height), [2])

    sides = to.add("Sub", to.add("Min", high, other_high), to.add("Max", low, other_low))
    both = to.add("Add", area(to.add("Sub", high, low)), area(to.add("Sub", other_high, other_low)))
    ratio = to.add("Div", area(sides), to.add("Sub", both, area(sides)))
    do_meet = to.add("GreaterOrEqual", to.add("ReduceMin", sides, [2], keepdims=0), _ZERO)
    return to.add("Where", do_meet, to.add("Where", to.add("Equal", ratio, ratio), ratio, _NEVER), _ZERO)
