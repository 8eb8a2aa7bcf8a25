"""The graph's loops, and so its scans and branches, as ONNX's Loop."""

import numpy as np

from headrace.graph import BOOL, INT64, Value
from headrace.graph.loops import Loop
from headrace.onnx.writing.arithmetic import count_to
from headrace.onnx.writing.heap import heap, kept_types
from headrace.onnx.writing.movement import filled
from headrace.onnx.writing.nodes import Declared, Operand
from headrace.onnx.writing.translator import Compact, Translator, writes


@writes(Loop)
def _loop(to: Translator, op: Loop, out: Value, *inputs: Value) -> list[str]:
    """The rows that the passes give are piled up with their destinations, and put in place afterwards."""
    inner, site, (flag, *first) = to.nested(), out.site, (to[each] for each in inputs[: op.carried])
    carried = [inner.declare(each.dtype, each.rank) for each in op.body.inputs[: op.carried]]
    inner.written |= {value: Compact(each.name, value.shape) for value, each in zip(op.body.inputs, carried)}
    for value, given in zip(op.body.inputs[op.carried :], inputs[op.carried :]):
        known = to.known(given)
        inner.written[value] = Compact(to[given], value.shape) if known is None else to.written[given]
    heaps = {dtype: inner.declare(dtype, 1) for dtype in dict.fromkeys(kept_types(op.body))}
    inner.heaps |= {dtype: each.name for dtype, each in heaps.items()}
    following = inner.translate(op.body)
    to.names.site = site

    piles: list[tuple[Declared, Operand]] = []
    scanned: list[tuple[Operand, Declared]] = []
    places: list[tuple[bool, int]] = []
    for start, rows, name, (shape, dtype) in zip(
        op.starts, op.body.outputs[op.carried :], following[op.carried :], op.types[op.carried :]
    ):
        destinations = inner.add("Add", count_to(inner, rows.shape[0]), inner.size(start))
        places.append((is_even := isinstance(rows.shape[0], int), len(scanned if is_even else piles)))
        for part, row, kind in ((name, shape[1:], dtype), (destinations, (), INT64)):
            declared = inner.declare(kind, len(row) + 1)
            if is_even:
                scanned.append((part, declared))
            else:  # ONNX stacks only what has the same shape in every pass
                first.append(filled(to, (0, *row), 0, kind))
                piles.append((declared, inner.add("Concat", declared.name, part, axis=0)))

    first += [heap(to, dtype) for dtype in heaps]
    piles += [(each, inner.heaps[dtype]) for dtype, each in heaps.items()]
    taken = [inner.declare(INT64, 0), *carried, *(declared for declared, _ in piles)]
    renewed = [*following[: op.carried], *(part for _, part in piles)]
    outputs = [(name, inner.declare(each.dtype, len(each.shape))) for name, each in zip(renewed, taken[1:])] + scanned
    if len(outputs) == 1:
        return [to.name_of(np.zeros((), BOOL))]
    results = to.add_several(len(outputs) - 1, "Loop", "", flag, *first, body=inner.body(taken, outputs))

    to.heaps.update(zip(heaps, results[len(first) - len(heaps) :]))
    stacks = []
    for (is_even, at), (shape, dtype) in zip(places, op.types[op.carried :]):
        stacked, destinations = results[op.carried - 1 + len(piles) * is_even + at :][:2]
        destinations = to.add("Reshape", destinations, [-1, 1])
        whole = to.add("Concat", to.add("Shape", destinations, end=1), to.shape(shape[1:]), axis=0)
        stacked = to.add("Reshape", stacked, whole, allowzero=1)
        stacks.append(to.add("ScatterND", filled(to, shape, 0, dtype), destinations, stacked))
    return [to.name_of(np.zeros((), BOOL)), *results[: op.carried - 1], *stacks]
