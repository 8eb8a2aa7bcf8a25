"""Starting the processes of a job by hand, on loopback, as a shell loop or a cluster would."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

SCRIPTS = Path(__file__).parent / "scripts"
MOST_SECONDS = 90
"""Far more than any job here takes, so that a hang fails its test."""


def free_endpoints(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


class Process:
    def __init__(self, command, variables=None, cwd=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as this object
        self.variables = os.environ | {"HEADRACE_THREADS": "1", "PYTHONUNBUFFERED": "1"} | (variables or {})
        self.popen = subprocess.Popen(
            list(map(str, command)),
            env=self.variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode(errors="replace")

    def wait_for(self, text):
        deadline = time.monotonic() + MOST_SECONDS
        while text not in self.output:
            assert (self.popen.poll() is None and time.monotonic() < deadline) or text in self.output, self.output
            time.sleep(0.02)

    def status(self):
        try:
            return self.popen.wait(MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"it is still running, and has printed:\n{self.output}") from None

    def reports(self):
        """What it printed after `REPORT `, as JSON. It must end well."""
        assert self.status() == 0, self.output
        return [json.loads(line.partition("REPORT ")[2]) for line in self.output.splitlines() if "REPORT " in line]

    def failure(self):
        """What it printed. It must end badly."""
        assert self.status() != 0, self.output
        return self.output

    def signal(self, number):
        self.popen.send_signal(number)

    def end(self):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        self._log.close()


def headrace(*words):
    return [sys.executable, "-m", "headrace", *words]


def ring_variables(endpoints):
    """For each rank."""
    shared = {"PADDLE_TRAINERS_NUM": str(len(endpoints)), "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints)}
    return [
        shared | {"PADDLE_TRAINER_ID": str(rank), "PADDLE_CURRENT_ENDPOINT": own} for rank, own in enumerate(endpoints)
    ]


def server_variables(endpoints, trainers):
    """For each server, and for each trainer."""
    shared = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(endpoints), "PADDLE_TRAINERS_NUM": str(trainers)}
    addresses = (endpoint.rpartition(":")[::2] for endpoint in endpoints)
    return (
        [shared | {"TRAINING_ROLE": "PSERVER", "POD_IP": host, "PADDLE_PORT": port} for host, port in addresses],
        [shared | {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(number)} for number in range(trainers)],
    )


class Jobs:
    """The fixture `jobs`, which ends whatever it has started."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, command, variables=None):
        self.started.append(Process(command, variables, self.folder))
        return self.started[-1]

    def ring(self, command, size, **variables):
        return [self.start(command, own | variables) for own in ring_variables(free_endpoints(size))]

    def with_servers(self, command, servers, trainers, **variables):
        """The servers, and the trainers."""
        groups = server_variables(free_endpoints(servers), trainers)
        return [[self.start(command, own | variables) for own in group] for group in groups]
