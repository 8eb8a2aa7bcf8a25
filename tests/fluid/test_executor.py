from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fluid.programs import regression

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.preparing import MAX_STEPS

ROWS = np.arange(6, dtype="float32").reshape(2, 3)
CPU = fluid.CPUPlace()


@pytest.fixture
def doubled():
    return fluid.data("x", [None, 3]) * 2


def tensor_of(array):
    tensor = fluid.LoDTensor()
    tensor.set(array, CPU)
    return tensor


def weights():
    return np.array(fluid.global_scope().find_var("fc_0.w_0").get_tensor())


def test_every_form_of_feed(doubled, executor):
    unaligned = np.frombuffer(b"\0" + ROWS.tobytes(), "float32", offset=1).reshape(2, 3)
    strided, swapped = np.repeat(ROWS, 2, 1)[:, ::2], ROWS.astype(ROWS.dtype.newbyteorder())
    for value in (ROWS, [[0, 1, 2], [3, 4, 5]], np.asfortranarray(ROWS), strided, swapped, unaligned, tensor_of(ROWS)):
        np.testing.assert_array_equal(executor.run(feed={"x": value}, fetch_list=[doubled])[0], ROWS * 2)


def test_a_checked_feed_may_lack_its_last_axes_but_have_no_more(doubled, executor):
    assert executor.run(feed={"x": ROWS[0]}, fetch_list=[doubled])[0].tolist() == [0, 2, 4]
    with pytest.raises(ProgramError, match=r"x was fed float32\[2, 3, 1\]"):
        executor.run(feed={"x": ROWS[..., None]}, fetch_list=[doubled])


def test_a_column_fed_for_flat_sequences_is_explained(executor):
    ids = fluid.data("ids", [None], "int64", lod_level=1)
    with pytest.raises(ProgramError, match=r"hint: drop the last axis.*create_lod_tensor"):
        executor.run(feed={"ids": fluid.create_lod_tensor([[4, 5]], [[2]], CPU)}, fetch_list=[ids], return_numpy=False)


def test_reading_a_variable_without_a_run(executor):
    counter = layers.create_global_var([1], 7, "float32", persistable=True, name="counter")
    assert fluid.framework._get_var("counter") is counter
    with pytest.raises(ProgramError, match="counter has no value"):
        fluid.executor._fetch_var("counter")
    executor.run(fluid.default_startup_program())
    assert fluid.executor._fetch_var("counter").tolist() == [7]
    assert fluid.executor.as_numpy([fluid.executor._fetch_var("counter", return_numpy=False)])[0].tolist() == [7]
    with pytest.raises(ProgramError, match="holds sequences"):
        fluid.executor.as_numpy(fluid.create_lod_tensor(ROWS, [[1, 1]], CPU))


def test_every_form_of_fetch(doubled, executor):
    for fetch_list, count in [(None, 0), (doubled, 1), (doubled.name, 1), ((doubled, doubled.name), 2)]:
        results = executor.run(feed={"x": ROWS}, fetch_list=fetch_list)
        assert [each.tolist() for each in results] == [(ROWS * 2).tolist()] * count
    [tensor] = executor.run(feed={"x": ROWS}, fetch_list=[doubled], return_numpy=False)
    assert (tensor.shape(), tensor.lod(), np.array(tensor).sum()) == ([2, 3], [], 30)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "x was not fed"),
        ({"x": None}, "x was fed None"),
        ({"x": [[1, 2, 3], [4]]}, "the feed for x is not an array"),
        ({"x": np.array([["a"]])}, "the feed for x has the dtype <U1"),
        ({"x": ROWS.astype("float64")}, "x was fed float64"),
        ({"x": fluid.LoDTensor()}, "x was fed a LoDTensor that has no value"),
    ],
)
def test_a_bad_feed_names_the_variable_and_the_line(doubled, executor, feed, message):
    with pytest.raises(ProgramError, match=rf"test_executor.py:\d+: {message}"):
        executor.run(feed=feed, fetch_list=[doubled])


def test_an_unknown_feed_is_ignored_with_a_warning(doubled, executor):
    with pytest.warns(UserWarning, match="extra is fed"):
        assert executor.run(feed={"extra": None, "x": ROWS}, fetch_list=[doubled])[0].sum() == 30


def test_an_edit_takes_effect_at_the_next_run(doubled, executor):
    assert executor.run(feed={"x": ROWS}, fetch_list=[doubled])[0].sum() == 30
    doubled.op._set_attr("scale", 3)
    assert executor.run(feed={"x": ROWS}, fetch_list=[doubled])[0].sum() == 45


