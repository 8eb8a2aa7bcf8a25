"""A program that only predicts packs its weights once, and again whenever they change."""

import numpy as np
import pytest
from graphs import BATCH, Function, backend

from headrace import fluid
from headrace import graph as g
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import Computation, lower
from headrace.execution import interpreting
from headrace.fluid import layers


def test_only_what_depends_on_the_feed_runs_at_every_call():
    function = Function(lambda x, w: g.convolve(x, g.tanh(w), (1, 1), (), (1, 1)), (BATCH, 3, 9, 9), (20, 3, 3, 3))
    lowering = Lowering(backend().target)
    section = lower(Computation(function.graph, [""], [BATCH], steady=function.inputs[1:]), lowering)
    assert [kernel.name for wave in lowering.once for kernel in wave] == ["arrange", "pack"]
    assert [kernel.name for wave in section.waves for kernel in wave] == ["contract", "arrange"]


@pytest.mark.parametrize("change", ["train", "set", "startup", "another scope"])
def test_predictions_follow_the_weights(change):
    train, startup, scope, executor = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.Executor()
    with fluid.program_guard(train, startup), fluid.unique_name.guard():
        image = layers.batch_norm(layers.conv2d(fluid.data("x", [None, 2, 6, 6]), 9, 3))
        prediction = layers.fc(image, 20, param_attr="weights")
        test = train.clone(for_test=True)
        fluid.optimizer.SGD(0.1).minimize(layers.mean(prediction * prediction))
    feed = {"x": np.random.default_rng(0).normal(size=(7, 2, 6, 6)).astype("float32")}

    def predict():
        return executor.run(test, feed, [prediction], scope=scope)[0]

    executor.run(startup, scope=scope)
    before = predict()
    np.testing.assert_array_equal(predict(), before)
    if change == "train":
        executor.run(train, feed, scope=scope)
    elif change == "set":
        scope.find_var("weights").get_tensor().set(np.full((144, 20), 0.1, "float32"), fluid.CPUPlace())
    else:
        scope = fluid.Scope() if change == "another scope" else scope
        executor.run(startup, scope=scope)
    after = predict()
    assert np.abs(after - before).max() > 0.01
    with interpreting():
        np.testing.assert_allclose(after, predict(), atol=1e-5)
