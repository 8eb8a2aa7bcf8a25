"""`headrace launch --max-restarts`."""

import os
import signal
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from distributed.jobs import SCRIPTS
from distributed.launched import MEMBER, PROGRAMS, launch, processes_in, reports_by_name, wait_until

from headrace.cli import main
from headrace.distributed import exits
from headrace.distributed.intervals import Interval, parse_interval
from headrace.distributed.launching.restarts import with_restarts
from headrace.errors import ProgramError

MORTAL = SCRIPTS / "mortal.py"


@pytest.fixture
def state(tmp_path, monkeypatch):
    """Where private folders go."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/headrace"


def test_intervals():
    expected = [Interval(steps=500), Interval(seconds=0.5), Interval(seconds=600), Interval(seconds=7200)]
    assert list(map(parse_interval, ["500", "0.5s", " 10m\r\n", "2h"])) == expected
    for text in ("", "0", "0s", "-1", "1.5", "10 minutes", "infs", "1e3"):
        with pytest.raises(ProgramError, match="HEADRACE_CHECKPOINT_EVERY must be a number of steps"):
            parse_interval(text)


@pytest.mark.slow
def test_a_ring_comes_back_and_its_private_checkpoints_go(jobs, state, any_mpi):
    job = jobs.start(launch("--nproc 2 --max-restarts 2 --checkpoint-every 30s", MORTAL, "TRAINER", 1, 1), any_mpi)
    for [seen] in reports_by_name(job).values():
        assert (seen["total"], seen["RESTARTS"], seen["CHECKPOINT_EVERY"]) == (3, "1", "30s")
        assert seen["CHECKPOINT_DIR"].startswith(str(state))
    assert "restart 1 of 2, because rank 1 was killed by SIGKILL" in job.output
    assert not list(state.iterdir())


@pytest.mark.slow
def test_it_gives_up_with_its_logs_and_checkpoints_kept(jobs, state):
    job = jobs.start(launch("--servers 1 --trainers 1 --max-restarts 2 --log-dir logs", MORTAL, "PSERVER", 0, 9))
    assert job.status() == 128 + signal.SIGKILL
    [folder] = state.iterdir()
    assert "gave up after 2 restarts" in job.output and f"--checkpoint-dir {folder}" in job.output
    assert (jobs.folder / "logs/serverlog.0").read_text() == "attempt 0\nattempt 1\nattempt 2\n"


@pytest.mark.slow
@pytest.mark.parametrize(("counts", "victim"), [("--nproc 2", "TRAINER"), ("--servers 1 --trainers 1", "PSERVER")])
def test_the_copies_under_mpiexec_restart_together(jobs, counts, victim):
    command = launch(f"{counts} --max-restarts 1 --checkpoint-dir saved", MORTAL, victim, 0, 1)
    found = reports_by_name(jobs.start([PROGRAMS / "mpiexec.gforker", "-n", 2, *command]))
    expected = [("1", str(jobs.folder / "saved"))] * 2
    assert [(seen["RESTARTS"], seen["CHECKPOINT_DIR"]) for [seen] in found.values()] == expected


@pytest.mark.slow
def test_a_signal_never_restarts(jobs, state):
    """It comes while the launcher is ending a failed job, and a process ignores SIGTERM."""
    (jobs.folder / "late.py").write_text(
        "import os, signal, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: os.kill(os.getppid(), signal.SIGINT))\n"
        "time.sleep(1000) if os.environ['PADDLE_TRAINER_ID'] == '0' else os._exit(3)\n"
    )
    job = jobs.start(launch("--nproc 2 --max-restarts 5", "late.py"))
    assert job.status() == -signal.SIGINT and "restart" not in job.output
    assert not list(state.iterdir())
    wait_until(lambda: not processes_in(jobs.folder))


@pytest.mark.slow
def test_a_closed_output_never_restarts(jobs, state):
    command = launch("--nproc 1 --max-restarts 5", MEMBER, "endless_chatter")
    job = jobs.start(["bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *command])
    assert job.status() == 141 and "restart" not in job.output


@pytest.mark.parametrize(
    ("options", "variables", "text"),
    [
        ("--max-restarts -1", {}, "--max-restarts: must be a whole number"),
        ("--checkpoint-every 5", {}, "needs --checkpoint-dir or --max-restarts"),
        ("--checkpoint-every soon", {}, "--checkpoint-every: must be a number of steps"),
        ("--checkpoint-dir /dev/null", {}, "not a folder"),
        ("--checkpoint-dir file:///dev/null", {}, "not a folder"),
        ("", {"HEADRACE_CHECKPOINT_DIR": "memory://saved"}, "cannot keep checkpoints at memory://"),
        ("--max-restarts 1", {"PMI_RANK": "0", "PMI_SIZE": "2"}, "--checkpoint-dir that every machine reaches"),
    ],
)
def test_bad_options(options, variables, text, capsys, monkeypatch):
    words = ["headrace", "launch", "--nproc=2", *options.split(), str(MEMBER), "variables"]
    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.setattr(exits, "_statuses", [])
    with patch.dict(os.environ, variables), pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code and text in f"{capsys.readouterr().err}{ending.value}"


def test_each_attempt_has_a_name_of_its_own():
    def fail():
        names.append(os.environ["HEADRACE_ATTEMPT"])
        return SimpleNamespace(cause="it failed")

    names = ["inherited"]
    with patch.dict(os.environ, HEADRACE_ATTEMPT="inherited"):
        with_restarts(fail, 2)
    assert len(set(names)) == 4
