"""`headrace launch` on one machine: the variables, the output, and the end of a job."""

import os
import signal
import socket
import subprocess

import pytest
from distributed.jobs import MOST_SECONDS, headrace
from distributed.launched import MEMBER, launch, listening, processes_in, reports_by_name, wait_until

from headrace.distributed.launching.ports import Ports
from headrace.runtime.cores import usable_cores

STALE = {"PADDLE_PSERVER_IPS": "10.0.0.1", "PADDLE_TRAINER_IPS": "10.0.0.2", "TRAINING_ROLE": "PSERVER"}
NO_THREADS = dict.fromkeys(["HEADRACE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "")


def test_the_variables_of_a_ring(jobs):
    arguments = ["--nproc", "9", "--", "-m", "a b;$c"]
    given = STALE | NO_THREADS | {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    found = reports_by_name(jobs.start(launch("--nproc=2 --timeout 70", MEMBER, "variables", *arguments), given))
    [first], [second] = found["rank 0"], found["rank 1"]
    endpoints = [first["PADDLE_CURRENT_ENDPOINT"], second["PADDLE_CURRENT_ENDPOINT"]]
    assert endpoints[0] != endpoints[1] and all(each.startswith("127.0.0.1:") for each in endpoints)
    for rank, seen in enumerate([first, second]):
        assert seen["PADDLE_TRAINER_ID"] == seen["FLAGS_selected_gpus"] == str(rank)
        assert seen["PADDLE_TRAINERS_NUM"] == seen["PADDLE_TRAINERS"] == "2"
        assert seen["PADDLE_TRAINER_ENDPOINTS"] == ",".join(endpoints)
        assert seen["PADDLE_TRAINER_IPS"].split(",").index(seen["PADDLE_CURRENT_IP"]) == rank
        assert seen["TRAINING_ROLE"] == "TRAINER" and not {"PADDLE_PSERVER_IPS", "SLURM_PROCID"} & seen.keys()
        assert {seen[name] for name in NO_THREADS} == {str(max(usable_cores() // 2, 1))}
        assert (seen["HEADRACE_TIMEOUT"], seen["arguments"]) == ("70", arguments)
    assert first["HEADRACE_TOKEN"] == second["HEADRACE_TOKEN"] and len(first["HEADRACE_TOKEN"]) >= 32


def test_trainers_and_servers_each_have_all_the_cores(jobs):
    reports = jobs.start(launch("--servers 1 --trainers 1", MEMBER, "variables"), NO_THREADS).reports()
    assert [seen["HEADRACE_THREADS"] for seen in reports] == [str(usable_cores())] * 2


def test_the_users_settings_stand(jobs):
    own = {"HEADRACE_THREADS": "7", "OMP_NUM_THREADS": "5", "HEADRACE_TOKEN": "mine", "UCX_TLS": "self"}
    [seen] = jobs.start(launch("--nproc 1", MEMBER, "variables"), NO_THREADS | own).reports()
    assert seen.items() >= (own | {"OPENBLAS_NUM_THREADS": "5"}).items()


def test_two_jobs_with_servers_at_once(jobs):
    counts = ("--servers 2 --trainers 2", "--servers 2 --nproc 2")
    shared = []
    for job in [jobs.start(launch(each, MEMBER, "with_servers"), STALE) for each in counts]:
        found = {name: seen for name, [seen] in reports_by_name(job).items()}
        assert sorted(found) == ["server 0", "server 1", "trainer 0", "trainer 1"]
        port, token = found["server 0"]["PADDLE_PORT"], found["server 0"]["HEADRACE_TOKEN"]
        shared.append({port, token})
        for name, seen in found.items():
            role, index = name.split()
            assert seen["TRAINING_ROLE"] == seen["PADDLE_TRAINING_ROLE"] == {"server": "PSERVER"}.get(role, "TRAINER")
            assert (seen["PADDLE_TRAINER_ID"], seen["PADDLE_TRAINERS"]) == (index, "2")
            assert seen["PADDLE_PSERVER_IPS"] == seen["PADDLE_PSERVERS"] == "127.0.0.1,127.0.0.2"
            assert seen["PADDLE_PSERVERS_IP_PORT_LIST"] == f"127.0.0.1:{port},127.0.0.2:{port}"
            assert (seen["PADDLE_PSERVER_PORT"], seen["HEADRACE_TOKEN"]) == (port, token)
            assert "PADDLE_TRAINER_IPS" not in seen
        assert found["server 1"]["POD_IP"] == found["server 1"]["PADDLE_CURRENT_IP"] == "127.0.0.2"
        assert found["trainer 0"]["arguments"] == found["trainer 1"]["arguments"] == [0, 10]
    assert shared[0].isdisjoint(shared[1])


def test_a_port_is_free_on_every_host_and_is_kept_from_other_jobs():
    hosts = ["127.0.0.1", "127.0.0.2"]
    with socket.create_server(("127.0.0.2", 0)) as taken, Ports() as ours, Ports() as theirs:
        busy = taken.getsockname()[1]
        [port] = {int(endpoint.rpartition(":")[2]) for endpoint in ours.reserve(hosts, busy)}
        assert port != busy
        assert theirs.reserve(hosts, port)[0] != f"127.0.0.1:{port}"


def test_a_module_gets_its_arguments(jobs):
    job = jobs.start(launch("--nproc 2", "-m", "headrace", "caffe", "train", "--help"))
    assert job.status() == 0, job.output
    assert all(f"[rank {rank}] usage: headrace caffe train" in job.output for rank in range(2))


def test_lines_stay_whole_and_bytes_unchanged():
    done = subprocess.run(launch("--nproc 2", MEMBER, "chatter"), capture_output=True, timeout=MOST_SECONDS, check=True)
    lines = [f"[rank {rank}] one {str(rank) * 5000} line".encode() for rank in range(2)]
    assert sorted(done.stdout.splitlines()) == sorted(lines * 200)
    ends = [b"\xff\xfe\r\n", b"10%\r", b"20%\r", b"last\n"]
    expected = [b"[rank %d] %s" % (rank, end) for rank in range(2) for end in ends]
    assert sorted(done.stderr.splitlines(keepends=True)) == sorted(expected)


@pytest.mark.parametrize(
    ("task", "redirection", "status"), [("endless_chatter", "| head -n 1", 141), ("variables", "> /dev/full", 1)]
)
def test_an_output_that_cannot_be_written_ends_the_job(jobs, task, redirection, status):
    job = jobs.start(["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "-", *launch("--nproc 1", MEMBER, task)])
    assert job.status() == status
    assert "cannot write the job's output" in job.output and "Traceback" not in job.output


def test_logs_go_to_a_folder(jobs):
    job = jobs.start(launch("--servers 1 --trainers 2 --log-dir out/logs", MEMBER, "variables"))
    assert (job.status(), job.output) == (0, "")
    logs = {path.name: path.read_text() for path in (jobs.folder / "out/logs").iterdir()}
    assert sorted(logs) == ["serverlog.0", "workerlog.0", "workerlog.1"]
    assert '"PADDLE_TRAINER_ID": "1"' in logs["workerlog.1"]


@pytest.mark.parametrize(
    ("counts", "how", "status", "text"),
    [
        ("--nproc 2", "exit", 5, "rank 1 exited with status 5"),
        ("--servers 1 --trainers 2", "die", 137, "trainer 1 was killed by SIGKILL"),
    ],
)
def test_a_failure_is_named_and_ends_the_job(jobs, counts, how, status, text):
    job = jobs.start(launch(counts, MEMBER, "fail", how))
    assert (job.status(), job.output) == (status, f"headrace: {text}\n")
    assert not processes_in(jobs.folder)


def test_servers_that_outlive_the_trainers_are_ended(jobs):
    job = jobs.start(launch("--servers 1 --trainers 1 --timeout 0.5", MEMBER, "idle_servers"))
    assert (job.status(), job.output) == (0, "headrace: ended server 0, still running 0.5 s after the last trainer\n")
    assert not processes_in(jobs.folder)


def test_a_job_that_ends_well_leaves_nothing(jobs):
    assert jobs.start(launch("--nproc 1", MEMBER, "leave_a_grandchild")).status() == 0
    assert not processes_in(jobs.folder)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_reaches_the_ranks_and_a_second_ends_them(jobs, number):
    job = jobs.start(launch("--nproc 2", MEMBER, "stubborn"))
    job.wait_for("ready 0")
    job.wait_for("ready 1")
    job.signal(number)
    job.wait_for(f"[rank 0] got {number.name}")
    job.signal(number)
    assert job.status() == -number
    assert not processes_in(jobs.folder)


def test_a_launcher_that_is_killed_leaves_nothing(jobs, any_mpi):
    job = jobs.start(launch("--nproc 2", MEMBER, "stubborn"), any_mpi)
    job.wait_for("ready 0")
    job.wait_for("ready 1")
    assert len(processes_in(jobs.folder)) >= 7
    os.killpg(job.popen.pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(jobs.folder))


def test_the_launcher_is_light_and_holds_no_open_port(jobs):
    job = jobs.start(launch("--servers 2 --trainers 1", MEMBER, "stubborn"))
    job.wait_for("[trainer 0] ready")
    with open(f"/proc/{job.popen.pid}/maps") as maps:
        assert not [line for line in maps if "numpy" in line or "grpc" in line]
    assert not listening([job.popen.pid])


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--nproc 2 absent.py", "cannot open 'absent.py'"),
        ("--nproc 2 -m absent.train", "there is no module named 'absent'"),
        ("--nproc 0 train.py", "--nproc: must be a whole number from 1, got '0'"),
        ("--nproc 2 --timeout nan train.py", "--timeout: must be a positive number"),
        ("--trainers 2 train.py", "--trainers needs --servers"),
        ("--servers 2 train.py", "--nproc --trainers is required"),
        ("--nproc 2 --log-dir train.py train.py", "cannot make the folder for logs"),
    ],
)
def test_a_bad_command_gets_one_error(jobs, words, text):
    (jobs.folder / "train.py").write_text("print('started')")
    output = jobs.start(headrace("launch", *words.split())).failure()
    assert output.count(text) == 1 and "started" not in output and "Traceback" not in output
