"""A launched ring, under MPICH and under Open MPI."""

import re
import signal
from pathlib import Path

import pytest
from distributed.launched import COLLECTIVES, MEMBER, launch, listening, processes_in, reports_by_name

pytestmark = pytest.mark.slow


def test_each_kind_of_collective(jobs, any_mpi):
    found = reports_by_name(jobs.start(launch("--nproc 3", COLLECTIVES, "each_kind"), any_mpi))
    reduced = {"SUM": [6, -3], "PROD": [6, 0], "MAX": [3, 0], "MIN": [1, -2]}
    assert found == {f"rank {rank}": [reduced, [2, -1], [[], [[1, 1]], [[2, 2], [2, 2]]]] for rank in range(3)}


def test_a_script_may_use_mpi4py_itself(jobs, any_mpi):
    job = jobs.start(launch("--nproc 2", MEMBER, "mpi4py"), any_mpi)
    assert job.reports() == [["Open MPI" if any_mpi else "MPICH", 3]] * 2
    assert len(job.output.splitlines()) == 2


def test_a_rank_that_aborts_ends_the_job(jobs):
    job = jobs.start(launch("--nproc 2", MEMBER, "mpi4py", "abort"))
    assert job.status() == 7
    assert "rank 1 called MPI_Abort" in job.output and "REPORT" not in job.output


def test_a_rank_that_never_starts_mpi_is_named(jobs, any_mpi):
    output = jobs.start(launch("--nproc 2", MEMBER, "mpi4py", "absent"), any_mpi).failure()
    assert "headrace: rank 1 ended without starting" in output


def test_a_rank_that_is_late_to_start_mpi_gets_the_patience(jobs):
    (jobs.folder / "late.py").write_text(
        "import os, time\ntime.sleep(1000 * int(os.environ['PADDLE_TRAINER_ID']))\nfrom mpi4py import MPI"
    )
    output = jobs.start(launch("--nproc 2 --timeout 0.1", "late.py"), {"HEADRACE_PATIENCE": "1"}).failure()
    assert "rank 1 kept the others waiting for 1 s" in output


def test_the_ranks_listen_on_no_port_and_leave_no_shared_memory(jobs, any_mpi):
    job = jobs.start(launch("--nproc 2", COLLECTIVES, "forever"), any_mpi)
    job.wait_for("[rank 0] running")
    job.wait_for("[rank 1] running")
    processes = [each for each in processes_in(jobs.folder) if Path(f"/proc/{each}/comm").read_text() != "prterun\n"]
    assert len(processes) >= 4 and not listening(processes)
    maps = "".join(Path(f"/proc/{each}/maps").read_text() for each in processes)
    shared = set(re.findall(r"/dev/shm/(?:mpich_shm|sm_segment)\S+", maps))
    job.signal(signal.SIGTERM)
    assert job.status() == -signal.SIGTERM
    assert shared and not any(Path(each).exists() for each in shared)
    assert not processes_in(jobs.folder)


def test_a_script_that_needs_no_mpi_runs_without_one(jobs):
    assert len(jobs.start(launch("--nproc 2", MEMBER, "variables"), {"MPI4PY_LIBMPI": "absent.so"}).reports()) == 2


def test_under_open_mpi_a_sum_goes_on_in_the_background(jobs, open_mpi):
    assert jobs.start(launch("--nproc 2", COLLECTIVES, "in_the_background"), open_mpi).reports() == [2, 2]


def test_under_open_mpi_a_rank_that_has_finished_adds_nothing(jobs, open_mpi):
    turns = [[[6, -3], [1, -2], [2, 2, 2]], [[5, -3], [2, -2], [0, 2, 2]], [[3, -2], [3, -2], [0, 0, 2]]]
    found = reports_by_name(jobs.start(launch("--nproc 3", COLLECTIVES, "unequal"), open_mpi))
    assert found == {f"rank {rank}": turns[: rank + 1] for rank in range(3)}


def test_under_open_mpi_a_slow_rank_is_not_taken_for_a_silent_one(jobs, open_mpi):
    assert jobs.start(launch("--nproc 2 --timeout 3", COLLECTIVES, "slow"), open_mpi).reports() == [[3, -1]] * 2


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("out_of_step", "out of step"),
        ("forever raise", "rank 1 failed"),
        ("forever exit", "rank 1 exited with status 3"),
        ("forever sleep", "rank 1 kept the others waiting for 3 s"),
    ],
)
def test_under_open_mpi_a_fault_is_named(jobs, open_mpi, task, text):
    variables = open_mpi | {"HEADRACE_PATIENCE": "3"}
    assert text in jobs.start(launch("--nproc 2 --timeout 8", COLLECTIVES, *task.split()), variables).failure()
    assert not processes_in(jobs.folder)
