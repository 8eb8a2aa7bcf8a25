"""KVStores on servers, with two hosts played on loopback."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed.jobs import SCRIPTS, free_endpoints, server_variables
from kvstore import cases
from kvstore.recordings import assert_as_recorded, recorded

from headrace.distributed.client import Link
from headrace.distributed.messages import Refusal
from headrace.distributed.values import Rows
from headrace.kvstore import optimizer
from headrace.kvstore.descriptions import describe
from headrace.kvstore.protocol import Terms
from headrace.kvstore.serving import Keeper

SLICED = {"MXNET_KVSTORE_BIGARRAY_BOUND": "2"}


def doing(*words):
    return [sys.executable, SCRIPTS / "kvstore_jobs.py", *words]


def start(jobs, command, hosts, servers=1, **variables):
    """`hosts` has a letter for each worker. Returns the servers and the workers."""
    for_servers, for_workers = server_variables(free_endpoints(servers), len(hosts))
    workers = [jobs.start(command, own | variables | {"HEADRACE_HOST": host}) for own, host in zip(for_workers, hosts)]
    return [jobs.start(command, own | variables) for own in for_servers], workers


@pytest.mark.parametrize(("hosts", "variables"), [("aaaa", {}), ("abab", SLICED)], ids=["whole", "relayed in slices"])
def test_the_values_are_mxnets(jobs, hosts, variables):
    command = [sys.executable, Path(cases.__file__), "headrace.kvstore", "dist_sync"]
    servers, workers = start(jobs, command, hosts, 2, **variables)
    for worker in workers:
        [found] = worker.reports()
        for name, expected in recorded("dist_sync").items():
            assert_as_recorded(found[name], expected, name)
    assert [server.reports() for server in servers] == [[], []]


def counts(jobs, *words):
    [server], workers = start(jobs, doing("counting", *words), "aabb")
    seen = [worker.reports()[0] for worker in workers]
    assert [each[-1] for each in seen] == [3333] * 4
    for rank, each in enumerate(seen):
        assert all(value // 10**rank % 10 > turn for turn, value in enumerate(each[:3])), "a pull missed its own push"
    return server.reports()[0], seen


def test_one_value_for_each_host_travels_each_way(jobs):
    server, seen = counts(jobs, "dist_sync")
    assert server == {"sums": [1111] * 3, "push": 2 * 3, "pull": 2 * 4}
    assert seen == [[1111, 2222, 3333, 3333]] * 4


def test_hosts_that_merge_and_do_not_wait_for_each_other(jobs):
    server, _ = counts(jobs, "dist_async", "sync")
    assert (sorted(server["sums"]), server["push"]) == ([11] * 3 + [1100] * 3, 6)


def test_hosts_in_step_whose_workers_are_not(jobs):
    server, _ = counts(jobs, "dist_sync_device", "async")
    assert len(server["sums"]) == 6
    assert set(server["sums"]) <= {101, 110, 1001, 1010}


def test_each_asynchronous_push_is_an_update(jobs):
    server, _ = counts(jobs, "dist_async")
    assert sorted(server["sums"]) == sorted([1, 10, 100, 1000] * 3)


def test_an_asynchronous_worker_waits_for_no_other(jobs):
    [for_server], [first, _] = server_variables(free_endpoints(1), 2)
    jobs.start(doing("alone", "dist_async"), for_server)
    assert jobs.start(doing("alone", "dist_async"), first).reports() == [[2] * 4]


@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
@pytest.mark.slow
def test_unequal_numbers_of_pushes_in_different_orders(jobs, kind):
    servers, workers = start(jobs, doing("unequal", kind, "sync"), "abba", 2, **SLICED)
    assert [worker.reports() for worker in workers] == [[[109] * 8]] * 3 + [[[109] * 8, [121] * 4]]
    assert [server.reports() for server in servers] == [[], []]


def test_mistakes_are_told_and_the_job_goes_on(jobs):
    [server], workers = start(jobs, doing("mistaken", "dist_sync"), "aa")
    first, (updater, subclass, shape, states, second_store, value) = (worker.reports() for worker in workers)
    for text in (updater, subclass):
        assert "kvstore_jobs.py" in text
        assert "the server's script did not set this updater" in text
    assert "is float32[2] for worker 0, not float32[3]" in shape
    assert "save_optimizer_states needs a local store" in states
    assert "only one distributed store" in second_store
    assert value == first[-1] == [22] * 4
    assert server.reports() == []


def test_a_server_serves_at_the_end_of_its_script(jobs):
    [[server], [worker]] = jobs.with_servers(doing("idle", "dist_device_sync"), 1, 1)
    assert worker.reports() + server.reports() == [["dist_device_sync", 0, 1, is_server] for is_server in (False, True)]


def test_an_updater_that_raises_fails_every_process(jobs):
    servers, workers = start(jobs, doing("bad_updater", "dist_async", "sync"), "aa")
    for process in servers + workers:
        assert "ZeroDivisionError" in process.failure()


def test_a_worker_whose_script_raises_is_named(jobs):
    [server], [first, second] = start(jobs, doing("raising", "dist_async", "sync"), "aa")
    assert "AssertionError" in first.failure()
    assert "worker 0" in second.failure()
    assert "worker 0" in server.failure()


@pytest.mark.parametrize(("victim", "text"), [(0, "the server 127.0.0.1"), (1, "worker 0"), (2, "worker 1")])
def test_a_death_is_named(jobs, victim, text):
    servers, workers = start(jobs, doing("forever", "dist_sync"), "aab")
    for worker in workers:
        worker.wait_for("running")
    others = servers + workers
    others.pop(victim).signal(signal.SIGKILL)
    for process in others:
        assert text in process.failure()
        assert "was lost" in process.output


def test_the_script_that_counts_bytes(jobs):
    _, workers = jobs.with_servers([sys.executable, SCRIPTS / "kvstore_traffic.py", 1000, 2], 1, 2)
    assert [worker.reports() for worker in workers] == [[3], [3]]


def test_a_bad_request_is_refused_and_the_server_lives_on():
    server = Keeper("127.0.0.1:0", 1, Terms((), True, True))
    server.start()
    link = Link(server.endpoint, 0)
    fields, value = {"name": 1, "shape": [2], "dtype": "float32", "is_sparse": False}, {"value": np.ones(2, "f")}
    sgd = describe(optimizer.SGD())
    try:
        link.call("init", fields, value)
        for text, request in {
            "twice": lambda: link.call("init", fields, value),
            "'name'": lambda: link.call("init", fields | {"name": None}, value),
            "cannot be object": lambda: link.call("init", fields | {"name": 2, "dtype": "object"}, value),
            "one tensor": lambda: link.call("init", fields | {"name": 2}),
            "but got float64": lambda: link.push("1", {"value": np.ones(2)}),
            "ascending": lambda: link.push("1", {"value": Rows(np.array([1, 1]), np.ones(2, "f"))}),
            "the row 2": lambda: link.pull("1", rows={"value": np.array([2])}),
            "no tensor": lambda: link.pull("1", ["other"]),
            "not built in": lambda: link.call("set_updater", {"number": 1, "optimizer": sgd | {"name": "Mine"}}),
            "wrong: 'rescale_grad'": lambda: link.call(
                "set_updater", {"number": 1, "optimizer": sgd | {"settings": {}}}
            ),
            "code never travels": lambda: link.call("set_updater", {"number": 1, "own_code": 0}),
        }.items():
            with pytest.raises(Refusal, match=text):
                request()
        assert link.pull("1", ["value"])["value"].tolist() == [1, 1]
    finally:
        link.close()
        server.stop()
