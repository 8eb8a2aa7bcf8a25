"""What a long job holds on to."""

import gc
import sys
import weakref
from itertools import product

import numpy as np
import pytest
from execution.training import counting_work

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.runtime import executable
from headrace.runtime.pages import HUGE_PAGE
from headrace.runtime.scope import aligned_empty


@pytest.fixture
def workspaces(monkeypatch):
    """None that other tests have grown."""
    monkeypatch.setattr(executable, "_idle_workspaces", [])
    monkeypatch.setattr(executable, "_FIRST_ARENA_BYTES", 0)
    return executable._idle_workspaces


@pytest.mark.parametrize("declared", [(None, 3, None, None), (None, 3, 16, 16)], ids=["free", "seen to vary"])
def test_2000_image_sizes_need_few_plans_and_the_arena_of_the_largest(executor, workspaces, declared):
    x = layers.data("x", [size or -1 for size in declared], append_batch_size=False)
    for filters, stride in [(8, 1), (16, 2)]:
        x = layers.batch_norm(layers.conv2d(x, filters, 3, stride, 1, bias_attr=False), act="relu")
    x = layers.pool2d(layers.pool2d(x, 2, pool_stride=2), pool_type="avg", global_pooling=True)
    loss = layers.mean(layers.square(layers.fc(x, 4) - 1))
    forward = fluid.default_main_program().clone()
    fluid.optimizer.Momentum(0.001, 0.9).minimize(loss)
    executor.run(fluid.default_startup_program())

    random = np.random.default_rng(0)
    image = random.random((2, 3, 57, 47), "float32")

    def step(height, width, program=None):
        return executor.run(program, {"x": image[:, :, :height, :width]}, [loss])[0].item()

    sizes = random.permutation(list(product(range(8, 58), range(8, 48)))).tolist()
    assert len(sizes) == 2000
    with counting_work() as work:
        first_loss = step(16, 16)
        for size in [(57, 47), *sizes[:500]]:
            step(*size)
        gc.collect()
        objects, arena = sys.getallocatedblocks(), workspaces[0].arena_bytes
        for size in sizes[500:]:
            step(*size)
        gc.collect()
        assert sys.getallocatedblocks() - objects < 500
    assert work["loaded"] <= 2
    assert [workspace.arena_bytes for workspace in workspaces] == [arena]

    with interpreting():
        expected = step(33, 21, forward)
    assert step(33, 21) == pytest.approx(expected, rel=1e-3) and expected < first_loss


def test_an_arena_that_is_outgrown_is_let_go(executor, workspaces):
    total = layers.reduce_sum(layers.square(layers.fc(layers.fc(fluid.data("x", [None, 4]), 256), 4)))
    executor.run(fluid.default_startup_program())
    executor.run(feed={"x": np.ones((10, 4), "float32")}, fetch_list=[total])
    pages = weakref.ref(workspaces[0].memory.array.base)
    executor.run(feed={"x": np.ones((10_000, 4), "float32")}, fetch_list=[total])
    assert pages() is None


def test_a_large_tensor_starts_at_a_huge_page():
    array = aligned_empty((3, HUGE_PAGE // 4 + 1), np.dtype("float32"))
    array[...] = 1
    assert array.ctypes.data % HUGE_PAGE == 0 and array.sum() == array.size


def test_a_tensor_that_cannot_fit_raises_memory_error():
    with pytest.raises(MemoryError, match="GiB"):
        aligned_empty((2**60,), np.dtype("uint8"))
