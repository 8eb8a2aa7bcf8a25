"""Moves each permutation of rows to the narrower side of a matmul.

Sequences are permuted on their way into a scan and out of it, and the gates of a recurrent layer are several times
as wide as its input.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import topological
from headrace.graph.elementwise import Elementwise
from headrace.graph.indexing import Permute
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.rewrite import Pass, rule
from headrace.graph.views import Broadcast
from headrace.sizes import product, typical


def _is_narrower(a: Value, b: Value) -> bool:
    return typical(product(a.shape[1:])) < typical(product(b.shape[1:]))


def _keeps_rows(op: Contract) -> bool:
    return op.left[:1] == op.result[:1] and op.left[:1] not in op.right


@rule(Reduce)
def drop_permutation_of_terms(op: Reduce, x: Value) -> Value | None:
    return op(x.inputs[0]) if isinstance(x.op, Permute) and 0 in op.axes else None


@rule(Contract)
def permute_the_product(op: Contract, a: Value, b: Value) -> Value | None:
    if not (isinstance(a.op, Permute) and _keeps_rows(op) and _is_narrower(op(a, b), a)):
        return None
    return a.op(op(a.inputs[0], b), *a.inputs[1:])


@rule(Contract)
def permute_the_other_factor(op: Contract, a: Value, b: Value) -> Value | None:
    if not (isinstance(b.op, Permute) and op.left[:1] == op.right[:1] not in op.result and _is_narrower(a, b)):
        return None
    rows, order, inverse = b.inputs
    return op(b.op(a, inverse, order), rows)


@rule(Permute)
def gather_rows(op: Permute, x: Value, order: Value, inverse: Value) -> Value:
    return g.take_rows(x, order)


def _permute_inputs_instead(outputs: Sequence[Value]) -> list[Value]:
    """Only where nothing else reads the product, which would then be computed twice."""
    values = topological(outputs)
    uses = Counter([*outputs, *(source for value in values for source in value.inputs)])
    new: dict[Value, Value] = {}

    def permuted(x: Value, order: Value, inverse: Value) -> Value | None:
        if uses[x] != 1:
            return None
        if isinstance(x.op, Contract) and _keeps_rows(x.op) and _is_narrower(x.inputs[0], x):
            return x.op(Permute()(new[x.inputs[0]], order, inverse), new[x.inputs[1]])
        if x.op == Elementwise("add") and isinstance(x.inputs[1].op, Broadcast) and x.inputs[1].inputs[0].shape[0] == 1:
            rows = permuted(x.inputs[0], order, inverse)
            return None if rows is None else rows + new[x.inputs[1]]
        return None

    for value in values:
        inputs = tuple(new[source] for source in value.inputs)
        better = permuted(value.inputs[0], *inputs[1:]) if isinstance(value.op, Permute) else None
        new[value] = replace(value, inputs=inputs) if better is None else better
    return [new[output] for output in outputs]


def lower_permutations(outputs: Sequence[Value]) -> Sequence[Value]:
    """No Permute is left."""
    if not any(isinstance(value.op, Permute) for value in topological(outputs)):
        return outputs
    outputs = Pass(drop_permutation_of_terms, permute_the_product, permute_the_other_factor)(outputs)
    return Pass(gather_rows)(_permute_inputs_instead(outputs))
