"""Starting and stopping."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from headrace.errors import ProgramError
from headrace.serving.http import HttpServer
from headrace.serving.repository import Repository
from headrace.serving.service import Service
from headrace.serving.settings import Settings

_LAST_CALL_SECONDS = 0.2
"""For requests that were sent before the signal, but have not been taken in yet."""


class Running(NamedTuple):
    repository: Repository
    http: str
    grpc: str | None
    """Each is a host and port."""


def new_loop() -> asyncio.AbstractEventLoop:
    """uvloop's halves what a request costs, where it is installed."""
    loop: asyncio.AbstractEventLoop = import_module("uvloop" if find_spec("uvloop") else "asyncio").new_event_loop()
    return loop


@asynccontextmanager
async def serving(paths: Sequence[Path], name: str | None, settings: Settings) -> AsyncIterator[Running]:
    """Ports are claimed first, but answer only once the models are warm. Requests in hand at the end are finished."""
    service = Service(repository := Repository(paths, name, settings), settings)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_bound(settings.host, settings.port))
        host, port = listener.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        http, rpc = HttpServer(service), None
        if settings.grpc_port is not None:
            from headrace.serving.rpc import RpcServer  # which starts threads

            rpc = RpcServer(service, f"{host}:{settings.grpc_port}")
        stack.callback(repository.close)
        repository.load()
        await http.start(listener)
        if rpc:
            await rpc.start()
        stopped = threading.Event()
        if settings.poll_seconds:
            threading.Thread(target=repository.watch, args=[stopped], name="headrace reload", daemon=True).start()
        try:
            yield Running(repository, f"{host}:{port}", f"{host}:{rpc.port}" if rpc else None)
        finally:
            service.is_stopping = True
            stopped.set()
            await asyncio.sleep(min(_LAST_CALL_SECONDS, settings.grace_seconds))
            await asyncio.gather(*(each.stop(settings.grace_seconds) for each in (http, rpc) if each))


def _bound(host: str, port: int) -> socket.socket:
    try:
        # Of a name's addresses, clients most surely try the one of IPv4.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.socket(family, kind, protocol)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise ProgramError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', None) or error}") from None
    return listener
