import numpy as np
import pytest
from fluid.feeding.scenarios import inputs, on_places, regression, rows, start, state

from headrace import fluid
from headrace.execution import interpreting, native
from headrace.fluid import layers
from headrace.fluid.core import EnforceNotMet


@pytest.fixture
def loss():
    _, loss = regression(fluid, *inputs(fluid))
    fluid.optimizer.SGD(0.1).minimize(loss)
    return loss


def assert_close(ours, expected):
    for each, other in zip(ours, expected, strict=True):
        np.testing.assert_allclose(each, other, rtol=1e-4, atol=1e-6)


def assert_trains_as_on_one_place(loss, feed, count):
    states = []
    for program in (fluid.default_main_program(), on_places(fluid, count, loss)):
        exe = start(fluid)
        for _ in range(3):
            exe.run(program, feed)
        states.append(state(fluid))
    assert_close(*states)


@pytest.mark.parametrize("count", [1, 8])
def test_even_parts_train_as_the_whole_batch_does(loss, count):
    assert_trains_as_on_one_place(loss, rows(16), count)


def test_a_sparse_table_inside_a_recurrent_net():
    words, rnn = fluid.data("words", [None, 1], "int64", lod_level=1), layers.DynamicRNN()
    with rnn.block():
        vector = layers.embedding(rnn.step_input(words), [6, 2], is_sparse=True)
        memory = rnn.memory(shape=[2])
        rnn.update_memory(memory, hidden := layers.tanh(vector + memory))
        rnn.output(hidden)
    loss = layers.mean(layers.sequence_last_step(rnn()))
    fluid.optimizer.Adagrad(0.1).minimize(loss)
    feed = {"words": fluid.create_lod_tensor([[1, 2], [2], [3, 1, 1], [5]], [[2, 1, 3, 1]], fluid.CPUPlace())}
    with interpreting():
        assert_trains_as_on_one_place(loss, feed, 2)


def test_more_places_compile_nothing_more(loss, monkeypatch):
    plans, plan = [], native.NativeStep._plan
    monkeypatch.setattr(native.NativeStep, "_plan", lambda *given: plans.append(1) or plan(*given))
    exe, train = start(fluid), on_places(fluid, 16, loss)
    for size in (32, 48, 47):
        exe.run(train, rows(size), [loss])
    assert len(plans) == 2


def test_parallel_executor_takes_cpu_num_and_a_scope(loss, monkeypatch, tmp_path):
    monkeypatch.setenv("CPU_NUM", "4")
    with fluid.scope_guard(scope := fluid.Scope()):
        exe = start(fluid)
    train = fluid.ParallelExecutor(False, loss.name, scope=scope)
    assert train.device_count == 4
    [x] = train.run(["x"], feed_dict=rows(9))  # Fluid refuses this size
    np.testing.assert_array_equal(x, rows(9)["x"])
    shared = fluid.ParallelExecutor(False, loss.name, share_vars_from=train)
    assert shared.run([loss], rows(4))[0].shape == (4,)
    with fluid.scope_guard(scope):
        fluid.io.save_params(exe, tmp_path, fluid.CompiledProgram(fluid.default_main_program()))
    assert len(list(tmp_path.iterdir())) == 3


def test_later_edits_are_not_seen_and_updates_can_be_picked():
    _, loss = regression(fluid, *inputs(fluid))
    early = fluid.CompiledProgram(fluid.default_main_program())
    update = fluid.optimizer.SGD(0.1).minimize(loss)
    exe = start(fluid)
    [before] = exe.run(early, rows(4), [loss])
    assert exe.run(early, rows(4), [loss])[0] == before
    exe.run(on_places(fluid, 2, loss), rows(4), [loss, update], use_prune=True)
    assert exe.run(early, rows(4), [loss])[0] < before


def test_what_is_set_reaches_every_place_and_a_failure_changes_nothing():
    ids, total = fluid.data("ids", [None, 1], "int64"), layers.create_global_var([1], 0.0, "float32", True)
    layers.assign(total + layers.reduce_sum(layers.one_hot(ids, 3)), total)
    exe, program, good = start(fluid), on_places(fluid, 2), {"ids": [[0], [1], [2]]}
    assert [exe.run(program, good, [total])[0].tolist() for _ in range(2)] == [[2, 1], [4, 2]]
    fluid.global_scope().find_var(total.name).get_tensor().set(np.float32([10]), fluid.CPUPlace())
    for bad in ([[7], [0]], [[0], [7]]):
        with pytest.raises(EnforceNotMet, match="7"):
            exe.run(program, {"ids": bad})
    assert exe.run(program, good, [total])[0].tolist() == [12, 11]


def test_places_drop_different_units():
    dropped = layers.dropout(fluid.data("x", [None, 64]), 0.5)
    first, second = start(fluid).run(on_places(fluid, 2), {"x": np.ones((2, 64), "float32")}, [dropped])[0]
    assert (first != second).any()


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (rows(2), "x was fed 2 samples, too few to train on 3 places"),
        ([rows(2)] * 2, "2 batches for 3 places"),
        ([rows(2)] * 4, "4 batches for 3 places"),
        ([rows(2), rows(2), {"x": rows(2)["x"]}], "the same variables"),
        ({"x": rows(3)["x"]}, "y was not fed"),
    ],
)
def test_bad_feeds(loss, feed, message):
    with pytest.raises(EnforceNotMet, match=message):
        start(fluid).run(on_places(fluid, 3, loss), feed)


@pytest.mark.parametrize(("name", "value"), [("sync_batch_norm", True), ("async_mode", True)])
def test_strategies_that_would_change_results_are_refused(loss, name, value):
    setattr(strategy := fluid.BuildStrategy(), name, value)
    with pytest.raises(EnforceNotMet, match=name):
        start(fluid).run(on_places(fluid, 2, loss, build_strategy=strategy), rows(2))


def test_misuse(loss, monkeypatch):
    with pytest.raises(EnforceNotMet, match="loss_name must be given"):
        on_places(fluid, 2)
    with pytest.raises(EnforceNotMet, match="only once"):
        on_places(fluid, 2, loss).with_data_parallel(loss.name)
    with pytest.raises(AttributeError, match="fuse_everything"):
        fluid.BuildStrategy().fuse_everything = True
    monkeypatch.setenv("CPU_NUM", "many")
    with pytest.raises(EnforceNotMet, match="CPU_NUM must be a positive whole number"):
        fluid.ParallelExecutor(False, loss.name)