def test_prepared_steps_are_reused_and_bounded(doubled, executor):
    program = fluid.default_main_program()
    with interpreting():
        for count in range(MAX_STEPS + 5):
            executor.run(feed={"x": ROWS}, fetch_list=[doubled] * count)
        steps = program._steps
        executor.run(feed={"x": ROWS}, fetch_list=[doubled] * MAX_STEPS)
    assert program._steps is steps and len(steps) == MAX_STEPS


def test_threads_share_an_executor(doubled, executor):
    def run(number):
        fetches = [doubled, "x"][: 1 + number % 2]
        return executor.run(feed={"x": np.full((number, 3), number, "float32")}, fetch_list=fetches)[0].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 60))) == [6 * number**2 for number in range(1, 60)]


def test_use_prune_skips_what_is_not_needed_but_still_trains(executor):
    regression(fluid)
    layers.exp(fluid.data("never_fed", [1]))
    executor.run(fluid.default_startup_program(), use_prune=True)
    before = weights()
    with interpreting():
        executor.run(feed={"x": ROWS, "y": ROWS[:, :1]}, fetch_list=["x"], use_prune=True)
    assert (weights() != before).all()


def test_use_prune_runs_only_the_fetched_optimizer(executor):
    first, second = (layers.mean(layers.fc(fluid.data(name, [None, 3]), 1)) for name in "ab")
    fluid.optimizer.SGD(0.1).minimize(first)
    updates = fluid.optimizer.SGD(0.1).minimize(second)
    executor.run(fluid.default_startup_program())
    before = weights()
    with interpreting():
        _, bias = executor.run(feed={"b": ROWS}, fetch_list=[second, updates, "fc_1.b_0"], use_prune=True)
    assert bias == pytest.approx(-0.1) and (weights() == before).all()


def test_scopes_keep_their_own_values(executor):
    layers.create_global_var([1], 2.0, "float32", persistable=True, name="count")
    scope = fluid.Scope()
    executor.run(fluid.default_startup_program(), scope=scope)
    child = scope.new_scope()
    assert fluid.global_scope().find_var("count") is None
    assert executor.run(fetch_list=["count"], scope=child) == [2]
    child.var("count").get_tensor().set(np.float32([5]), CPU)
    assert [executor.run(fetch_list=["count"], scope=each)[0] for each in (scope, child)] == [2, 5]


def test_a_closed_executor_refuses(executor):
    executor.close()
    with pytest.raises(RuntimeError, match="closed"):
        executor.run()


def test_a_tensor_shares_no_memory():
    source = ROWS.copy()
    tensor = tensor_of(source)
    source[:], np.asarray(tensor)[:] = -1, -2
    np.testing.assert_array_equal(np.array(tensor, "float64"), ROWS)


def test_sequence_offsets():
    tensor = fluid.create_lod_tensor([[1, 2], [], [3]], [[2, 0, 1]], CPU)
    assert (tensor.shape(), tensor.lod(), tensor.recursive_sequence_lengths()) == ([3, 1], [[0, 2, 2, 3]], [[2, 0, 1]])
    for lod in ([[1, 3]], [[0, 2, 1]], [[0, 2], [0, 3]]):
        with pytest.raises(ProgramError, match="not the offsets"):
            tensor.set_lod(lod)
    with pytest.raises(ProgramError, match="do not add up"):
        fluid.create_lod_tensor(ROWS, [[3]], CPU)


def test_the_feeder_stacks_casts_and_reshapes():
    feeder = fluid.DataFeeder([layers.data("image", [1, 2, 3]), layers.data("label", [1], dtype="int64").name], CPU)
    feed = {name: np.array(tensor) for name, tensor in feeder.feed([(np.arange(6), 4), (np.ones(6), 5)]).items()}
    assert (feed["image"].shape, feed["image"].dtype) == ((2, 1, 2, 3), "float32")
    assert (feed["label"].tolist(), feed["label"].dtype) == ([[4], [5]], "int64")
    for batch, message in [
        ([(np.ones(6),)], "sample 0 has 1 fields"),
        ([(np.ones(5), 0)], r"image has the shape \[1, 5\]"),
        ([(np.ones(6), 0), (np.ones(5), 0)], "image is not an array"),
    ]:
        with pytest.raises(ProgramError, match=message):
            feeder.feed(batch)
