"""A program that only predicts packs its weights once, and again whenever they change."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from graphs import BATCH, Function, backend

from headrace import fluid
from headrace import graph as g
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import Computation, lower
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.graph.core import topological
from headrace.graph.reductions import Contract
from headrace.runtime import executable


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


def test_weights_are_packed_once_for_all_threads_despite_a_batch_norm(monkeypatch):
    with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()):
        y = layers.batch_norm(layers.conv2d(fluid.data("x", [None, 8, 20, 20]), 64, 3), is_test=True)
    executor, scope, completed = fluid.Executor(), fluid.Scope(), []
    executor.run(startup, scope=scope)
    complete = executable.Lasting.complete
    monkeypatch.setattr(executable.Lasting, "complete", lambda *args: completed.append(complete(*args)))

    def predict(_):
        return executor.run(main, {"x": np.ones((20, 8, 20, 20), "float32")}, [y], scope=scope)[0]

    first = predict(0)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each, first) for each in pool.map(predict, range(40)))
    assert len(completed) == 1


def normalised(y, mean, scale, axis=1):
    mean, scale = (g.along_axis(each, axis, y.rank) for each in (mean, scale))
    return (y - mean) / (2 + scale * scale) * scale + mean


def convolved(x, w, groups=1):
    return g.convolve(x, w, (1, 1), (), (1, 1), groups)


FOLDS = {
    "convolution": (lambda x, w, *by: normalised(convolved(x, w), *by), (16, 16, 2, 2), 1),
    "depthwise": (lambda x, w, *by: normalised(convolved(x, w, 16), *by), (16, 1, 2, 2), 1),
    "channels last": (lambda x, w, *by: normalised(g.move_axis(convolved(x, w), 1, 3), *by, 3), (16, 16, 2, 2), 1),
    "dense": (lambda x, w, *by: normalised(g.matmul(g.reshape(x, (BATCH, -1)), w), *by), (16 * 17 * 3, 16), 1),
    "along rows": (lambda x, w, *by: normalised(convolved(x, w), *by, 2), (16, 16, 2, 2), 0),
    "used twice": (lambda x, w, *by: (y := convolved(x, w)) + normalised(y, *by), (16, 16, 2, 2), 0),
    "subtracted": (
        lambda x, w, a, b: g.along_axis(a, 1, 4) - convolved(x, w) * g.along_axis(b, 1, 4),
        (16, 16, 2, 2),
        1,
    ),
}


@pytest.mark.parametrize("name", FOLDS)
def test_scales_are_folded_into_the_weights(name, monkeypatch):
    build, weights, is_folded = FOLDS[name]
    function = Function(build, (BATCH, 16, 17, 3), weights, (16,), (16,))
    function.computation = replace(function.computation, steady=function.inputs[1:])
    seen, section = [], Lowering.section
    monkeypatch.setattr(
        Lowering, "section", lambda self, graph, *rest: seen.append(graph) or section(self, graph, *rest)
    )
    function.check()
    [product] = [value for value in seen[0].values if isinstance(value.op, Contract)]
    assert (function.inputs[3].op in {value.op for value in topological(product.inputs)}) == is_folded
