"""Choosing ports, and keeping other jobs off them until this one has ended."""

import errno
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from headrace.distributed.endpoints import join_endpoint
from headrace.errors import ProgramError

_ATTEMPTS = 100


class Ports(ExitStack):
    """A port is held by a socket that is bound but does not listen. Linux then lets a server take it by number."""

    def reserve(self, hosts: Sequence[str], preferred: int = 0) -> list[str]:
        """An endpoint on each host, all with one port."""
        for port in [preferred, *[0] * _ATTEMPTS]:
            with ExitStack() as attempt:
                try:
                    for host in hosts:
                        holder = attempt.enter_context(
                            socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
                        )
                        holder.bind((host, port))
                        # Only now, or `bind` would have shared another launcher's port.
                        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                        port = holder.getsockname()[1]
                except OSError as error:
                    if error.errno == errno.EADDRINUSE:
                        continue
                    raise ProgramError(f"cannot take a port on {host}: {error.strerror}") from None
                if sys.platform == "linux":
                    self.push(attempt.pop_all())
                return [join_endpoint(host, port) for host in hosts]
        raise ProgramError(f"found no port that is free on {', '.join(hosts)}")

    def reserve_several(self, host: str, count: int) -> list[str]:
        return [self.reserve([host])[0] for _ in range(count)]
