"""One training script, under each launcher and each MPI."""

import re
from pathlib import Path

import numpy as np
import pytest
from distributed.jobs import SCRIPTS, headrace
from distributed.launched import launch
from distributed.training import alone, assert_saved

SCRIPT = [SCRIPTS / "train.py", "text", "clipped"]


def assert_as_alone(jobs, job, trainers):
    losses, values = alone("text", "clipped")
    found = job.reports()
    assert len(found) == trainers
    np.testing.assert_allclose(np.mean(found, axis=0), losses, atol=1e-5, rtol=0)
    assert_saved(jobs.folder / "saved0", values)


@pytest.mark.parametrize("size", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_a_launched_ring(jobs, any_mpi, size):
    assert_as_alone(jobs, jobs.start(launch(f"--nproc {size}", *SCRIPT), any_mpi), size)


@pytest.mark.slow
def test_launched_servers(jobs):
    assert_as_alone(jobs, jobs.start(launch("--servers 2 --trainers 2", *SCRIPT)), 2)


@pytest.mark.slow
def test_fluids_launcher(jobs):
    command = headrace("run", "-m", "paddle.distributed.launch", "--selected_gpus=0,1", *SCRIPT)
    assert_as_alone(jobs, jobs.start(command), 2)


@pytest.mark.slow
def test_open_mpi_with_sparse_gradients_and_a_rank_that_finishes_early(jobs, open_mpi):
    assert sorted(map(len, jobs.start(launch("--nproc 2", *SCRIPT, "--steps=2,5"), open_mpi).reports())) == [2, 5]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--nproc 2", "--servers 2 --trainers 2"])
def test_the_example(jobs, options):
    job = jobs.start(launch(options, Path(__file__).parents[2] / "examples" / "digits_together.py"))
    assert job.status() == 0, job.output
    assert float(re.search(r"held-out images: ([\d.]+)%", job.output)[1]) > 95
