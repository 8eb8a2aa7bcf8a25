"""Gradients through loops, branches and arrays agree with finite differences, in float64."""

from contextlib import nullcontext

import numpy as np
import pytest
from ops.control.running import integer, repeat

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers

X = np.random.default_rng(0).uniform(-1, 1, (4, 3))
LENGTHS = [1, 0, 3]
CASES = []


def case(build):
    CASES.append(build)
    return build


def dense(x):
    return layers.fc(x, 3, act="tanh")


def joined(array):
    return layers.tensor_array_to_tensor(array, axis=0)[0]


@case
def a_variable_that_a_loop_overwrites(x):
    hidden = dense(x)
    before = layers.square(hidden)
    repeat(3, lambda _: layers.assign(dense(hidden) * x, hidden))
    return hidden * before


@case
def loops_that_write_without_reading(x):
    kept, replaced = dense(x), dense(x)
    repeat(0, lambda _: layers.assign(dense(x), kept))
    repeat(2, lambda _: layers.assign(dense(x), replaced))
    return kept * replaced


@case
def nested_loops(x):
    hidden = dense(x)

    def outer(step):
        inner = hidden * 0.5
        repeat(step, lambda _: layers.assign(dense(inner) + hidden, inner))
        layers.assign(dense(inner), hidden)

    repeat(3, outer)
    return hidden


@case
def loop_variables_that_change_places(x):
    count = integer(3)
    loop_vars = [integer(0), dense(x), dense(x)]
    _, a, b = layers.while_loop(lambda step, *_: step < count, lambda step, a, b: (step + 1, dense(b), a), loop_vars)
    return a * layers.exp(b)


@case
def an_array_as_a_loop_variable(x):
    step, count = integer(0), integer(2)

    def body(step, array):
        return step + 1, layers.array_write(dense(layers.array_read(array, step)), step + 1, array)

    return joined(layers.while_loop(lambda step, _: step < count, body, [step, layers.array_write(x, step)])[1])


@case
def both_ways_through_cond(x):
    yes = layers.mean(x) < 9
    first = layers.cond(yes, lambda: dense(x), lambda: dense(x * x))
    second, same = layers.cond(layers.logical_not(yes), lambda: (dense(first), x), lambda: (dense(first * x), first))
    return second * same


@case
def a_branch_not_taken_that_would_give_nan(x):
    return layers.cond(layers.mean(x) > 9, lambda: layers.sqrt(dense(x) - 9), lambda: dense(x))


@case
def branches_in_a_loop(x):
    hidden = dense(x)

    def body(step):
        ways = [(step < 1, lambda: dense(hidden)), (step < 2, lambda: hidden * x)]
        first = layers.case(ways, lambda: layers.sin(hidden))
        layers.assign(layers.switch_case(step, [lambda: first, lambda: dense(first)]), hidden)

    repeat(3, body)
    return hidden


@case
def a_loop_in_a_branch(x):
    def looping():
        hidden = dense(x)
        repeat(2, lambda _: layers.assign(dense(hidden), hidden))
        return hidden

    return layers.cond(layers.mean(x) < 9, looping, lambda: x)


@case
def switches_that_may_overwrite(x):
    kept, replaced = dense(x), dense(x)
    for target, bound in ((kept, -9), (replaced, 9)):
        with layers.Switch() as switch, switch.case(layers.mean(x) < bound):
            layers.assign(dense(x), target)
    return kept * replaced


def by_rows(x, bound):
    rows = layers.IfElse(x[:, :1] > bound)
    with rows.true_block():
        rows.output(dense(rows.input(x)))
    with rows.false_block():
        rows.output(layers.square(dense(rows.input(x))))
    return rows()[0]


@case
def if_else(x):
    return by_rows(x, 0) * by_rows(x, 9)


@case
def if_else_in_a_loop(x):
    hidden = dense(x)
    repeat(2, lambda _: layers.assign(by_rows(hidden, 0), hidden))
    return hidden


