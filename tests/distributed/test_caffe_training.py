"""`headrace caffe train` by several processes, against one process with their batches together."""

import logging
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from distributed.caffe_jobs import (
    NET,
    assert_same_log,
    assert_same_snapshot,
    finish,
    start,
    train,
    write_data,
    write_solver,
)
from distributed.launched import launch

from headrace import caffe
from headrace.caffe.logs import logger
from headrace.execution import interpreting
from headrace.program.caffe.schema import pb

pytestmark = pytest.mark.slow

SEEDED = "random_seed: 3 max_iter: 6"
CLIPPED = f"{SEEDED} clip_gradients: 0.5"
ENDLESS = "max_iter: 1000000000"
TOPOLOGIES = pytest.mark.parametrize("servers", [0, 1], ids=["ring", "master"])


@pytest.fixture(autouse=True)
def in_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path)


@pytest.fixture
def alone(caplog, monkeypatch):
    """Trains in this process, and gives the log."""
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "caffe")

    def solve(path, resume_file=None):
        caplog.clear()
        with interpreting():
            caffe.get_solver(path).solve(resume_file)
        return caplog.text

    return solve


@pytest.mark.parametrize(
    ("servers", "solvers", "kind", "fields"),
    [
        (0, 2, "SGD", SEEDED),
        (0, 4, "Adam", CLIPPED),
        (1, 2, "Nesterov", CLIPPED),
        (1, 4, "AdaGrad", SEEDED),
        (2, 2, "RMSProp", f"{SEEDED} iter_size: 2"),
        (2, 4, "AdaDelta", CLIPPED),
    ],
)
def test_training_gives_the_losses_and_weights_of_one_process(jobs, alone, servers, solvers, kind, fields):
    processes = start(jobs, train(write_solver("several", solvers, kind, fields)), servers, solvers)
    expected = alone(write_solver("one", 1, kind, fields))
    assert ("L2 norm" in expected) == (fields == CLIPPED)
    assert_same_log(finish(processes), expected)
    assert_same_snapshot("several_iter_6", "one_iter_6")


@pytest.mark.parametrize("servers", [0, 2], ids=["ring", "masters"])
def test_resuming_with_diffs_in_the_snapshots(jobs, alone, servers):
    fields = "random_seed: 4 max_iter: 10 snapshot: 2 snapshot_diff: true debug_info: true"
    alone(write_solver("first", 1, "Adam"))
    command = train(write_solver("several", 2, "Adam", fields), "-snapshot", "first_iter_6.solverstate")
    processes = start(jobs, command, servers, 2)
    expected = alone(write_solver("one", 1, "Adam", fields), "first_iter_6.solverstate")
    assert_same_log(finish(processes), expected)
    for iteration in 8, 10:
        assert_same_snapshot(f"several_iter_{iteration}", f"one_iter_{iteration}")
    ours, theirs = (diffs(f"{name}_iter_10.caffemodel") for name in ("several", "one"))
    assert np.abs(theirs).max() > 1e-3
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert "Iteration 8, lr" in alone("one.solver", "several_iter_8.solverstate")


def diffs(path):
    layers = pb.NetParameter.FromString(Path(path).read_bytes()).layer
    return np.concatenate([blob.diff for layer in layers for blob in layer.blobs])


@TOPOLOGIES
def test_fine_tuning_saves_the_batch_statistics_of_rank_0(jobs, alone, servers):
    net = NET.replace("TanH a", "BatchNorm x -> normalized\nSilence normalized ->\nTanH a")
    alone(write_solver("first", 1, net=net))
    fields = "random_seed: 5 max_iter: 2"
    command = train(write_solver("several", 2, fields=fields, net=net), "-weights", "first_iter_6.caffemodel")
    processes = start(jobs, command, servers, 2)
    solver = caffe.get_solver(write_solver("one", 1, fields=f'{fields} weights: "first_iter_6.caffemodel"', net=net))
    means = solver.net.params["batchnorm3"][0].data.item()
    with interpreting():
        for _ in range(2):
            solver.step(1)
            means = 0.999 * means + solver.net.blobs["x"].data[::2].mean()
    finish(processes)
    saved = caffe.Net("several.net", caffe.TEST, weights="several_iter_2.caffemodel").params
    assert saved["batchnorm3"][0].data.item() == pytest.approx(means, abs=1e-5)
    np.testing.assert_allclose(saved["innerproduct2"][0].data, solver.net.params["innerproduct2"][0].data, atol=1e-5)


@TOPOLOGIES
def test_a_signal_to_one_process_is_heeded_by_all(jobs, servers):
    first, second, *_ = processes = start(jobs, train(write_solver("run", 2, fields=ENDLESS)), servers, 2)
    first.wait_for("Iteration 2, lr")
    second.signal(signal.SIGHUP)
    first.wait_for("Snapshotting solver")
    processes[-1].signal(signal.SIGINT)
    log = finish(processes)
    assert "Optimization stopped early." in log
    assert len(re.findall("Snapshotting solver", log)) == 2
    assert Path(re.findall(r"\S+\.solverstate", log)[-1]).exists()


@pytest.mark.parametrize(
    ("servers", "victim", "text"),
    [(0, 1, "rank 1 gave no sign of life"), (1, 1, "worker 1 was lost"), (1, 2, r"the server 127\S+ was lost")],
    ids=["rank", "worker", "master"],
)
def test_a_killed_process_is_named(jobs, servers, victim, text):
    variables = {} if servers else {"HEADRACE_TIMEOUT": "8"}  # MPI does not notice a death
    processes = start(jobs, train(write_solver("run", 2, fields=ENDLESS)), servers, 2, **variables)
    processes[0].wait_for("Iteration 2, lr")
    processes.pop(victim).signal(signal.SIGKILL)
    for process in processes:
        assert re.search(text, process.failure()), process.output


def test_a_rank_with_a_fatal_error_ends_the_others(jobs):
    first, second = jobs.ring(train(write_solver("run", 2), "-snapshot", "absent.solverstate"), 2)
    assert "absent.solverstate" in first.failure()
    assert "rank 0 failed" in second.failure()


@pytest.mark.parametrize("options", ["--nproc 2", "--nproc 2 --servers 1"])
def test_under_the_launcher(jobs, alone, options):
    solver = write_solver("several", 2, "SGD", SEEDED)
    job = jobs.start(launch(options, "-m", "headrace", "caffe", "train", "-solver", solver))
    assert_same_log(finish([job]), alone(write_solver("one", 1, "SGD", SEEDED)))
    assert_same_snapshot("several_iter_6", "one_iter_6")
