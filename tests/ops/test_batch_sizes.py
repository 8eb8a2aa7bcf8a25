"""One trace of a tensor-maths operator and its gradient serves every batch size."""

import numpy as np
import pytest
from ops.cases import CASES, assert_close, family, interpret

from headrace.execution.dataflow import analyse
from headrace.execution.trace import trace
from headrace.graph.interpreter import interpret as evaluate_graph
from headrace.program.desc import GRAD, BlockDesc, OpDesc
from headrace.sizes import Symbol, evaluate

FAMILIES = """activations arithmetic binary constants cropping diagonals indexing joining linear magnitudes predicates
products rearranging reductions reshaping sorting strides transcendental unary"""
BATCH = 5
"""In the first sample of these operators, a first axis of this size is the batch."""


def is_batch(array):
    return array.shape[:1] == (BATCH,)


BATCHED = [
    case
    for case in CASES
    if family(case.operator) in FAMILIES.split()
    and case.sample is case.operator.samples[0]
    and any(map(is_batch, case.feeds.values()))
    and case.operator.type != "gather"  # whose first axis is the one that it indexes
]


@pytest.mark.parametrize("case", BATCHED, ids=lambda case: case.operator.type)
def test_no_batch_size_needs_another_trace(case):
    seeds = [OpDesc("assign", {"X": [name.removesuffix(GRAD)]}, {"Out": [name]}) for name in case.cotangents]
    ops, batch = [case.op, *seeds, *case.backward], Symbol("batch")
    types = [(a.dtype, (batch, *a.shape[1:]) if is_batch(a) else a.shape) for a in case.feeds.values()]
    traced = trace(analyse(BlockDesc(ops=ops), list(case.feeds), case.fetches), types, {batch: BATCH})
    for size in (0, 1, 2, 9):
        assert all(evaluate(guard, {batch: size}) >= 0 for guard in traced.guards), traced.guards
        feeds = {name: np.resize(a, (size, *a.shape[1:])) if is_batch(a) else a for name, a in case.feeds.items()}
        expected = interpret(ops, feeds, case.fetches)
        for name, actual in zip(case.fetches, evaluate_graph(traced.graph, list(feeds.values()), {batch: size})):
            assert_close(actual, expected[name], f"{name} for a batch of {size}")
