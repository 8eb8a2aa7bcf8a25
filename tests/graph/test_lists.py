"""Lists on the heap agree with dictionaries, however they were written, joined and hidden."""

import numpy as np
import pytest

from headrace import graph as g
from headrace.graph import lists
from headrace.graph.closed import traced_graph
from headrace.graph.facts import Facts, recording
from headrace.graph.interpreter import interpret

INDICES = 12


def write(items, index, number):
    return lists.write(items, g.as_value(index, g.INT64), g.full([1], number, g.FLOAT64))


@pytest.mark.parametrize("seed", range(3))
def test_a_cotangent_adds_its_live_entries(seed):
    random = np.random.default_rng(seed)
    with recording(Facts({})):
        made = [(lists.empty(), np.zeros(INDICES))]
        for number in range(80):
            (items, sums), index = made[-1], random.integers(INDICES)
            others = np.arange(INDICES) != index
            other, other_sums = made[random.integers(len(made)) // 4]
            choices = [
                (write(items, index, number), np.where(others, sums, number)),
                (lists.hide(items, g.as_value(index, g.INT64)), sums * others),
                (lists.join(other, items), sums + other_sums),
            ]
            made.append(choices[random.integers(3)])
        offsets = g.iota([INDICES + 1], 0)
        graph = traced_graph([], [lists.total_rows(items, offsets, (INDICES,), g.FLOAT64) for items, _ in made[::8]])
    np.testing.assert_array_equal(interpret(graph, []), [sums for _, sums in made[::8]])


def test_a_read_finds_the_latest_write():
    indices = [*range(40), *np.random.default_rng(0).integers(40, size=25)]
    with recording(Facts({})):
        items = lists.empty()
        for number, index in enumerate(indices):
            items = write(items, index, number)
        handles = [g.slice_axis(lists.records(items, index, 1, 0), 1, 0, 1) for index in range(40)]
        graph = traced_graph([], [g.recall(g.concat(handles, 0), (), g.FLOAT64), lists.length(items)])
    numbers, length = interpret(graph, [])
    assert dict(enumerate(numbers.ravel())) == {index: number for number, index in enumerate(indices)}
    assert length == 40