@case
def an_array_read_and_written_several_times(x):
    zero, one = integer(0), integer(1)
    array = layers.array_write(dense(x), zero)
    layers.array_write(layers.array_read(array, zero) * layers.array_read(array, zero), one, array)
    layers.array_write(dense(layers.array_read(array, zero)), zero, array)
    layers.array_write(dense(x), integer(2), array)
    return layers.array_read(array, zero) * layers.array_read(array, one)


@case
def an_array_whose_index_moves_on(x):
    step = integer(0)
    array = layers.array_write(dense(x), step)
    layers.array_write(dense(x), layers.increment(step), array)
    return layers.tensor_array_to_tensor(array, axis=1, use_stack=True)[0] * layers.mean(joined(array))


@case
def an_array_that_loops_fill_and_read(x):
    array, total = layers.array_write(dense(x), integer(0)), dense(x)
    repeat(2, lambda step: layers.array_write(dense(x) * layers.cast(step + 1, "float64"), step + 1, array))
    repeat(3, lambda step: layers.assign(layers.tanh(total + layers.array_read(array, step)), total))
    return total * layers.array_read(array, integer(1))


@case
def a_loop_that_overwrites_one_place_of_an_array(x):
    zero = integer(0)
    array = layers.array_write(dense(x), zero)
    repeat(3, lambda _: layers.array_write(dense(layers.array_read(array, zero)), zero, array))
    return layers.array_read(array, zero)


@case
def dropout_in_nested_loops(x):
    hidden = dense(x)
    repeat(2, lambda _: repeat(2, lambda _: layers.assign(dense(layers.dropout(hidden, 0.4, seed=3)), hidden)))
    return hidden


@case
def a_static_rnn_with_dropout_and_a_branch(x):
    rnn, steps, start = layers.StaticRNN(), layers.stack([x, dense(x), x * x]), dense(x)
    with rnn.step():
        word, hidden = rnn.step_input(steps), rnn.memory(start)
        mixed = layers.dropout(word + hidden, 0.4, seed=3)
        rnn.update_memory(hidden, layers.cond(layers.mean(word) > 0.2, lambda: dense(mixed), lambda: mixed * start))
        rnn.output(hidden, dense(hidden))
    return rnn()[0]


@case
def a_dynamic_rnn_with_dropout_and_a_loop(x):
    rnn, start = layers.DynamicRNN(), dense(x[:3])
    with rnn.block():
        word, context = rnn.step_input(x), rnn.static_input(start)
        hidden = rnn.memory(start, need_reorder=True)
        total = rnn.memory(shape=[3], value=1.0, dtype="float64")
        mixed = layers.dropout(word + hidden, 0.4, seed=3) * context
        repeat(2, lambda _: layers.assign(dense(mixed), mixed))
        rnn.update_memory(hidden, mixed)
        rnn.update_memory(total, total * mixed)
        rnn.output(mixed + total, dense(total))
    return rnn()[0]


@case
def a_sparse_embedding_inside_and_outside_a_loop(x):
    def looked_up(step):
        return fluid.embedding(step, [5, 3], is_sparse=True, param_attr="table", dtype="float64")

    hidden = x * looked_up(integer(1))
    repeat(3, lambda step: layers.assign(layers.tanh(hidden + looked_up(step)), hidden))
    return hidden


def evaluate(values, fetches, how=interpreting):
    """Run in a new scope, whose random state starts afresh, from those values of `x` and the parameters."""
    scope, place = fluid.Scope(), fluid.CPUPlace()
    for name in values.keys() - {"x"}:
        scope.var(name).get_tensor().set(values[name], place)
    feed = {"x": values["x"]}
    if fluid.default_main_program().global_block().var("x").lod_level:
        feed = {"x": fluid.create_lod_tensor(values["x"], [LENGTHS], place)}
    with how():
        results = fluid.Executor(place).run(None, feed, fetches, scope=scope, return_numpy=False)
    return list(map(np.array, results))


