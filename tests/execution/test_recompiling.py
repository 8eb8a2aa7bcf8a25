"""When a step needs new code, and when it must not."""

import numpy as np
import pytest
from execution.training import Classifier, batch, counting_work

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers


def numbers(*shape):
    return np.random.default_rng(shape).random(shape, "float32")


def plans_loaded(executor, fetch, expected, feeds):
    """How many plans each feed needs, given that the fetch must equal `expected` of the fed arrays."""
    counts = []
    for feed in feeds:
        with counting_work() as work:
            [result] = executor.run(feed=feed, fetch_list=[fetch])
        np.testing.assert_allclose(result, expected(**feed), rtol=1e-5)
        assert result.shape == expected(**feed).shape
        assert work["loaded"] or not work
        counts.append(work["loaded"])
    return counts


@pytest.mark.parametrize("first_rows", [0, 1, 8])
def test_a_new_batch_size_compiles_nothing(first_rows):
    classifier = Classifier()
    with counting_work() as work:
        classifier.step(classifier.new_scope(), batch(first_rows))
    assert work["loaded"] == 1

    for rows in (8, 1, 0, 2, 17, 300):
        with counting_work() as work:
            loss = classifier.step(classifier.new_scope(), batch(rows))
        assert not work
        with interpreting():
            assert loss == pytest.approx(classifier.step(classifier.new_scope(), batch(rows)), rel=1e-5, nan_ok=True)


def test_an_undeclared_size_is_constant_until_a_second_value_is_seen(executor):
    total = layers.reduce_sum(layers.data("x", [3]), 1)
    feeds = [{"x": numbers(*shape)} for shape in [(2, 3), (5, 3), (2, 4), (2, 3), (7, 19), (1, 1), (2, 0), (2, 300)]]
    assert plans_loaded(executor, total, lambda x: x.sum(1), feeds) == [1, 0, 1, 0, 0, 0, 0, 0]


def test_a_size_that_broadcasts_picks_another_plan(executor):
    total = fluid.data("a", [None, 3]) + fluid.data("b", [None, 3])
    rows = [(4, 4), (6, 6), (4, 1), (9, 1), (1, 5), (1, 2), (1, 1), (7, 7), (3, 1)]
    feeds = [{"a": numbers(a, 3), "b": numbers(b, 3) + 1} for a, b in rows]
    assert plans_loaded(executor, total, lambda a, b: a + b, feeds) == [1, 0, 1, 0, 1, 0, 0, 0, 0]
    with pytest.raises(ProgramError, match=r"a: float32\[4, 3\], b: float32\[2, 3\]"):
        executor.run(feed={"a": numbers(4, 3), "b": numbers(2, 3)}, fetch_list=[total])


def test_each_dtype_that_is_fed_gets_a_plan(executor):
    doubled = layers.scale(layers.data("x", [3]), 2)
    feeds = [{"x": numbers(2, 3).astype(dtype)} for dtype in ("float32", "float64", "float32", "float64")]
    assert plans_loaded(executor, doubled, lambda x: 2 * x, feeds) == [1, 1, 0, 0]


def test_an_optimizer_added_after_a_run_takes_effect(executor):
    weight = layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(3))
    loss = layers.mean(layers.square(weight))
    executor.run(fluid.default_startup_program())
    assert [executor.run(fetch_list=[loss], use_program_cache=True)[0] for _ in range(2)] == [9, 9]

    fluid.optimizer.SGD(0.25).minimize(loss)
    executor.run(fluid.default_startup_program())
    assert [executor.run(fetch_list=[loss], use_program_cache=True)[0] for _ in range(2)] == [9, 2.25]


def test_a_parameter_set_between_runs_is_used_whatever_its_shape(executor):
    doubled = layers.create_parameter([2], "float32", name="weight") * 2
    executor.run(fluid.default_startup_program())
    for values in ([1, 2], [3, 4], [5, 6, 7], [8, 9]):
        fluid.global_scope().find_var("weight").get_tensor().set(np.float32(values), fluid.CPUPlace())
        assert executor.run(fetch_list=[doubled])[0].tolist() == [2 * value for value in values]
