"""Jobs across several hosts, with the bytes on their links as proof."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from distributed import models
from distributed.hosts import Network, can_make_hosts
from distributed.jobs import SCRIPTS, headrace, ring_variables, server_variables
from distributed.training import alone, assert_as_alone, training

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not can_make_hosts(), reason="needs root and iproute2")]

MODEL_BYTES = 4 * (51 * 4000 + 4001 * 3)
# These hosts share a kernel, so MPI would otherwise find a way through its memory.
BETWEEN_HOSTS = {"HEADRACE_TOKEN": "a secret", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"}


@pytest.fixture
def network():
    with ExitStack() as cleanup:
        yield Network(4, cleanup)


def start(jobs, network, topology, command, **variables):
    """A process on each host. With servers, they are the first two."""
    endpoints = [f"{address}:6170" for address in network.addresses]
    servers, trainers = ([], ring_variables(endpoints)) if topology == "ring" else server_variables(endpoints[:2], 2)
    return [
        jobs.start(network.on(host, command), own | BETWEEN_HOSTS | variables)
        for host, own in enumerate(servers + trainers)
    ]


def test_a_ring_trains_across_four_hosts(jobs, network):
    assert_as_alone(jobs, start(jobs, network, "ring", training("wide", "sgd")), "wide", "sgd")
    for host in range(4):  # the least that any all-reduce among four can send is 1.5, and the broadcast adds to that
        assert 1.5 <= network.sent(host) / (models.STEPS * MODEL_BYTES) < 2.5


def test_mpiexec_starts_a_ring_across_four_hosts(jobs, network):
    parts = [[":", "-n", 1, *network.on(host, training("wide", "sgd"))] for host in range(4)]
    command = [Path(sys.executable).with_name("mpiexec.gforker"), *[word for part in parts for word in part][1:]]
    losses = jobs.start(command, BETWEEN_HOSTS | {"MPIR_CVAR_NOLOCAL": "1"}).reports()
    assert len(losses) == 4
    np.testing.assert_allclose(np.mean(losses, axis=0), alone("wide", "sgd")[0], atol=1e-5)
    assert min(map(network.sent, range(4))) >= 1.5 * models.STEPS * MODEL_BYTES


def test_servers_train_across_four_hosts(jobs, network):
    processes = start(jobs, network, "servers", training("wide", "sgd"))
    assert_as_alone(jobs, processes[2:], "wide", "sgd")
    assert [server.status() for server in processes[:2]] == [0, 0]
    for host in range(4):  # a trainer sends the whole gradient, and a server gets half of it from each of two
        moved = network.received(host) if host < 2 else network.sent(host)
        assert 1 <= moved / (models.STEPS * MODEL_BYTES) < 1.1


@pytest.mark.parametrize("topology", ["ring", "servers"])
def test_a_job_outlives_a_short_cut(jobs, network, topology):
    processes = start(jobs, network, topology, training("wide", "sgd", steps=100))
    processes[3].wait_for("running")
    network.cut(3)
    time.sleep(1.5)
    assert all("REPORT" not in process.output for process in processes)
    network.plug(3)
    losses = [report for process in processes for report in process.reports()]
    expected, _ = models.alone("wide", "sgd", map(models.batch, range(100)))
    np.testing.assert_allclose(np.mean(losses, axis=0), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("topology", "host", "text"),
    [
        ("ring", 2, "rank 2 gave no sign of life for 10 s"),
        ("servers", 1, "the server 192.0.2.2:6170 was lost"),
        ("servers", 3, "trainer 1 was lost"),
    ],
)
def test_a_cut_link_is_reported_and_every_process_ends(jobs, network, topology, host, text):
    processes = start(jobs, network, topology, training("wide", "sgd", steps=10**6), HEADRACE_TIMEOUT="10")
    processes[3].wait_for("running")
    network.cut(host)
    outputs = [process.failure() for process in processes]
    assert text in "".join(outputs[:host] + outputs[host + 1 :])
    assert all("PeerError" in output for output in outputs), outputs


def test_one_merged_value_for_each_host_crosses_its_link(jobs, network):
    floats, rounds = 250_000, 10
    [server], workers = server_variables([f"{network.addresses[0]}:6170"], 4)
    command = headrace("run", SCRIPTS / "kvstore_traffic.py", floats, rounds)
    processes = [
        jobs.start(network.on(host, command), own | BETWEEN_HOSTS)
        for host, own in zip([0, 1, 1, 2, 2], [server, *workers])
    ]
    assert [len(process.reports()) for process in processes] == [0, 1, 1, 1, 1]
    assert 1 <= network.sent(2) / (4 * floats * rounds) < 1.05  # the other host also sends the first value
    for moved in (network.sent(1), network.received(1), network.received(2)):
        assert 1 <= moved / (4 * floats * rounds) < 1.15
