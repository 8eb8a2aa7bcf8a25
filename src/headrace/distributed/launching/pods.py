"""Launchers in the pods of a Kubernetes Job, one for each process.

They outlive their processes, and none ends before all agree that the job is over. So a trainer that has finished can
still be restarted. Before each attempt they meet anew at pod 0, which is how a pod that was replaced comes to join.
"""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from headrace.distributed import settings
from headrace.distributed.client import Link
from headrace.distributed.endpoints import join_endpoint, split_endpoint
from headrace.distributed.launching.copies import launch_role
from headrace.distributed.launching.restarts import say
from headrace.distributed.launching.supervisor import Ending, Logs
from headrace.distributed.launching.threads import thread_variables
from headrace.distributed.messages import Refusal
from headrace.distributed.server import Server
from headrace.distributed.settings import RESTARTS
from headrace.errors import PeerError, ProgramError
from headrace.runtime.cores import usable_cores

_RETRY_SECONDS, _CONNECTING_SECONDS, _QUIET_SECONDS = 0.25, 3, 10
_DEFAULTS = {"UCX_TLS": "^sm"}
"""Pods on one node share a kernel, but cannot open each other's memory."""


def launch_pod(command: Sequence[str], meeting: str, servers: int, size: int, logs: Logs | None) -> Ending:
    """One attempt. `meeting` is pod 0's name, and a port."""
    index, host = os.environ.get("JOB_COMPLETION_INDEX", ""), os.environ.get("HEADRACE_HOST", "")
    if not index.isdecimal() or int(index) >= size or not host:
        raise ProgramError(f"HEADRACE_MEETING needs HEADRACE_HOST, and a JOB_COMPLETION_INDEX below {size}")
    os.environ.update({**_DEFAULTS, **thread_variables(usable_cores()), **os.environ})
    with _Pods(int(index), size) as pods:
        pods.meet(host, *split_endpoint(meeting))
        try:
            ending = launch_role(command, pods, servers, logs, can_meet_again=True)
        except PeerError as error:
            return Ending(1, str(error))
        if ending.signal_number is None:
            pods.part()
    # The Job takes 1 for the launchers' verdict, and other statuses for the death of a pod, which it replaces.
    return ending if ending.signal_number else Ending(min(ending.status, 1), ending.cause)


class _Pods(ExitStack):
    def __init__(self, rank: int, size: int) -> None:
        super().__init__()
        self.rank, self.size = rank, size
        self._server: Server | None = None

    def meet(self, own_host: str, first_host: str, port: int) -> None:
        """Wait for all, and agree on the number of restarts, which a new pod does not know."""
        began, has_spoken = time.monotonic(), False
        while True:
            try:
                self._connect(own_host if self.rank == 0 else first_host, port)
                os.environ[RESTARTS] = str(max(self.gather_json(int(os.environ[RESTARTS]))))
                return
            except (OSError, PeerError, Refusal) as error:  # a refusal comes from the meeting before this one
                self.close()
                reason = f"cannot reach {first_host}: {error}" if isinstance(error, OSError) else error
                if (waited := time.monotonic() - began) > settings.patience():
                    raise PeerError(f"the pods did not meet in {waited:.0f} s (HEADRACE_PATIENCE): {reason}") from None
                if waited > _QUIET_SECONDS and not has_spoken:
                    has_spoken = say(f"waiting for the other pods: {reason}")
                time.sleep(_RETRY_SECONDS)

    def _connect(self, host: str, port: int) -> None:
        if self.rank == 0:
            self._server = Server(join_endpoint(host, port), range(self.size), noun="pod")
            self._server.start()
            self.callback(self._server.stop)
        # The name may not resolve yet, or may still give a lost pod's address. gRPC would be slow to ask again.
        with socket.create_connection((host, port), _CONNECTING_SECONDS) as probe:
            self._link = Link(join_endpoint(probe.getpeername()[0], port), self.rank, "pod 0")
        self.callback(self._link.close)
        self._link.attend(self.size)

    def gather_json(self, gift: Any, /) -> list[Any]:
        gifts = self._link.gather(gift)
        if len(gifts) < self.size:
            raise PeerError("a pod has left")
        return [gifts[rank][0] for rank in range(self.size)]

    def part(self) -> None:
        """Pod 0 stays until all have heard the verdict."""
        with suppress(PeerError):
            self._link.leave()
            if self._server is not None:
                self._server.finish()
