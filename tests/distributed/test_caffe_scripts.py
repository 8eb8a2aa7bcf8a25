"""Python scripts whose solvers train together, against the same scripts run alone."""

from pathlib import Path

import numpy as np
import pytest
from distributed.caffe_jobs import NET, TYPES, start, write_data, write_solver
from distributed.jobs import SCRIPTS, free_endpoints, headrace, server_variables

from headrace.caffe.parallel.pieces import KEY, job_digest
from headrace.distributed.client import Link
from headrace.distributed.job import Job
from headrace.distributed.messages import Refusal

pytestmark = pytest.mark.slow

PYTHON_NET = NET.replace("TanH a -> b", 'Python a -> b | python_param { module: "caffe_training" layer: "Doubling" }')
# Gradients of more than 256 KiB fill a bucket.
WIDE_NET = NET.replace("num_output: 6", "num_output: 300")


@pytest.fixture(autouse=True)
def in_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path)


def doing(*words):
    return headrace("run", SCRIPTS / "caffe_training.py", *words)


def alone(jobs, *words):
    return jobs.start(doing(*words), {"HEADRACE_INTERPRET": "1"})


def assert_close(reports, expected):
    assert len(reports) == len(expected) > 0
    for ours, theirs in zip(reports, expected):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


def test_each_kind_of_solver_and_step_on_a_ring(jobs):
    cases = [(kind, "", NET) for kind in TYPES]
    cases += [("SGD", "iter_size: 3 clip_gradients: 1", NET), ("SGD", "", PYTHON_NET), ("SGD", "", WIDE_NET)]

    def solvers(count):
        return [
            write_solver(f"{number}of{count}", count, kind, f"random_seed: 3 {fields}", net)
            for number, (kind, fields, net) in enumerate(cases)
        ]

    single, (first, second) = alone(jobs, "stepping", *solvers(1)), jobs.ring(doing("stepping", *solvers(2)), 2)
    assert_close(first.reports(), single.reports())
    assert first.reports() == second.reports()


@pytest.mark.parametrize("servers", [0, 2], ids=["ring", "masters"])
def test_edits_callbacks_and_updates_by_hand(jobs, servers):
    single = alone(jobs, "meddling", write_solver("one", 1))
    first, second, *masters = start(jobs, doing("meddling", write_solver("two", 2)), servers, 2)
    assert_close(first.reports(), single.reports())
    assert first.reports() == second.reports()
    assert [each.reports() for each in masters] == [[]] * servers


def test_processes_that_a_script_joins_with_nccl(jobs):
    single = alone(jobs, "stepping", write_solver("one", 1))
    assert_close(jobs.start(doing("with_nccl", write_solver("two", 2))).reports(), single.reports() * 2)


def test_with_no_seed_ranks_agree_on_the_order_but_not_on_dropout(jobs):
    Path("numbers.txt").write_text("numbers.h5")
    with pytest.importorskip("h5py").File("numbers.h5", "w") as file:
        file["x"] = np.arange(40.0)
    net = """shuffled: unforced
HDF5Data -> x | hdf5_data_param { source: "numbers.txt" shuffle: true batch_size: 20 }
DummyData -> ones | dummy_data_param { shape { dim: 64 } data_filler { value: 1 } }
Dropout ones -> dropped"""
    ranks = jobs.ring(doing("first_batches", write_solver("two", 2, fields="", net=net)), 2)
    [(first, first_mask)], [(second, second_mask)] = (rank.reports() for rank in ranks)
    assert sorted(first + second) == list(range(40)) and first != sorted(first)
    assert first_mask != second_mask


def test_a_master_refuses_bad_requests_and_a_solver_that_differs(jobs):
    endpoints = free_endpoints(1)
    [for_master], [for_worker] = server_variables(endpoints, 1)
    command = doing("changing_momentum", write_solver("one", 1))
    master = jobs.start(command, for_master)
    link = Link(endpoints[0], 0)
    with pytest.raises(Refusal, match="another model"):
        link.attend(1, job_digest(Job(servers=("127.0.0.1:1",))))
    with pytest.raises(Refusal, match="a push needs"):
        link.push(KEY, {"gradient": np.zeros(3, np.float32)})
    with pytest.raises(Refusal, match=r"innerproduct2:w0 is float32\[24\], but got float32\[3\]"):
        link.call("set", values={"innerproduct2:w0": np.zeros(3, np.float32)})
    link.close()
    assert "its solver differs from this worker's in momentum" in jobs.start(command, for_worker).failure()
    assert "worker 0 failed" in master.failure()
