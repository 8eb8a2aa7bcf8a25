"""The heap behind tensor arrays, as a vector for each dtype that grows at its end and that loops carry."""

from collections.abc import Iterator

import numpy as np

from headrace.graph import INT64, Value
from headrace.graph.closed import Graph
from headrace.graph.core import DType
from headrace.graph.heap import HeapWords, Keep, Recall
from headrace.graph.loops import Loop
from headrace.onnx.writing.arithmetic import count_to
from headrace.onnx.writing.nodes import stored_as
from headrace.onnx.writing.translator import Translator, writes
from headrace.sizes import product


def heap(to: Translator, dtype: DType) -> str:
    """Its first element is spare, since no handle is 0."""
    return to.heaps.get(stored_as(dtype)) or to.name_of(np.zeros(1, stored_as(dtype)))


def kept_types(graph: Graph) -> Iterator[DType]:
    for value in graph.values:
        if isinstance(value.op, Keep):
            yield stored_as(value.inputs[0].dtype)
        elif isinstance(value.op, Loop):
            yield from kept_types(value.op.body)


@writes(Keep)
def _keep(to: Translator, op: Keep, out: Value, x: Value) -> str:
    before = heap(to, x.dtype)
    to.heaps[stored_as(x.dtype)] = to.add("Concat", before, to.add("Reshape", to[x], [-1]), axis=0)
    return to.add("Mul", to.add("Size", before), to.scalar(x.dtype.itemsize))


@writes(Recall)
def _recall(to: Translator, op: Recall, out: Value, handles: Value) -> str:
    firsts = to.add("Unsqueeze", to.add("Div", to[handles], to.scalar(op.dtype.itemsize)), [-1])
    elements = to.add("Gather", heap(to, op.dtype), to.add("Add", firsts, count_to(to, size := product(op.shape))))
    return to.reshape(elements, (*handles.shape, size), out.shape)


@writes(HeapWords)
def _words(to: Translator, op: HeapWords, out: Value, handle: Value) -> str:
    return heap(to, INT64)
