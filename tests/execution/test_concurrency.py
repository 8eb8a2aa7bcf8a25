"""Native steps beside the rest of a process: its threads, children, signals and floating-point mode."""

import ctypes
import ctypes.util
import multiprocessing
import platform
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from execution.training import CLASSES, Classifier, batch, state

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers

ROUND_UPWARD = 0x800 if platform.machine() == "x86_64" else 0x400000


def test_training_repeats_bit_for_bit(classifier):
    results = [classifier.train(steps=10) for _ in range(5)]
    assert results == [results[0]] * 5
    assert results[0]["losses"][-1] < results[0]["losses"][0]


def test_threads_with_their_own_scopes_get_the_results_of_one_thread():
    classifier, seeds = Classifier(), range(12)  # a new program, so that the threads also race to prepare it
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(classifier.train, seeds))
    assert together == [classifier.train(seed) for seed in seeds]


def test_a_failure_in_one_thread_leaves_the_others_alone(classifier):
    def train_or_fail(seed):
        if seed % 2:
            return classifier.train(seed)
        with pytest.raises(ProgramError, match="label"):
            classifier.step(classifier.new_scope(), batch(300) | {"label": np.full((300, 1), CLASSES)})

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(train_or_fail, range(12)))
    assert together[1::2] == [classifier.train(seed) for seed in range(1, 12, 2)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_training_can_train_and_compile(classifier, executor):
    def child():
        [tripled] = executor.run(feed={"x": [2]}, fetch_list=[fluid.data("x", [1]) * 3])
        results.put((classifier.train(), tripled.item()))

    expected = classifier.train()
    forking = multiprocessing.get_context("fork")
    results, process = forking.Queue(), forking.Process(target=child, daemon=True)
    process.start()
    assert results.get(timeout=120) == (expected, 6)
    process.join()
    assert (process.exitcode, classifier.train()) == (0, expected)


@contextmanager
def interrupted(after_seconds):
    """Press Ctrl-C during the block, or wait for it at the end, and expect KeyboardInterrupt."""
    timer = threading.Timer(after_seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
            time.sleep(60)
    finally:
        timer.cancel()


def test_ctrl_c_does_not_wait_for_a_long_step(executor):
    x, weights = fluid.data("x", [None, 2048]), layers.create_parameter([2048, 2048], "float32")
    for _ in range(24):  # 1.6 TFLOP in all
        x = layers.tanh(layers.mul(x, weights))
    layers.assign(layers.mean(x), layers.create_global_var([1], 0, "float32", persistable=True))
    executor.run(fluid.default_startup_program())
    executor.run(feed={"x": np.ones((1, 2048), "float32")})

    before, feed = state(x.block.program, fluid.global_scope()), {"x": np.zeros((8192, 2048), "float32")}
    with interrupted(after_seconds=0.1):
        executor.run(feed=feed)
    assert state(x.block.program, fluid.global_scope()) == before


def test_ctrl_c_stops_an_endless_loop(executor):
    passes = layers.create_global_var([1], 0, "int64", persistable=True)
    limit = fluid.data("limit", [1], "int64")
    going = layers.less_than(passes, limit)
    with layers.While(going).block():
        layers.less_than(layers.increment(passes), limit, cond=going)
    executor.run(fluid.default_startup_program())
    assert executor.run(feed={"limit": [3]}, fetch_list=[passes]) == [3]

    with interrupted(after_seconds=0.1):
        executor.run(feed={"limit": [2**62]}, fetch_list=[passes])
    assert executor.run(feed={"limit": [0]}, fetch_list=[passes]) == [3]


def test_ctrl_c_leaves_a_whole_step_or_none(executor):
    main, startup = fluid.default_main_program(), fluid.default_startup_program()
    startup.random_seed = 1
    x = fluid.data("x", [None, 768])
    for _ in range(8):
        x = layers.fc(x, 768, act="tanh")
    fluid.optimizer.Momentum(0.1, 0.9).minimize(layers.mean(x))
    feed = {"x": np.ones((2048, 768), "float32")}

    def new_scope():
        scope = fluid.Scope()
        executor.run(startup, scope=scope)
        return scope

    executor.run(feed={"x": feed["x"][:1]}, scope=new_scope())
    scope = new_scope()
    before, start = state(main, scope), time.perf_counter()
    executor.run(feed=feed, scope=scope)
    seconds, after = time.perf_counter() - start, state(main, scope)

    for share in (0.05, 0.4, 0.7):  # in the forward pass, and then among the updates
        scope = new_scope()
        with interrupted(share * seconds):
            executor.run(feed=feed, scope=scope)
        is_whole = state(main, scope) in (before, after)  # which keeps megabytes out of the report of a failure
        assert is_whole


def test_the_callers_floating_point_mode_is_restored_and_changes_no_result(classifier):
    libm, denormal = ctypes.CDLL(ctypes.util.find_library("m")), np.float32([1e-40])
    feed, scopes = batch(300), [classifier.new_scope() for _ in range(2)]
    expected, rounding = classifier.step(scopes[0], feed), libm.fegetround()
    libm.fesetround(ROUND_UPWARD)
    try:
        assert classifier.step(scopes[1], feed) == expected
        with pytest.raises(ProgramError):
            classifier.step(scopes[1], feed | {"label": feed["label"] + CLASSES})
        assert libm.fegetround() == ROUND_UPWARD
        assert np.float32(1) + np.float32(1e-20) > 1
    finally:
        libm.fesetround(rounding)
    assert (denormal * 2).view("int32") == 2 * denormal.view("int32")
