"""Recomputation gives the same numbers in less memory."""

import numpy as np
import pytest
from fluid.programs import fresh, values_for

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers


def minimize(loss, checkpoints):
    optimizer = fluid.optimizer.SGD(0.1)
    if checkpoints is not None:
        optimizer = fluid.optimizer.RecomputeOptimizer(optimizer)
        optimizer._set_checkpoints(checkpoints)
    optimizer.minimize(loss)


def with_state_and_noise():
    skip = x = layers.conv2d(fluid.data("x", [None, 2, 4, 4]), 2, 1)
    checkpoints = []
    for _ in range(3):
        hidden = layers.dropout(layers.batch_norm(layers.conv2d(x, 2, 3, padding=1), act="relu"), 0.3)
        layers.assign(layers.tanh(hidden) * hidden, hidden)
        checkpoints.append(x := layers.sin(hidden + skip))
    return layers.mean(x * x), checkpoints, {"x": np.linspace(-1, 1, 96, dtype="float32").reshape(3, 2, 4, 4)}


def with_sequences_and_branches():
    words = fluid.data("words", [None, 1], "int64", lod_level=1)
    rows = layers.fc(layers.embedding(words, [5, 4], is_sparse=True), 6, act="tanh")
    states = layers.dynamic_gru(rows, 2)
    spread = layers.tanh(layers.sequence_expand(layers.sequence_pool(layers.sin(states), "max"), rows))
    first = layers.fc(states * spread, 2, act="tanh")
    chosen = layers.cond(layers.mean(first) < 9, lambda: layers.sin(first), lambda: first)
    second = layers.fc(layers.sequence_pool(layers.square(chosen), "sum"), 2, act="tanh")
    feed = {"words": fluid.create_lod_tensor(np.array([[1], [4], [0], [1], [2]]), [[2, 3]], fluid.CPUPlace())}
    return layers.mean(second), [first, second], feed


def trained(build, recompute, executor):
    with fresh(fluid):
        main = fluid.default_main_program()
        main.random_seed = fluid.default_startup_program().random_seed = 1
        loss, checkpoints, feed = build()
        minimize(loss, checkpoints if recompute else None)
        assert any(".subprog_" in var.name for var in main.list_vars()) == recompute
        executor.run(fluid.default_startup_program())
        return [executor.run(main, feed, main.all_parameters()) for _ in range(2)][-1]


@pytest.mark.parametrize("build", [with_state_and_noise, with_sequences_and_branches])
def test_the_numbers_are_the_same(build, executor):
    with interpreting():
        np.testing.assert_equal(trained(build, True, executor), trained(build, False, executor))


def test_the_arena_shrinks(executor):
    def arena_and_weights(recompute):
        with fresh(fluid):
            fluid.default_startup_program().random_seed = 1
            x = fed = fluid.data("x", [1024, 32])
            outputs = [x := layers.fc(x, 32, act="tanh", bias_attr=False) for _ in range(25)]
            minimize(layers.mean(x), outputs[4::5] if recompute else None)
            executor.run(fluid.default_startup_program())
            with fluid.profiler.Profile() as profile:
                [weights] = executor.run(feed={"x": values_for(fed)}, fetch_list=["fc_0.w_0"])
            return profile.arena_bytes, weights

    (small, weights), (large, expected) = arena_and_weights(True), arena_and_weights(False)
    assert small < 0.6 * large
    np.testing.assert_allclose(weights, expected, atol=1e-7)
