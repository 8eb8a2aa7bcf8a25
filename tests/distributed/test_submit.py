"""What `headrace submit` writes, and what it refuses. No cluster is needed."""

import os
import sys

import pytest
import yaml
from distributed.submitted import MORTAL

from headrace.cli import main

K8S = "--to k8s --image ranker:1 --nproc 2"
SLURM = "--to slurm --nproc 2"


@pytest.fixture
def submit(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(options, *program):
        monkeypatch.setattr(sys, "argv", ["headrace", "submit", *options.split(), *(program or [str(MORTAL)])])
        try:
            main()
        except SystemExit as error:
            return "".join(capsys.readouterr()) + str(error)
        return capsys.readouterr().out

    return run


def test_a_manifest_has_the_resources_and_only_its_secret_has_the_token(submit, monkeypatch):
    monkeypatch.setenv("HEADRACE_TOKEN", "the user's own")
    options = "--queue night --cpus 4 --memory 2G --gpus 1 --time 2h --volume saved:/saved --max-restarts 3 --secret s3"
    text = submit(f"{K8S} --dry-run --name ranker {options}", "-m", "train", "--dry-run")
    secret, _, job = yaml.safe_load_all(text)
    assert text.count(secret["stringData"]["token"]) == 1 and "the user's own" not in text
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "night"
    assert job["spec"]["activeDeadlineSeconds"] == 7200
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"cpu": 4, "memory": "2048Mi", "nvidia.com/gpu": 1}
    assert container["envFrom"] == [{"secretRef": {"name": "s3"}}]
    expected = "--max-restarts=3 --checkpoint-dir=/saved/ranker-checkpoints --nproc=2 -m train --dry-run"
    assert container["args"] == expected.split()


def test_a_batch_script_has_the_resources(submit):
    text = submit(f"{SLURM} --servers 1 --queue a,b --cpus 3 --memory 1G --gpus 2 --time 90s --dry-run")
    given = {line.removeprefix("#SBATCH --") for line in text.splitlines()}
    assert given > {"partition=a,b", "ntasks=3", "cpus-per-task=3", "mem-per-cpu=342M", "gpus-per-task=2", "time=2"}


def test_a_file_is_private_and_each_job_has_a_new_name(submit, tmp_path):
    assert [submit(f"{K8S} --dry-run -o {name}", "9 Lives_v2.py") for name in "ab"] == ["", ""]
    first, second = (next(yaml.safe_load_all((tmp_path / name).read_text()))["metadata"]["name"] for name in "ab")
    assert first != second and first.startswith("lives-v2-")
    assert os.stat("a").st_mode & 0o077 == 0


def test_a_password_is_refused_and_not_shown(submit, monkeypatch):
    monkeypatch.setenv("HEADRACE_CHECKPOINT_DIR", url := "sftp://me:hunter2@store.invalid/saved")
    for text in (submit(f"{K8S} --dry-run --checkpoint-dir {url}"), submit(f"{SLURM} --dry-run")):
        assert "must not hold a password" in text and "hunter2" not in text


@pytest.mark.parametrize(
    ("given", "kept"), [("~/a", "/saved/a"), ("file:///saved/a", "/saved/a"), ("gs://bucket/a", "gs://bucket/a")]
)
def test_places_for_checkpoints(submit, monkeypatch, given, kept):
    monkeypatch.setenv("HOME", "/saved")
    for job in (f"{K8S} --volume a:/saved", SLURM):
        assert f"--checkpoint-dir={kept}" in submit(f"{job} --dry-run --checkpoint-dir={given}")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--help", "examples:\n  headrace submit"),
        (K8S, "kubectl is not on PATH"),
        (SLURM, "sbatch is not on PATH"),
        ("--to k8s --nproc 2", "needs --image"),
        ("--to slurm --trainers 2", "--trainers needs --servers"),
        (f"{SLURM} --volume a:/b", "--volume is for Kubernetes"),
        (f"{SLURM} --queue a;b", "--queue must name partitions"),
        (f"{SLURM} -o missing/job", "cannot write missing/job"),
        (f"{SLURM} missing.py", "cannot open 'missing.py'"),
        (f"{K8S} --name Big_Job", "--name: must be at most 52"),
        (f"{K8S} --namespace a.b", "--namespace needs a name"),
        (f"{K8S} --memory 16", "--memory: must be"),
        (f"{K8S} --time 10", "--time: must be"),
        (f"{K8S} --volume saved", "--volume: must be"),
        (f"{K8S} --workdir here", "--workdir must be"),
        (f"{K8S} --env A-B=1", "--env: must be"),
        (f"{K8S} --env HEADRACE_TOKEN=1", "cannot set HEADRACE_TOKEN"),
        (f"{K8S} --env A=\udcff", "only UTF-8"),
        (f"{K8S} --max-restarts 1", "give --volume, or a URL"),
        (f"{K8S} --volume a:/saved --checkpoint-dir /saved/../other", "not inside a --volume"),
        (f"{K8S} --volume a:/saved --checkpoint-dir file:///other", "not inside a --volume"),
        (f"{K8S} --volume a:/saved --volume b:/saved/", "mounts 2 volumes at /saved"),
        (f"{K8S} --checkpoint-dir memory://saved", "cannot keep checkpoints at memory://"),
        (f"{K8S} --checkpoint-dir s4://bucket/saved", "fsspec knows no protocol 's4'"),
        (f"{SLURM} --checkpoint-dir simplecache::s3://bucket/saved", "a URL of one protocol"),
        (f"{SLURM} -m nosuch", "there is no module named 'nosuch'"),
    ],
)
def test_refusals(submit, options, text):
    assert text in submit(options)
