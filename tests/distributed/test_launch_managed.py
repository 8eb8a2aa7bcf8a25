"""Scripts and launchers that mpiexec or srun starts. srun is played by its variables."""

import os

import pytest
from distributed.jobs import free_endpoints, headrace
from distributed.launched import MEMBER, PROGRAMS, launch, processes_in, reports_by_name, wait_until

from headrace.distributed.launching import slurm
from headrace.distributed.launching.managed import Managed
from headrace.runtime.cores import usable_cores

pytestmark = pytest.mark.slow

GFORKER = PROGRAMS / "mpiexec.gforker"


@pytest.fixture(params=["hydra", "gforker", "openmpi"])
def mpiexec(request, jobs):
    words, variables = [PROGRAMS / f"mpiexec.{request.param}"], {}
    if request.param == "openmpi":
        words, variables = ["mpiexec", "--allow-run-as-root", "--oversubscribe"], request.getfixturevalue("open_mpi")

    def start(count, command):
        # The output goes round the manager, which may cut a long line in two.
        managed = [*words, "-n", count, "sh", "-c", 'exec "$@" >> output', "-", *command]
        return jobs.start(["sh", "-c", '"$@" && cat output', "-", *managed], variables | {"HEADRACE_THREADS": ""})

    return start


def step(rank, size, nodes="node1", tasks=None, **others):
    """As Slurm 22.05 sets them."""
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_ID": "0",
        "SLURM_PROCID": str(rank),
        "SLURM_STEP_NUM_TASKS": str(size),
        "SLURM_STEP_NODELIST": nodes,
        "SLURM_STEP_TASKS_PER_NODE": tasks or str(size),
        **others,
    }


def srun(jobs, size, command, machines=None):
    port = {"SLURM_STEP_RESV_PORTS": free_endpoints(1)[0].rpartition(":")[2]}
    hosts = [{"HEADRACE_HOST": each} for each in machines] if machines else [{}] * size
    return [jobs.start(command, step(rank, size, **port, **hosts[rank])) for rank in range(size)]


def require_ring_of_two(reports):
    ranks = sorted(reports, key=lambda seen: seen["PADDLE_TRAINER_ID"])
    assert [(seen["PADDLE_TRAINER_ID"], seen["FLAGS_selected_gpus"]) for seen in ranks] == [("0", "0"), ("1", "1")]
    for seen in ranks:
        assert seen["PADDLE_TRAINER_ENDPOINTS"] == ",".join(each["PADDLE_CURRENT_ENDPOINT"] for each in ranks)
        assert (seen["PADDLE_TRAINERS_NUM"], seen["UCX_TLS"], seen["arguments"]) == ("2", "sm,self", [3])
        assert 1 <= int(seen["HEADRACE_THREADS"]) <= max(usable_cores() // 2, 1)


def test_a_ring_under_mpiexec(mpiexec):
    require_ring_of_two(mpiexec(2, headrace("run", MEMBER, "ring")).reports())


def test_a_ring_under_srun_without_pmi(jobs):
    require_ring_of_two([task.reports()[0] for task in srun(jobs, 2, headrace("run", MEMBER, "ring"))])


def test_each_copy_of_a_rings_launcher_starts_one_rank(mpiexec):
    found = reports_by_name(mpiexec(2, launch("--nproc 2", MEMBER, "ring")))
    require_ring_of_two(found["rank 0"] + found["rank 1"])


def test_the_wrong_number_of_copies_is_refused(jobs):
    output = jobs.start(launch("--nproc 4", MEMBER, "variables"), step(0, 2)).failure()
    assert "has started 2 launchers for a job of 4 processes" in output


def test_each_copy_takes_one_role(mpiexec):
    found = reports_by_name(mpiexec(3, launch("--servers 2 --trainers 1", MEMBER, "with_servers")))
    assert sorted(found) == ["server 0", "server 1", "trainer 0"]
    [(hosts, token)] = {(seen["PADDLE_PSERVER_IPS"], seen["HEADRACE_TOKEN"]) for [seen] in found.values()}
    assert hosts == "127.0.0.1,127.0.0.2" and len(token) >= 32


def test_the_machines_take_turns_to_have_a_server(jobs):
    machines = ["127.0.0.5", "127.0.0.5", "127.0.0.6", "127.0.0.6"]
    copies = srun(jobs, 4, launch("--servers 2 --trainers 2", MEMBER, "with_servers"), machines)
    found = [(name, seen["POD_IP"]) for copy in copies for name, [seen] in reports_by_name(copy).items()]
    assert found == list(zip(["server 0", "trainer 0", "server 1", "trainer 1"], machines))


def test_a_failure_ends_the_other_copies(jobs):
    copies = srun(jobs, 3, launch("--servers 1 --trainers 2", MEMBER, "fail", "exit"))
    assert [copy.status() for copy in copies] == [5] * 3
    assert all("headrace: trainer 1 " in copy.output for copy in copies)
    wait_until(lambda: not processes_in(jobs.folder))


def test_a_copy_ends_a_server_that_outlives_the_trainers(jobs):
    job = jobs.start([GFORKER, "-n", 2, *launch("--servers 1 --trainers 1 --timeout 3", MEMBER, "idle_servers")])
    assert job.status() == 0 and "ended server 0" in job.output


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (step(0, 1), {"PADDLE_TRAINER_ID": None}),
        (step(1, 2, PADDLE_TRAINER_ID="0", UCX_TLS="tcp"), {"PADDLE_TRAINER_ID": "0", "UCX_TLS": "tcp"}),
        (
            step(1, 2, PADDLE_PSERVER_IPS="a,b", PADDLE_PSERVER_PORT="70"),
            {"PADDLE_TRAINER_ID": "1", "PADDLE_PSERVERS_IP_PORT_LIST": "a:70,b:70", "PADDLE_PORT": "70"},
        ),
        (
            step(2, 3, "n[1-2]", "1,2", SLURM_STEP_RESV_PORTS="700-703"),
            {"PADDLE_TRAINER_ENDPOINTS": "n1:700,n2:700,n2:701", "FLAGS_selected_gpus": "1", "UCX_TLS": None},
        ),
    ],
)
def test_what_run_exports(jobs, given, expected):
    [seen] = jobs.start(headrace("run", MEMBER, "variables"), given).reports()
    assert {name: seen.get(name) for name in expected} == expected


def test_node_lists():
    names = ["login", "r1n08", "r1n09", "r1n10", "r1n7", "r2n08", "r2n09", "r2n10", "r2n7", "a-b.c"]
    assert slurm.node_names("login,r[1-2]n[08-10,7],a-b.c") == names


@pytest.mark.parametrize(
    ("others", "hosts"),
    [({"SLURM_NODEID": "0"}, "aabbc"), ({"SLURM_DISTRIBUTION": "cyclic"}, "abcab"), ({"SLURM_NODEID": "2"}, "")],
)
def test_where_srun_has_put_the_tasks(monkeypatch, others, hosts):
    monkeypatch.setattr(os, "environ", step(1, 5, "a,b,c", "2(x2),1", **others))
    assert slurm.step_hosts(1, 5) == list(hosts)
    if not hosts:
        with pytest.raises(ValueError, match="do not say where the tasks are"):
            Managed(1, 5).endpoints()