def differentiate(build, lod_level=0):
    """The loss, values for what it depends on, and its gradients at those values."""
    x = fluid.data("x", [None, 3], "float64", lod_level)
    x.stop_gradient = False
    loss = layers.reduce_sum(layers.sin(build(x) + 0.5))
    block, random = fluid.default_main_program().global_block(), np.random.default_rng(1)
    values = {"x": X} | {each.name: random.uniform(-1, 1, each.shape) for each in block.all_parameters()}
    fluid.backward.append_backward(loss)
    names = [name for name in values if block.has_var(f"{name}@GRAD")]
    gradients = dict(zip(names, evaluate(values, [f"{name}@GRAD" for name in names])))
    return loss, values, gradients


@pytest.mark.parametrize("build", CASES)
def test_gradients_match_finite_differences(build):
    loss, values, gradients = differentiate(build, lod_level=int("dynamic_rnn" in build.__name__))
    random = np.random.default_rng(2)
    for name, value in values.items():
        nudge = 1e-6 * random.normal(size=value.shape)
        above, below = (evaluate(values | {name: value + each}, [loss])[0].item() for each in (nudge, -nudge))
        assert 2 * np.sum(gradients.get(name, 0) * nudge) == pytest.approx(above - below, rel=1e-6, abs=1e-13), name
    assert np.any(gradients["x"])


@pytest.mark.parametrize("build", [dropout_in_nested_loops, branches_in_a_loop, an_array_that_loops_fill_and_read])
def test_compiled_gradients_are_the_interpreters(build):
    _, values, gradients = differentiate(build)
    compiled = evaluate(values, [f"{name}@GRAD" for name in gradients], how=nullcontext)
    for ours, expected in zip(compiled, gradients.values()):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("where", ["loop", "branch", "static_rnn"])
@pytest.mark.parametrize("how", ["stop_gradient", "no_grad_set"])
def test_a_gradient_can_be_stopped_inside_a_block(where, how):
    x = fluid.data("x", [None, 3], "float64")
    x.stop_gradient, out, stopped = False, x * 1, []

    def product(x):
        stopped.append(layers.exp(x))
        return x * stopped[-1]

    if where == "loop":
        repeat(1, lambda _: repeat(1, lambda _: layers.assign(product(x), out)))
    elif where == "branch":
        out = layers.cond(layers.mean(x) < 9, lambda: product(x), lambda: x)
    else:
        rnn, steps = layers.StaticRNN(), layers.unsqueeze(x, [0])
        with rnn.step():
            rnn.output(product(rnn.step_input(steps)))
        out = rnn()
    stopped[0].stop_gradient = how == "stop_gradient"
    fluid.backward.append_backward(layers.reduce_sum(out), no_grad_set=stopped if how == "no_grad_set" else None)
    np.testing.assert_allclose(evaluate({"x": X}, ["x@GRAD"])[0], np.exp(X))


def test_an_lstm_written_with_dynamic_rnn_equals_the_built_in_one():
    x = fluid.data("x", [None, 8], "float64", lod_level=1)
    x.stop_gradient = False
    built_in, _ = layers.dynamic_lstm(x, 8, param_attr="w", bias_attr="b", use_peepholes=False, dtype="float64")
    block, rnn = fluid.default_main_program().global_block(), layers.DynamicRNN()
    with rnn.block():
        word = rnn.step_input(x)
        hidden, cell = (rnn.memory(shape=[2], dtype="float64") for _ in range(2))
        candidate, *gates = layers.split(word + layers.mul(hidden, block.var("w")) + block.var("b"), 4, 1)
        enter, keep, leave = map(layers.sigmoid, gates)
        new_cell = keep * cell + enter * layers.tanh(candidate)
        new_hidden = leave * layers.tanh(new_cell)
        rnn.update_memory(hidden, new_hidden)
        rnn.update_memory(cell, new_cell)
        rnn.output(new_hidden)

    random, results = np.random.default_rng(3), []
    values = {name: random.normal(size=(rows, 8)) for name, rows in {"x": 4, "w": 2, "b": 1}.items()}
    for out in (built_in, rnn()):
        with fluid.program_guard(block.program.clone()):
            fluid.backward.append_backward(layers.reduce_sum(layers.sin(out)))
            results.append(evaluate(values, [out, "x@GRAD", "w@GRAD", "b@GRAD"]))
    for theirs, ours in zip(*results):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-14)
