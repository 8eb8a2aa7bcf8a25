"""Sizes that come from data, and updates that touch only some rows."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import BATCH, Function

from headrace import graph as g
from headrace.errors import ProgramError
from headrace.runtime.executable import CheckFailed
from headrace.sizes import typical

COUNT = ((), "int64")


def updating_last(function):
    destinations = [""] * (len(function.outputs) - 1) + [function.inputs[-1]]
    function.computation = replace(function.computation, destinations=destinations)
    return function


def test_the_arena_grows_and_the_step_still_happens_once():
    def build(count, steps):
        numbers = g.iota([g.measure(count)], 0)
        return g.concat([numbers, g.flip(numbers * 2, [0])], 0), steps + 1

    run, steps = updating_last(Function(build, COUNT, (1,))).compiled(), np.zeros(1, "float32")
    for taken, count in enumerate([3, 0, 9_000_000, 5], 1):
        [result] = run([np.array(count), steps])
        np.testing.assert_array_equal(result, np.concatenate([np.arange(count), 2 * np.arange(count)[::-1]]))
        assert steps == taken


@pytest.mark.parametrize(
    ("count", "message"), [(4, "do not fit each other"), (-1, "came out as -1"), (2**40, "came out")]
)
def test_a_size_that_does_not_fit_fails_the_step(count, message):
    function = Function(lambda count, x: x + g.full([g.measure(count)], 1, x.dtype), COUNT, (BATCH,))
    arrays = [np.array(count), np.zeros(5, "float32")]
    with pytest.raises(CheckFailed):
        function.compiled()(arrays)
    with pytest.raises(ProgramError, match=message):
        function.interpreted(arrays)


def test_a_shape_tensor_needs_no_measure():
    def build(x):
        shape = g.concat([g.full([1], size, g.INT32) for size in x.shape], 0)
        assert g.measure(g.slice_axis(shape, 0, 0, 1) * 2 + 1) == 2 * BATCH + 1
        return x

    assert not Function(build, (BATCH, 3)).graph.measures


@pytest.mark.parametrize("combiner", ["add", "maximum", "minimum"])
def test_scatter(combiner):
    def build(rows, index):
        return g.scatter_rows(rows, index, BATCH, combiner), g.take_rows(g.scatter_rows(rows, index, BATCH), index)

    Function(build, (13, 11), ((13,), "int64")).check(batches=(0, 1, 5))


def test_replacing_rows_in_place_touches_only_those_rows():
    def build(index, table):
        return [g.replace_rows(table, index, g.take_rows(table, index) + 1)]

    function = updating_last(Function(build, ((BATCH,), "int64"), (100_000, 3)))
    assert max(typical(kernel.work) for kernel in function.kernels()) < 100_000
    table, expected = np.zeros((100_000, 3), "float32"), np.zeros((100_000, 3), "float32")
    function.compiled()([np.array([7, 99_999]), table], 2)
    expected[[7, 99_999]] = 1
    np.testing.assert_array_equal(table, expected)


def test_replacing_rows_leaves_an_input_that_is_not_updated():
    function = Function(lambda table: g.replace_rows(table, g.iota([2], 0) * 3, g.full([2, 3], 9, table.dtype)), (5, 3))
    function.check()


def test_gathering_from_what_a_loop_has_grown():
    def build(x, index):
        def longer(rows):
            return g.as_value(rows.shape[0], g.INT64) < 6, [g.concat([rows, x], 0)]

        [grown] = g.while_loop(g.constant(True, g.BOOL), [x], longer)
        return g.take_rows(grown, index)

    Function(build, (2, 3), ((4,), "int64")).check()


def test_a_size_is_read_only_when_it_has_been_added_up():
    def build(counts):
        return g.iota([g.measure(g.scatter_rows(counts, g.full([3], 0, g.INT64), 1))], 0)

    assert len(Function(build, ((3,), "int64")).compiled()([np.array([1, 2, 4])])[0]) == 7
