"""Large kernels divide evenly among more threads than the machine may have."""

import pytest
from compiler.counting import operations_by_task, utilisation
from compiler.models import attention, layer, layer_norm
from graphs import BATCH, Function

from headrace import graph as g
from headrace.sizes import evaluate


def dense(x, weights):
    y = g.tanh(g.matmul(x, weights))
    return [y, *g.vjp({y: y}, [x, weights])]


LARGE = {
    "dense": (lambda: Function(dense, (BATCH, 700), (700, 1100)), 2000),
    "pointwise": (lambda: layer(256, 1024, (14, 14), (1, 1), padding=()), 16),
    "winograd": (lambda: layer(128, 128, (28, 28), (3, 3)), 16),
    "strided": (lambda: layer(64, 128, (56, 56), (3, 3), strides=(2, 2)), 8),
    "one large image": (lambda: layer(64, 64, (300, 200), (3, 3)), 1),
    "depthwise": (lambda: layer(128, 128, (56, 56), (3, 3), groups=128), 8),
    "attention": (lambda: attention(heads=8, length=128, width=64), 24),
    "layer norm": (lambda: layer_norm(768), 16000),
}


@pytest.mark.parametrize("threads", [32, 48])
@pytest.mark.parametrize("name", LARGE)
def test_tasks_are_many_and_even(name, threads):
    build, batch = LARGE[name]
    kernels = [each for each in build().kernels(threads=threads) if evaluate(each.work, {BATCH: batch}) > 2e7]
    assert kernels
    for kernel in kernels:
        counts = operations_by_task(kernel, {BATCH: batch})
        assert len(counts) >= threads * 0.9 and utilisation(counts, threads) >= 0.7, (kernel.name, counts)


@pytest.mark.parametrize("threads", [2, 5])
def test_a_wide_wave_runs_each_task_of_each_launch_whatever_the_last_batch_was(threads):
    function = Function(lambda *xs: [g.tanh(x) for x in xs], *((BATCH, 3 + 7 * n * n) for n in range(24)))
    function.check((40, 1, 90, 0, 13) * 3, threads=threads)
