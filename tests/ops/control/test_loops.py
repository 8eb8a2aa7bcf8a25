"""What loops and branches carry, and what they cost."""

import numpy as np
import pytest
from ops.control.running import arrays, compiled, integer, interpreted, nodes, repeat, sequences, start, traces

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers
from headrace.graph.loops import Loop
from headrace.graph.scans import Scan

X = np.arange(6, dtype="float32").reshape(3, 2)


@pytest.fixture
def x():
    x = fluid.data("x", [None, 2])
    x.stop_gradient = False
    return x


@pytest.fixture
def count():
    return fluid.data("count", [1], "int64")


@pytest.mark.parametrize("run", [interpreted, compiled])
def test_a_variable_may_grow(x, count, run):
    out = x * 1
    repeat(count, lambda _: layers.assign(layers.concat([out, x], 0), out))
    for passes in (0, 1, 3):
        np.testing.assert_array_equal(run([out], x=X, count=np.array([passes]))[0], np.tile(X, [passes + 1, 1]))


@pytest.mark.parametrize("shape", [[1], [1, 2]])
def test_a_total_may_start_as_something_that_broadcasts(x, count, shape):
    total = layers.ones(shape, "float32")
    repeat(count, lambda _: layers.assign(x + total, total))
    np.testing.assert_array_equal(arrays([total], x=X, count=np.array([3]))[0], 3 * X + 1)
    assert arrays([total], x=X, count=np.array([0]))[0].ravel().tolist() == [1] * shape[-1]


def test_a_variable_may_become_sequences(count):
    words = fluid.data("words", [None, 2], lod_level=1)
    total = layers.fill_constant_batch_size_like(words, [-1, 2], "float32", 0)
    repeat(count, lambda _: layers.assign(words + total, total))
    [out] = interpreted([total], words=sequences(X, [1, 0, 2]), count=np.array([2]))
    np.testing.assert_array_equal(out, 2 * X)
    assert out.lod() == [[0, 1, 1, 3]]


def test_a_variable_may_get_its_first_value_in_a_loop(x):
    out = layers.create_tensor("float32")
    repeat(3, lambda i: layers.assign(x * layers.cast(i, "float32"), out))
    np.testing.assert_array_equal(arrays([out], x=X)[0], 2 * X)


def test_blocks_update_stored_variables(count):
    odd = layers.create_global_var([1], 0, "int64", persistable=True)

    def count_if_odd(i):
        with layers.Switch() as switch, switch.case(layers.equal(i % 2, integer(1))):
            layers.increment(odd)

    repeat(count, count_if_odd)
    start()
    for passes in (5, 0, 2):
        arrays([], count=np.array([passes]))
    assert np.array(fluid.global_scope().find_var(odd.name).get_tensor()) == [3]


def static_rnn(x, step):
    rnn, steps = layers.StaticRNN(), layers.stack([x] * 3)
    with rnn.step():
        rnn.output(step(rnn.step_input(steps)))
    return rnn()


def test_a_static_rnn_updates_running_statistics(x):
    static_rnn(x, lambda step: layers.batch_norm(step, momentum=0.5, moving_mean_name="mean"))
    start()
    np.testing.assert_allclose(arrays(["mean"], x=X)[0], X.mean(0) * (1 - 0.5**3))


def nested_loops(x, step):
    array = layers.create_array("float32")
    repeat(2, lambda _: repeat(2, lambda _: layers.array_write(step(x), layers.array_length(array), array)))
    return layers.tensor_array_to_tensor(array, 0, use_stack=True)[0]


@pytest.mark.parametrize("loop", [static_rnn, nested_loops])
def test_dropout_differs_by_pass_and_its_gradient_has_the_same_masks(x, loop):
    out = loop(x, lambda each: layers.dropout(each, 0.5))
    fluid.backward.append_backward(layers.reduce_sum(out))
    masks, gradient = arrays([out, "x@GRAD"], x=np.ones([64, 2], "float32"))
    assert len({mask.tobytes() for mask in masks}) == len(masks)
    np.testing.assert_array_equal(gradient, masks.sum(0))


