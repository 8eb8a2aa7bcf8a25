"""Loops and scans: values against plain NumPy, gradients against differences, and compiled against interpreted."""

import numpy as np
import pytest
from graphs import BATCH, Function, assert_close

from headrace import graph as g
from headrace.graph.scans import Scan


def count_up(limit, values, body):
    """`values = body(i, *values)` for each i below `limit`."""

    def counted(i, *values):
        return i + 1 < limit, [i + 1, *body(i, *values)]

    zero = g.constant(0, g.INT64)
    return g.while_loop(zero < limit, [zero, *values], counted)[1:]


def plain(x, w):
    return count_up(x.shape[0], [x], lambda i, h: [g.tanh(g.matmul(h, w)) + x])[0]


def plain_in_numpy(x, w):
    h = x
    for _ in x:
        h = np.tanh(h @ w) + x
    return h


def growing(x, w):
    return count_up(3, [x], lambda i, h: [g.concat([g.sin(g.matmul(h, w)), x], 0)])[0]


def growing_in_numpy(x, w):
    h = x
    for _ in range(3):
        h = np.concatenate([np.sin(h @ w), x])
    return h


def nested(x, w):
    def outer(i, h):
        [inner] = count_up(
            i, [h], lambda j, k: [g.concat([g.tanh(g.matmul(k, w)), g.reduce_sum(h, [0], keep=True)], 0)]
        )
        return [inner * 0.5 + g.reduce_sum(x, [0])]

    return count_up(3, [x], outer)[0]


def nested_in_numpy(x, w):
    h = x
    for i in range(3):
        k = h
        for _ in range(i):
            k = np.concatenate([np.tanh(k @ w), h.sum(0, keepdims=True)])
        h = k * 0.5 + x.sum(0)
    return h


def dense_scan(x, w):
    def step(time, states, parts):
        h = g.tanh(g.matmul(states[0] + parts[0], w) + g.reduce_sum(w, [0]))
        return [h], [h * parts[0]]

    [last], [outputs] = g.scan(step, [w * 0.5], [x])
    return outputs + last


def dense_scan_in_numpy(x, w):
    h, outputs = w * 0.5, np.zeros((len(x), 7, 7))
    for time, row in enumerate(x):
        h = np.tanh((h + row) @ w + w.sum(0))
        outputs[time] = h * row
    return outputs + h


def ragged_scan(x, w):
    """Five sequences, of which one is empty, whose steps have 4, 2, 2 and 1 rows."""

    def step(time, states, parts):
        a, b = g.split(g.matmul(states[0], g.concat([w, w * w], 1)), [7, 7], 1)
        h = g.tanh(a + parts[0] + g.reduce_sum(w, [0])) * g.cos(b)
        return [h], [h]

    rows = g.take_rows(x, g.iota([9], 0))
    return g.scan(step, [g.slice_axis(w, 0, 0, 5)], [rows], g.constant([0, 4, 6, 8, 9], g.INT64))[1][0]


def ragged_scan_in_numpy(x, w):
    rows, h, outputs = x[np.minimum(np.arange(9), len(x) - 1)] if len(x) else np.zeros((9, 7)), w[:5], []
    for part in np.split(rows, [4, 6, 8]):
        h = np.tanh(h[: len(part)] @ w + part + w.sum(0)) * np.cos(h[: len(part)] @ (w * w))
        outputs.append(h)
    return np.concatenate(outputs)


def scan_in_loop(x, w):
    return count_up(2, [x], lambda i, h: [g.reduce_mean(dense_scan(h, w), [1])])[0]


def scan_in_loop_in_numpy(x, w):
    return dense_scan_in_numpy(dense_scan_in_numpy(x, w).mean(1), w).mean(1)


def loop_in_scan(x, w):
    def step(time, states, parts):
        [h] = count_up(g.as_value(time, g.INT64), states, lambda i, h: [g.sin(h * parts[0] + g.reduce_sum(w, [0]))])
        return [h], [h]

    return g.scan(step, [g.reduce_mean(w, [1])], [x])[1][0]


def loop_in_scan_in_numpy(x, w):
    h, outputs = w.mean(1), np.zeros_like(x)
    for time, row in enumerate(x):
        for _ in range(time):
            h = np.sin(h * row + w.sum(0))
        outputs[time] = h
    return outputs


FUNCTIONS = [plain, growing, nested, dense_scan, ragged_scan, scan_in_loop, loop_in_scan]
each_function = pytest.mark.parametrize("forward", FUNCTIONS)


def with_gradients(forward):
    def build(x, w):
        out = forward(x, w * 0.3)
        loss = g.reduce_sum(g.sin(out))
        return [out, loss, *g.vjp({loss: g.constant(1, loss.dtype)}, [x, w])]

    return Function(build, ((BATCH, 7), "float64"), ((7, 7), "float64"))


@each_function
@pytest.mark.parametrize("batch", [0, 1, 4])
def test_values_and_gradients(forward, batch):
    function = with_gradients(forward)
    (x, w), (dx, dw) = function.draw(batch), function.draw(batch, seed=1)
    out, _, of_x, of_w = function.interpreted([x, w], batch)
    np.testing.assert_allclose(out, globals()[f"{forward.__name__}_in_numpy"](x, w * 0.3), atol=1e-12)
    ahead, behind = (function.interpreted([x + step * dx, w + step * dw], batch)[1] for step in (1e-6, -1e-6))
    assert (of_x * dx).sum() + (of_w * dw).sum() == pytest.approx((ahead - behind) / 2e-6, rel=1e-6, abs=1e-8)


@each_function
def test_compiled_matches_interpreted(forward):
    function = with_gradients(forward)
    run = function.compiled()
    for batch in (0, 1, 4, 6):
        arrays = function.draw(batch)
        assert_close(run(arrays, batch), function.interpreted(arrays, batch))


def test_a_scan_runs_once_each_way_and_leaves_weight_gradients_for_after():
    forward, backward = (value.op for value in with_gradients(ragged_scan).graph.values if isinstance(value.op, Scan))
    assert (forward.schedule.backwards, backward.schedule.backwards) == (False, True)
    contractions = [value for value in backward.body.values if type(value.op).__name__ == "Contract"]
    assert [value.shape for value in contractions] == [(backward.schedule.rows, 7)]
