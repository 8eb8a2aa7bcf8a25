"""Fluid's float32 LSTM gradient is wrong at hidden sizes that are multiples of 8. Ours is that only on request."""

import numpy as np
import pytest

from headrace import fluid
from headrace.execution import interpreting

SIZE = 8


def gradient_and_slope():
    """The gradient's sum over each gate's inputs, and the slope of the loss as they all move together."""
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup):
        x = fluid.data("x", [None, 4 * SIZE], lod_level=1)
        x.stop_gradient = False
        loss = fluid.layers.reduce_sum(fluid.layers.dynamic_lstm(x, 4 * SIZE)[0])
        fluid.backward.append_backward(loss)
    executor, rows = fluid.Executor(), np.random.default_rng(0).normal(size=(3, 4 * SIZE)).astype("float32")
    executor.run(startup)

    def run(shift):
        feed = {"x": fluid.create_lod_tensor(rows + shift, [[3]], executor.place)}
        with interpreting():
            return [np.array(each) for each in executor.run(main, feed, [loss, "x@GRAD"], return_numpy=False)]

    return run(0)[1].reshape(3, 4, SIZE).sum((0, 2)), (run(0.01)[0] - run(-0.01)[0]).item() / 0.02


def test_the_gradient_is_true_unless_the_fault_is_asked_for(monkeypatch):
    monkeypatch.delenv("HEADRACE_IMITATE_LSTM_BUG", raising=False)
    by_gate, slope = gradient_and_slope()
    assert by_gate.all() and by_gate.sum() == pytest.approx(slope, rel=1e-3)

    monkeypatch.setenv("HEADRACE_IMITATE_LSTM_BUG", "1")
    by_gate, _ = gradient_and_slope()
    assert (by_gate != 0).tolist() == [False, False, False, True]
