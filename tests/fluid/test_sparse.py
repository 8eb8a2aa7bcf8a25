"""Sparse gradients: what they give, what they cost, and what is refused."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from fluid.programs import fresh
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers, optimizer
from headrace.graph.core import topological
from headrace.graph.indexing import ReplaceRows
from headrace.graph.interpreter import interpret
from headrace.graph.sources import Input
from headrace.ops.selected_rows import _number_distinct

HEIGHT = 1009
BY_ROWS = {
    "sgd": partial(optimizer.SGD, 0.1),
    "adagrad": partial(optimizer.Adagrad, 0.1),
    "ftrl": partial(optimizer.Ftrl, 0.1, 0.01, 0.02),
    "lazy adam": partial(optimizer.Adam, 0.1, lazy_mode=True),
}
BATCHES = [[7, 3, 7, HEIGHT - 1, 7], [], [0], [3, 3]]


def model(is_sparse=True):
    ids = fluid.data("ids", [None], "int64")
    start = np.random.RandomState(0).uniform(-1, 1, (HEIGHT, 3)).astype("float32")
    table = fluid.ParamAttr("table", fluid.initializer.NumpyArrayInitializer(start))
    first, second = (fluid.embedding(ids, [HEIGHT, 3], is_sparse, param_attr=table) for _ in range(2))
    return layers.reduce_sum(layers.tanh(first) * second)


def started():
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    return lambda ids, *fetches: executor.run(feed={"ids": np.array(ids, "int64")}, fetch_list=fetches)


def table():
    return np.array(fluid.global_scope().find_var("table").get_tensor())


def trained(make_optimizer, batches, is_sparse=True):
    with fresh(fluid):
        make_optimizer().minimize(model(is_sparse))
        run = started()
        for ids in batches:
            run(ids)
        return table()


@pytest.mark.parametrize("make_optimizer", [BY_ROWS["sgd"], BY_ROWS["adagrad"], partial(optimizer.Momentum, 0.1, 0.9)])
def test_a_sparse_step_gives_what_a_dense_one_does(make_optimizer):
    sparse, dense = (trained(make_optimizer, BATCHES, is_sparse) for is_sparse in (True, False))
    np.testing.assert_allclose(sparse, dense, atol=1e-6)


def test_sparse_ftrl_changes_only_its_rows_and_as_dense_ftrl_would():
    rows, expected = [3, 7], trained(BY_ROWS["ftrl"], [])
    expected[rows] = trained(BY_ROWS["ftrl"], [[7, 3, 7]] * 2, is_sparse=False)[rows]
    np.testing.assert_allclose(trained(BY_ROWS["ftrl"], [[7, 3, 7]] * 2), expected, atol=1e-6)


def test_ftrl_takes_its_own_l2():
    updates, _ = BY_ROWS["ftrl"]().minimize(model())
    assert [updates[0].attr("l1"), updates[0].attr("l2")] == pytest.approx([0.01, 0.02])


@pytest.mark.parametrize("lazy_mode", [False, True])
def test_adam_moves_absent_rows_unless_it_is_lazy(lazy_mode):
    make_optimizer = partial(optimizer.Adam, 0.1, lazy_mode=lazy_mode)
    moved = trained(make_optimizer, [[9]]) != trained(make_optimizer, [[9], [2]])
    assert np.flatnonzero(moved.any(1)).tolist() == ([2] if lazy_mode else [2, 9])


@pytest.mark.parametrize("name", BY_ROWS)
def test_nothing_but_the_tables_has_their_size(name):
    BY_ROWS[name]().minimize(model())
    run = started()
    with interpreting(), patch("headrace.execution.step.interpret", wraps=interpret) as spy:
        run(BATCHES[0])
    values = topological(spy.call_args.args[0].outputs)
    tall = [value for value in values if HEIGHT in value.shape or HEIGHT * 3 in value.shape]
    tables = [value for value in tall if isinstance(value.op, Input)]
    assert tables and [type(value.op) for value in tall if value not in tables] == [ReplaceRows] * len(tables)
    assert {value.inputs[0] for value in tall if value not in tables} == set(tables)


@settings(max_examples=50)
@given(st.lists(st.integers(0, 20) | st.integers(0, 8).map(lambda n: n << 31) | st.integers(0, 2**63 - 1)))
def test_ids_are_numbered_as_they_first_appear(listed):
    ids, expected = np.array(listed, np.int64), list(dict.fromkeys(listed))
    numbers, distinct, count, buckets = (np.zeros(size, np.int64) for size in (ids.size, ids.size, 1, 2 * ids.size))
    _number_distinct(0, ids, numbers, distinct, count, buckets)
    assert distinct[: count[0]].tolist() == expected
    assert distinct[numbers].tolist() == listed


@pytest.mark.parametrize("bad", [-1, HEIGHT])
def test_an_id_outside_the_table_changes_nothing(bad):
    BY_ROWS["adagrad"]().minimize(model())
    run, before = started(), table()
    with pytest.raises(ProgramError, match=rf"ids: int64.*the id {bad} at \[1\] is outside"):
        run([2, bad])
    np.testing.assert_array_equal(table(), before)


def test_selected_rows_are_declared_and_cannot_be_fetched():
    [(_, gradient)] = fluid.backward.append_backward(model())
    assert (gradient.type, gradient.shape) == (fluid.core.VarDesc.VarType.SELECTED_ROWS, (HEIGHT, 3))
    with pytest.raises(ProgramError, match="table@GRAD holds selected rows, which cannot be fetched"):
        started()([1], gradient)
    with pytest.raises(ProgramError, match=r"table@GRAD.*needs a tensor, got selected rows"):
        layers.reduce_sum(gradient)


def table_after_each_step(executor, optimizer, steps):
    ones = fluid.ParamAttr("table", fluid.initializer.Constant(1.0))
    rows = fluid.embedding(fluid.data("ids", [None], "int64"), [4, 1], is_sparse=True, param_attr=ones)
    optimizer.minimize(layers.reduce_sum(rows))
    executor.run(fluid.default_startup_program())
    return [executor.run(feed={"ids": [3, 0, 2]}, fetch_list=["table"])[0].ravel() for _ in range(steps)]


def test_momentum_updates_distinct_ids_in_any_order(executor):
    [table] = table_after_each_step(executor, fluid.optimizer.Momentum(0.5, 0.9), 1)
    assert table.tolist() == [0.5, 1, 0.5, 0.5]


def test_ftrl_survives_a_warm_up_from_zero(executor):
    first, second = table_after_each_step(executor, fluid.optimizer.Ftrl(layers.linear_lr_warmup(1.0, 2, 0.0, 1.0)), 2)
    assert first.tolist() == [1, 1, 1, 1]
    assert second.tolist() == [0.5, 1, 0.5, 0.5]
