"""`headrace submit` against a real API server and Job controller, on a test host. The tests report for the kubelet."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from distributed.hosts import Network, can_make_hosts
from distributed.jobs import Process
from distributed.launched import wait_until
from distributed.submitted import AWKWARD, printed, submit

PATH = os.pathsep.join([os.path.join(os.environ.get("HEADRACE_TEST_KUBERNETES", "/usr"), "bin"), os.environ["PATH"]])
HAS_PROGRAMS = all(shutil.which(name, path=PATH) for name in ("etcd", "kube-apiserver", "kube-controller-manager"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_make_hosts(), reason="needs root and iproute2"),
    pytest.mark.skipif(
        not HAS_PROGRAMS, reason="needs `make kubernetes`, and HEADRACE_TEST_KUBERNETES set to its folder"
    ),
]

JOB = "--to kubernetes --image example.com/ranker:1 --volume saved:/saved"


class Cluster:
    def __init__(self, folder, cleanup):
        self._folder, self._cleanup, self._network = folder, cleanup, Network(1, cleanup)
        self._variables = {"PATH": PATH, "KUBECONFIG": str(folder / "config"), "HOME": str(folder)}
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / "key").write_bytes(key)
        (folder / "users").write_text("password,tester,1,system:masters\n")
        server = {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "password"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        self._start(
            "etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379"
        )
        self._start(
            "kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 192.0.2.1"
            " --cert-dir certificates --token-auth-file users --disable-admission-plugins ServiceAccount"
            " --service-account-issuer test --service-account-key-file key --service-account-signing-key-file key"
        )
        wait_until(lambda: self.run(["kubectl", "create", "namespace", "team"]).returncode == 0)
        self._start(
            "kube-controller-manager --kubeconfig config --secure-port 0 --leader-elect=false"
            " --controllers job-controller,garbage-collector-controller"
        )

    def _start(self, command):
        self._cleanup.callback(Process(self._network.on(0, command.split()), self._variables, self._folder).end)

    def run(self, command, text=""):
        options = {"capture_output": True, "text": True, "timeout": 90, "env": os.environ | self._variables}
        return subprocess.run(self._network.on(0, command), input=text, **options)

    def output(self, command, text=""):
        done = self.run(command, text)
        assert done.returncode == 0 and not done.stderr, done.stderr
        return done.stdout

    def get(self, kinds, name):
        words = ["kubectl", "get", kinds, "--all-namespaces", f"--selector=headrace-job={name}", "--output=json"]
        return json.loads(self.output(words))["items"]

    def waiting_pods(self, name, count):
        """By host name, once there are so many."""
        pods = {}

        def are_there():
            pods.clear()
            pods.update(
                {pod["spec"]["hostname"]: pod for pod in self.get("pods", name) if pod["status"]["phase"] == "Pending"}
            )
            return len(pods) == count

        wait_until(are_there)
        return pods

    def end(self, pod, status):
        container = {"name": "headrace", "state": {"terminated": {"exitCode": status}}}
        patch = {"status": {"phase": "Failed" if status else "Succeeded", "containerStatuses": [container]}}
        where = [pod["metadata"]["name"], "--namespace", pod["metadata"]["namespace"]]
        self.output(["kubectl", "patch", "pod", *where, "--subresource=status", "--patch", json.dumps(patch)])

    def wait_for(self, name, condition, reason):
        def conditions():
            return [(each["type"], each["reason"]) for each in self.get("job", name)[0]["status"].get("conditions", [])]

        wait_until(lambda: (condition, reason) in conditions())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("kubernetes"), cleanup)


def test_a_job_from_submission_to_its_end(cluster):
    options = f"{JOB} --name ranker --namespace team --servers 1 --trainers 2 --max-restarts 1 --queue night"
    command = submit(
        f"{options} --cpus 2 --memory 1G --gpus 1 --time 1h --workdir /saved --secret s3", "a.py", *AWKWARD
    )
    follow, cancel = (shlex.split(line.partition(": ")[2]) for line in cluster.output(command).splitlines()[1:])
    pods = cluster.waiting_pods("ranker", 3)
    [service] = cluster.get("service", "ranker")
    assert service["spec"]["clusterIP"] == "None"
    for index in range(3):
        metadata, spec = (pods[f"ranker-{index}"][part] for part in ("metadata", "spec"))
        assert spec["subdomain"] == service["metadata"]["name"]
        assert metadata["labels"].items() >= service["spec"]["selector"].items()
        assert metadata["annotations"]["batch.kubernetes.io/job-completion-index"] == str(index)
        [container] = spec["containers"]
        assert "JOB_COMPLETION_INDEX" in [entry["name"] for entry in container["env"]]
        assert [word.replace("$$", "$") for word in container["args"][-len(AWKWARD) :]] == AWKWARD
    cluster.output(follow)

    before = cluster.get("secret", "ranker")
    again = cluster.run(command)
    assert again.returncode == 1 and "already exists" in again.stderr and shlex.join(cancel) in again.stderr
    assert cluster.get("secret", "ranker") == before

    cluster.end(pods["ranker-0"], 137)
    pods = cluster.waiting_pods("ranker", 3)  # another has taken its name
    for pod in pods.values():
        cluster.end(pod, 0)
    cluster.wait_for("ranker", "Complete", "CompletionsReached")
    cluster.output(cancel)
    wait_until(lambda: not cluster.get("job,service,secret,pods", "ranker"))


def test_a_dry_run_can_be_applied_and_the_launchers_verdict_fails_the_job(cluster):
    text = printed(submit(f"{JOB} --name ring --nproc 2 --max-restarts 5 --dry-run", "-m", "train"))
    cluster.output(["kubectl", "apply", "--validate=strict", "--filename=-"], text)
    cluster.end(cluster.waiting_pods("ring", 2)["ring-1"], 1)
    cluster.wait_for("ring", "Failed", "PodFailurePolicy")


def test_a_refused_job_leaves_nothing(cluster):
    done = cluster.run(submit(f"{JOB} --name huge --nproc 100001", "train.py"))
    assert done.returncode == 1 and "spec.parallelism: Invalid value" in done.stderr
    assert not cluster.get("job,service,secret", "huge")