def test_a_training_step_runs_each_loop_once_each_way(x, monkeypatch):
    out = layers.reduce_sum(static_rnn(x, layers.tanh), 0)
    repeat(3, lambda _: layers.assign(layers.fc(out, 2), out))
    fluid.optimizer.SGD(0.1).minimize(loss := layers.mean(out))
    start()
    graphs = traces(monkeypatch)
    arrays([loss, "x@GRAD"], x=X)
    assert [scan.schedule.backwards for scan in nodes(graphs[0], Scan)] == [False, True]
    assert len(nodes(graphs[0], Loop)) == 2


def test_tiny_branches_need_no_loop(count, monkeypatch):
    step = layers.cast(count, "float32")
    rate = layers.case([(step < 2, lambda: step * 0.5), (step < 4, lambda: layers.sqrt(step))], lambda: step * 0)
    graphs = traces(monkeypatch)
    assert [arrays([rate], count=np.array([each]))[0] for each in (1, 3, 5)] == pytest.approx([0.5, 3**0.5, 0])
    assert not nodes(graphs[0], Loop)


def test_a_tiny_branch_that_is_not_taken_gives_no_nan():
    y = fluid.data("y", [1])
    y.stop_gradient = False
    fluid.backward.append_backward(layers.cond(y > 0, lambda: layers.sqrt(y), lambda: y * 3))
    assert arrays(["y@GRAD"], y=np.zeros(1, "float32")) == [3]


@pytest.mark.parametrize("run", [interpreted, compiled])
def test_a_branch_that_is_not_taken_cannot_fail(x, count, run):
    out = layers.cond(count < 3, lambda: layers.gather(x, count), lambda: x)
    np.testing.assert_array_equal(run([out], x=X, count=np.array([7]))[0], X)
    np.testing.assert_array_equal(run([out], x=X, count=np.array([1]))[0], X[1:2])


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_one_side_of_if_else_may_have_no_rows(x, rows):
    choice = layers.IfElse(layers.reduce_sum(x, 1, keep_dim=True) > 2)
    with choice.true_block():
        choice.output(choice.input(x) - layers.mean(choice.input(x)))
    with choice.false_block():
        choice.output(choice.input(x) * 2)
    [out] = choice()
    fluid.backward.append_backward(layers.reduce_sum(out))
    actual, gradient = arrays([out, "x@GRAD"], x=X[:rows])
    np.testing.assert_array_equal(actual, np.concatenate([X[:1] * 2, X[1:] - 3.5])[:rows])
    np.testing.assert_array_equal(gradient, np.array([[2, 2], [0, 0], [0, 0]])[:rows])


def never_ending(x):
    with layers.While(layers.mean(x) > 0).block():
        layers.assign(x * 2, x)
    return x


def changing_a_dtype(x):
    out = layers.assign(x)
    repeat(2, lambda _: layers.assign(layers.cast(x, "int32"), out))
    return out


def needing_a_feed(x):
    missing = fluid.data("missing", [2])
    return layers.cond(layers.mean(x) > 0, lambda: x + missing, lambda: x)


def holding(index):
    def build(x):
        repeat(2, lambda _: repeat(2, lambda _: layers.assign(x * 2, x)))
        next(op for op in x.block.program.block(1).ops if op.type == "while")._set_attr("sub_block", index)
        return x

    return build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (never_ending, "the loop would never end"),
        (changing_a_dtype, r"assign_0.tmp_0: a loop or branch cannot mix float32\[3, 2\] and int32\[3, 2\]"),
        (needing_a_feed, "missing was not fed, and elementwise_add"),
        (holding(9), "the program has no such block"),
        (holding(1), "its block holds itself"),
    ],
)
def test_mistakes_are_explained(x, build, message):
    out = build(x)
    with pytest.raises(ProgramError, match=message):
        arrays([out], x=X)


def test_programs_that_differ_only_in_a_block_do_not_share_code():
    for factor in (2, 3):
        with fluid.program_guard(fluid.Program()), fluid.unique_name.guard():
            out = fluid.data("x", [3, 2]) * 1
            repeat(1, lambda _, out=out, factor=factor: layers.assign(out * factor, out))
            np.testing.assert_array_equal(compiled([out], x=X)[0], X * factor)
