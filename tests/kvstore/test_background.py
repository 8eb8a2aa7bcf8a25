"""Pushes and pulls return at once, keep their order for each key, and report their failures."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from headrace import kvstore
from headrace.errors import ProgramError
from headrace.kvstore import nd


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def kv(gate):
    """Each push appends a digit to the value, and those to "slow" wait for the gate."""

    def append(key, digit, stored):
        assert key != "slow" or gate.wait(60)
        nd.waitall()  # which must not wait for this very update
        stored[:] = stored * 10 + digit

    store = kvstore.create()
    store.init(["slow", "fast"], [nd.zeros(2)] * 2)
    store.set_updater(append)
    return store


def read(kv, key):
    kv.pull(key, out := np.empty(2, np.float32))
    return out.tolist()


def test_calls_return_at_once_and_keep_their_order(kv, gate):
    digit, outs = np.zeros(2, np.float32), [nd.zeros(2) for _ in range(3)]
    for out in outs:
        digit += 1
        kv.push("slow", digit)
        kv.pull("slow", out)
    kv.set_updater(lambda key, summed, stored: None)
    gate.set()
    assert [out.asnumpy()[0] for out in outs] == [1, 12, 123]


def test_one_key_does_not_hold_up_another(kv, gate):
    kv.push(["slow", "fast"], [nd.ones(2), nd.full(2, 7)])
    assert read(kv, "fast") == [7, 7]
    gate.set()
    assert read(kv, "slow") == [1, 1]


def test_an_array_is_written_and_pushed_only_after_its_pull(kv, gate):
    kv.push("slow", nd.full(2, 4))
    kv.pull("slow", [written := nd.zeros(2), pushed := nd.zeros(2)])
    threading.Timer(0.05, gate.set).start()
    written[0] = 9
    kv.push("fast", pushed)
    assert (written.asnumpy().tolist(), read(kv, "fast")) == ([9, 4], [4, 4])


def test_the_latest_pull_into_an_array_or_a_part_of_it_wins(kv, gate):
    whole = nd.zeros((2, 2))
    kv.push(["slow", "fast"], [nd.full(2, 1), nd.full(2, 2)])
    kv.pull("slow", [whole[0], whole[1]])
    kv.pull("fast", whole[1])
    gate.set()
    assert whole.asnumpy().tolist() == [[1, 1], [2, 2]]


def test_a_failure_comes_at_the_next_read_and_every_later_call(kv, gate):
    kv.set_updater(lambda key, summed, stored: gate.wait(60) / 0)
    kv.push("slow", nd.ones(2))
    kv.pull("slow", out := nd.zeros(2))
    gate.set()
    for use in (out.asnumpy, out.wait_to_read, kv.barrier, lambda: kv.push("fast", nd.ones(2))):
        with pytest.raises(ProgramError, match=r"(?s)key 'slow' failed: ZeroDivisionError.*kv.push\(.slow") as caught:
            use()
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
    nd.waitall()


def test_waitall_raises_a_failure(kv):
    kv.set_updater(lambda key, summed, stored: 1 / 0)
    kv.push("fast", nd.ones(2))
    with pytest.raises(ProgramError, match="ZeroDivisionError"):
        nd.waitall()


def test_a_failure_that_nobody_looked_at_fails_the_process():
    script = "import headrace.kvstore as mx; kv = mx.create(); kv.init(1, mx.nd.ones(1)); kv.set_updater(len)"
    command = [sys.executable, "-c", f"{script}; kv.push(1, mx.nd.ones(1))"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "the work on the key 1 failed: TypeError" in done.stderr
