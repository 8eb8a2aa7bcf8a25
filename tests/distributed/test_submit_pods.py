"""A manifest's own command and environment, run on test hosts as the kubelet would run them."""

import os
import re
import signal
from contextlib import ExitStack

import pytest
import yaml
from distributed.hosts import Network, can_make_hosts
from distributed.launched import PROGRAMS, reports_by_name
from distributed.submitted import AWKWARD, MORTAL, printed, require_text_unchanged, submit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not can_make_hosts(), reason="needs root and iproute2")]


@pytest.fixture
def network():
    with ExitStack() as cleanup:
        made = Network(4, cleanup)
        made.name_hosts({})
        yield made


class Kubelet:
    def __init__(self, jobs, network, options, *arguments):
        options = f"--to k8s --image any --volume saved:{jobs.folder} --name job --dry-run {options}"
        self._secret, self._service, job = yaml.safe_load_all(printed(submit(options, MORTAL, *arguments)))
        [self._container] = job["spec"]["template"]["spec"]["containers"]
        self._jobs, self._network, self._hosts = jobs, network, {}

    def start(self, index, host):
        self._hosts[index] = host
        fields = {"status.podIP": self._network.addresses[host], "metadata.namespace": "team"}
        variables = {"JOB_COMPLETION_INDEX": str(index)}

        def expand(text):
            return re.sub(
                r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text
            )

        for entry in self._container["env"]:
            match entry:
                case {"value": text}:
                    variables[entry["name"]] = expand(text)
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    variables[entry["name"]] = fields[path]
                case {"valueFrom": {"secretKeyRef": {"key": key}}}:
                    variables[entry["name"]] = self._secret["stringData"][key]
        command = map(expand, self._container["command"] + self._container["args"])
        image = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        return self._jobs.start(self._network.contained(host, command), image | variables)

    def publish_names(self):
        service = self._service["metadata"]["name"]
        self._network.name_hosts({f"job-{index}.{service}.team.svc": host for index, host in self._hosts.items()})


def kill(pod):
    os.killpg(pod.popen.pid, signal.SIGKILL)


def reports(pods):
    return {name: seen for pod in pods for name, [seen] in reports_by_name(pod).items()}


def test_a_ring_outlives_each_of_its_pods(jobs, network):
    kubelet = Kubelet(jobs, network, "--nproc 2 --max-restarts 2", "NOBODY", 0, 2, *AWKWARD)
    first, second = kubelet.start(0, host=0), kubelet.start(1, host=1)
    kubelet.publish_names()
    second.wait_for("attempt 0")
    kill(second)
    second = kubelet.start(1, host=1)
    second.wait_for("attempt 1")  # it has learnt the count
    kill(first)
    first = kubelet.start(0, host=2)
    second.wait_for("restart 2 of 2")
    kubelet.publish_names()  # until now, the name gave the lost pod's address
    found = reports([first, second])
    assert [(name, seen["total"], seen["RESTARTS"]) for name, seen in found.items()] == [
        ("rank 0", 3, "2"),
        ("rank 1", 3, "2"),
    ]
    require_text_unchanged(found["rank 1"])
    assert found["rank 0"]["CHECKPOINT_DIR"] == f"{jobs.folder}/job-checkpoints"


def test_trainers_that_had_finished_restart_when_a_servers_pod_is_lost(jobs, network):
    kubelet = Kubelet(jobs, network, "--servers 1 --trainers 2 --max-restarts 1", "NOBODY", 0, 1)
    pods = [kubelet.start(index, host=index) for index in range(3)]
    kubelet.publish_names()
    for pod in pods:
        pod.wait_for("attempt 0")
    kill(pods[0])
    pods[0] = kubelet.start(0, host=3)
    kubelet.publish_names()
    found = {name: (seen["total"], seen["RESTARTS"]) for name, seen in reports(pods).items()}
    assert found == {"server 0": (None, "1"), "trainer 0": (3, "1"), "trainer 1": (3, "1")}


def test_all_pods_give_up_with_the_status_that_fails_the_job(jobs, network):
    kubelet = Kubelet(jobs, network, "--servers 1 --trainers 1 --max-restarts 1", "PSERVER", 0, 9)
    pods = [kubelet.start(index, host=index) for index in range(2)]
    kubelet.publish_names()
    for pod in pods:
        assert pod.status() == 1
        assert "restart 1 of 1, because server 0 was killed by SIGKILL" in pod.output
        assert "gave up after 1 restart\n" in pod.output


def test_pods_that_never_meet_say_why(jobs, network):
    kubelet = Kubelet(jobs, network, "--nproc 2 --timeout 0.5 --env HEADRACE_PATIENCE=1", "NOBODY", 0, 0)
    first, second = kubelet.start(0, host=0), kubelet.start(1, host=1)
    assert "pod 1 gave no sign of life" in first.failure()
    assert "cannot reach job-0.job.team.svc" in second.failure()
