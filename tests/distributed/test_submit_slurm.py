"""`headrace submit` against a real Slurm of one node, which is a test host."""

import json
import os
import re
import shlex
import shutil
import socket
from contextlib import ExitStack

import pytest
from distributed.hosts import Network, can_make_hosts
from distributed.jobs import Process
from distributed.launched import wait_until
from distributed.submitted import AWKWARD, MORTAL, printed, require_text_unchanged, submit

PATH = f"{os.environ['PATH']}:/usr/sbin"
HAS_PROGRAMS = all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_make_hosts(), reason="needs root and iproute2"),
    pytest.mark.skipif(not HAS_PROGRAMS, reason="needs Debian's slurm-wlm and munge"),
]

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000
PartitionName=day Nodes=node Default=YES
PartitionName=night Nodes=node
"""


class Slurm:
    def __init__(self, folder, cleanup):
        self._network = Network(1, cleanup)
        self._network.name_hosts({socket.gethostname(): 0})
        self._variables = {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused, but slurmd would look for one
        (folder / "spool").mkdir()
        (folder / "key").write_bytes(os.urandom(128))
        files = {"socket": "munge", "key-file": "key", "pid-file": "munged.pid", "seed-file": "seed"}

        def start(*command):
            cleanup.callback(Process(self._network.contained(0, command), self._variables, folder).end)

        start("munged", "--foreground", "--force", *(f"--{option}={folder / name}" for option, name in files.items()))
        wait_until((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")

    def output(self, command, folder=None):
        return printed(self._network.on(0, command), env=os.environ | self._variables, cwd=folder)

    def submit(self, folder, options, *arguments):
        return Job(self, folder, self.output(submit(f"--to slurm {options}", MORTAL, *arguments), folder))


class Job:
    def __init__(self, slurm, folder, answer):
        self.cancel = shlex.split(answer.partition("cancel it: ")[2])
        self._slurm, self.number, self._log = slurm, self.cancel[-1], folder / re.search(r"tail -F (.*)", answer)[1]

    @property
    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    def facts(self):
        return dict(re.findall(r"(\S+?)=(\S*)", self._slurm.output(["scontrol", "show", "job", self.number])))

    def end(self):
        wait_until(lambda: self.facts()["JobState"] in ("COMPLETED", "FAILED", "CANCELLED"))
        return self.facts()["JobState"]

    def reports(self):
        assert self.end() == "COMPLETED", self.output
        return {
            name: json.loads(seen) for name, seen in re.findall(r"^\[(.*?)\] REPORT (.*)", self.output, re.MULTILINE)
        }


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Slurm(tmp_path_factory.mktemp("slurm"), cleanup)


def test_a_ring_comes_back_after_a_rank_dies(slurm, tmp_path):
    (folder := tmp_path / "a 'földer' $HOME").mkdir()
    options = "--name ring --nproc 2 --max-restarts 1 --queue night --cpus 2 --memory 1G --time 1h -o job"
    job = slurm.submit(folder, options, "TRAINER", 1, 1, *AWKWARD)
    found = job.reports()
    assert sorted(found) == ["rank 0", "rank 1"] and "restart 1 of 1" in job.output
    for seen in found.values():
        assert (seen["total"], seen["RESTARTS"], seen["CHECKPOINT_DIR"]) == (3, "1", str(folder / "ring-checkpoints"))
        assert len(seen["TOKEN"]) > 32 and seen["TOKEN"] not in (folder / "job").read_text()
        require_text_unchanged(seen)
    expected = {"Partition": "night", "NumCPUs": "4", "MinMemoryCPU": "512M", "TimeLimit": "01:00:00"}
    assert job.facts().items() >= expected.items()


def test_servers_are_requeued_when_their_node_fails(slurm, tmp_path):
    job = slurm.submit(tmp_path, "--servers 1 --trainers 2 --max-restarts 1", "NOBODY", 0, 1)
    wait_until(lambda: job.output.count("attempt 0") == 3)
    slurm.output(["scontrol", "update", "NodeName=node", "State=DOWN", "Reason=test"])
    slurm.output(["scontrol", "update", "NodeName=node", "State=RESUME"])
    found = {name: (seen["total"], seen["RESTARTS"]) for name, seen in job.reports().items()}
    assert found == {"server 0": (None, "1"), "trainer 0": (3, "1"), "trainer 1": (3, "1")}
    assert job.facts()["Restarts"] == "1" and "attempt 0" in job.output


def test_one_job_gives_up_and_another_is_cancelled(slurm, tmp_path):
    failing = slurm.submit(tmp_path, "--nproc 1 --max-restarts 1 --log-dir logs", "TRAINER", 0, 9)
    endless = slurm.submit(tmp_path, "--nproc 2 --max-restarts 5", "NOBODY", 0, 9)
    assert failing.end() == "FAILED" and (tmp_path / "logs/workerlog.0").read_text() == "attempt 0\nattempt 1\n"
    wait_until(lambda: endless.output.count("attempt 0") == 2)
    slurm.output(endless.cancel)
    assert endless.end() == "CANCELLED" and "restart" not in endless.output
