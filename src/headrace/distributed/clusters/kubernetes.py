"""A job as an Indexed Job, a headless Service that names its pods, and a Secret. `launching/pods.py` runs in them."""

import math
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from headrace.distributed.clusters.request import Request
from headrace.distributed.clusters.tools import Rejected, hand_over
from headrace.distributed.launching.local import new_token
from headrace.errors import ProgramError
from headrace.extras import library
from headrace.files import is_url

_Data = dict[str, Any]

_PORT = 6170
_LABEL = "headrace-job"
_WORD = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOTTED = rf"{_WORD}(\.{_WORD})*"


@dataclass(frozen=True)
class Kubernetes:
    request: Request
    image: str | None
    namespace: str | None
    workdir: str | None
    volumes: Sequence[tuple[str, str]]
    """The name of each claim, and where it is mounted."""
    secrets: Sequence[str]

    def text(self) -> str:
        """With a new token each time."""
        self._check()
        secret = {"immutable": True, "stringData": {"token": new_token()}}
        service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {_LABEL: self.request.name}}
        job = self._object("batch/v1", "Job", {"spec": self._job()})
        if self.request.queue is not None:
            job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = self.request.queue
        return _dump([self._object("v1", "Secret", secret), self._object("v1", "Service", {"spec": service}), job])

    def submit(self, text: str) -> tuple[str, str]:
        """Returns the commands that follow the job, and that cancel it."""
        kubectl = ["kubectl", *(["--namespace", self.namespace] if self.namespace else [])]
        ours = f"--selector={_LABEL}={self.request.name}"
        cancel = shlex.join([*kubectl, "delete", "job,service,secret", ours])
        create = [*kubectl, "create", "--validate=strict", "--filename=-"]
        try:
            hand_over([*create, "--dry-run=server"], text)  # so that a refusal of one object leaves no other
            hand_over(create, text)
        except Rejected as error:
            raise ProgramError(f"{error}\nhint: if the name is in use, choose another, or run: {cancel}") from None
        most_pods = self.request.processes + self._most_failures()
        follow = ["logs", "--follow", "--tail=-1", f"--max-log-requests={most_pods}", ours]
        return shlex.join([*kubectl, *follow]), cancel

    def _most_failures(self) -> int:
        """One restart may replace every pod. The launchers keep the true count."""
        return min(self.request.max_restarts * self.request.processes, 2**30)

    def _object(self, version: str, kind: str, body: _Data) -> _Data:
        place = {"namespace": self.namespace} if self.namespace else {}
        metadata = {"name": self.request.name, **place, "labels": {_LABEL: self.request.name}}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def _job(self) -> _Data:
        request = self.request
        pod = {
            "restartPolicy": "Never",
            "subdomain": request.name,
            "shareProcessNamespace": True,  # as process 1, the launcher would get no default signal handling
            "enableServiceLinks": False,  # a Service named paddle would set PADDLE_PORT
            "containers": [self._container()],
            "volumes": [
                {"name": name, "persistentVolumeClaim": {"claimName": claim}} for claim, name in self._claims()
            ],
        }
        verdict = {
            "action": "FailJob",
            "onExitCodes": {"containerName": "headrace", "operator": "In", "values": [1, 2]},
        }
        return {
            "completionMode": "Indexed",
            "completions": request.processes,
            "parallelism": request.processes,
            "backoffLimit": self._most_failures(),
            "podFailurePolicy": {"rules": [verdict]},
            **({"activeDeadlineSeconds": math.ceil(request.seconds)} if request.seconds else {}),
            "template": {"metadata": {"labels": {_LABEL: request.name}}, "spec": _without_blanks(pod)},
        }

    def _claims(self) -> list[tuple[str, str]]:
        """Each with the name of its volume. A pod that lists one claim twice never starts."""
        return [(claim, f"volume-{number}") for number, claim in enumerate(dict(self.volumes))]

    def _container(self) -> _Data:
        request, name = self.request, self.request.name
        options = [f"--max-restarts={request.max_restarts}"]
        options += [f"--checkpoint-dir={folder}"] if (folder := self._checkpoint_dir()) else []
        memory = request.mebibytes and f"{request.mebibytes}Mi"
        limits = _without_blanks({"cpu": request.cpus, "memory": memory, "nvidia.com/gpu": request.gpus})
        variables = [
            {"name": "HEADRACE_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}},
            {"name": "HEADRACE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "HEADRACE_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            # A shorter name could be found outside the cluster, while the pod's own is not yet known.
            {"name": "HEADRACE_MEETING", "value": f"{name}-0.{name}.$(HEADRACE_NAMESPACE).svc:{_PORT}"},
            *({"name": key, "value": _literal(value)} for key, value in request.environment.items()),
        ]
        container = {
            "name": "headrace",
            "image": self.image,
            "command": ["headrace", "launch"],
            "args": list(map(_literal, [*options, *request.launch_words])),
            "workingDir": self.workdir,
            "env": variables,
            "envFrom": [{"secretRef": {"name": secret}} for secret in self.secrets],
            "resources": {"requests": limits, "limits": dict(limits)},
            "volumeMounts": [{"name": dict(self._claims())[claim], "mountPath": path} for claim, path in self.volumes],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        return _without_blanks(container)

    def _checkpoint_dir(self) -> str | None:
        request, mounts = self.request, [path for _, path in self.volumes]
        if (folder := request.checkpoint_dir) is None:
            if request.wants_checkpoints and not mounts:
                raise ProgramError("checkpoints must outlive the pods: give --volume, or a URL as --checkpoint-dir")
            return posixpath.join(mounts[0], f"{request.name}-checkpoints") if request.wants_checkpoints else None
        path = PurePosixPath(posixpath.normpath(posixpath.join(self.workdir or "", folder)))
        if not is_url(folder) and not any(map(path.is_relative_to, mounts)):
            raise ProgramError(f"--checkpoint-dir {folder} is not inside a --volume, so it would be lost with its pod")
        return folder

    def _check(self) -> None:
        if not self.image or re.search(r"\s", self.image):
            raise ProgramError("--to kubernetes needs --image, the name of an image that has headrace")
        named = [("--namespace", self.namespace, _WORD), ("--queue", self.request.queue, _DOTTED)]
        named += [("--volume", claim, _DOTTED) for claim, _ in self.volumes]
        for option, name, pattern in named + [("--secret", secret, _DOTTED) for secret in self.secrets]:
            if name is not None and not re.fullmatch(pattern, name):
                raise ProgramError(f"{option} needs a name in lower-case letters, digits and hyphens, not {name!r}")
        for path, count in Counter(path for _, path in self.volumes).items():
            if count > 1:
                raise ProgramError(f"--volume mounts {count} volumes at {path}: give each a folder of its own")
        if self.workdir is not None and not posixpath.isabs(self.workdir):
            raise ProgramError(f"--workdir must be an absolute path, not {self.workdir!r}")


def _without_blanks(data: _Data) -> _Data:
    return {key: value for key, value in data.items() if value not in (None, [])}


def _literal(text: str) -> str:
    """The kubelet would expand `$(NAME)`, and halve `$$`."""
    return text.replace("$", "$$")


def _dump(objects: Sequence[_Data]) -> str:
    yaml = library("yaml", "distributed")

    def represent(dumper: Any, text: str) -> Any:
        """PyYAML would leave `y` and `1e3` bare, which kubectl reads as true and a number."""
        if re.search("[\ud800-\udfff]", text):
            raise ProgramError(f"a manifest can hold only UTF-8, which {text!r} is not")
        is_word = re.fullmatch(r"[A-Za-z][\w./-]+", text, re.ASCII)
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else '"')

    quoting: Any = type("Quoting", (yaml.SafeDumper,), {})
    quoting.add_representer(str, represent)
    return str(yaml.dump_all(objects, Dumper=quoting, sort_keys=False, width=math.inf))
