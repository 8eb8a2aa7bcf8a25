"""The protocol's operations, whichever way they arrive. Descriptions are dicts with the protocol's field names."""

import asyncio
import hmac
import logging
import time
from collections.abc import Iterable
from types import TracebackType
from typing import Any

from headrace import __version__
from headrace.inference import Port
from headrace.serving.batcher import Batcher
from headrace.serving.protocol import DATATYPES, Refusal, Status, quoted
from headrace.serving.repository import Repository
from headrace.serving.settings import Settings

log = logging.getLogger(__package__)

_CLIENT_HAS_GONE = 499


class Service:
    """Only the event loop's thread uses it."""

    def __init__(self, repository: Repository, settings: Settings) -> None:
        self.repository, self.settings, self.metrics = repository, settings, repository.metrics
        self.is_stopping = False
        self.held_bytes = 0
        self.metrics.held.set_function(lambda: self.held_bytes)

    def authorise(self, header: str | None) -> None:
        if (token := self.settings.token) is not None:
            scheme, _, given = (header or "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
            if not (is_right and scheme.lower() == "bearer"):
                raise Refusal("this needs the server's token, as `Authorization: Bearer TOKEN`", Status.UNAUTHENTICATED)

    def find(self, name: str, version: str = "") -> Batcher:
        if (served := self.repository.models.get(name)) is None:
            raise Refusal(f"there is no model {quoted(name)}", Status.NOT_FOUND)
        if served.batcher is None:
            raise Refusal(f"no version of {name} has loaded: see the server's log", Status.UNAVAILABLE)
        if version and version != (current := served.batcher.version.name):
            raise Refusal(f"version {quoted(version)} of {name} is not served: {current} is", Status.NOT_FOUND)
        return served.batcher

    def check_ready(self) -> None:
        if self.is_stopping:
            raise Refusal("the server is stopping", Status.UNAVAILABLE)

    def server_metadata(self) -> dict[str, Any]:
        return {"name": "headrace", "version": __version__, "extensions": ["binary_tensor_data", "model_configuration"]}

    def model_metadata(self, name: str, number: str) -> dict[str, Any]:
        def described(ports: Iterable[Port]) -> list[dict[str, Any]]:
            return [{"name": x.name, "datatype": DATATYPES[x.dtype], "shape": list(x.shape)} for x in ports]

        version = self.find(name, number).version
        return {
            "name": name,
            "versions": [version.name],
            "platform": f"headrace_{version.platform}",
            "inputs": described(version.signature.flat_inputs.values()),
            "outputs": described(version.signature.flat_outputs.values()),
        }

    def model_config(self, name: str, number: str) -> dict[str, Any]:
        """A `max_batch_size` of 0 says that `dims` are whole shapes."""

        def described(port: Port) -> dict[str, Any]:
            return {"name": port.name, "data_type": f"TYPE_{DATATYPES[port.dtype]}", "dims": list(port.shape)}

        version = self.find(name, number).version
        inputs, needed = version.signature.flat_inputs.values(), version.signature.needed
        return {
            "name": name,
            "platform": f"headrace_{version.platform}",
            "backend": self.settings.engine or "headrace",
            "max_batch_size": 0,
            "input": [described(port) | {"optional": port.name not in needed} for port in inputs],
            "output": [described(port) for port in version.signature.flat_outputs.values()],
            **({} if version.unbatched_because else {"dynamic_batching": {"max_queue_delay_microseconds": 0}}),
        }

    def index(self, only_ready: bool = False) -> list[dict[str, str]]:
        return [
            {"name": name, "version": batcher.version.name, "state": "READY"}
            if batcher
            else {"name": name, "state": "UNAVAILABLE", "reason": "no version has loaded"}
            for name, served in self.repository.models.items()
            if (batcher := served.batcher) or not only_ready
        ]


class Ticket:
    """An inference request while it is in hand. It holds a share of the server's bytes, and is counted at the end."""

    def __init__(self, service: Service, protocol: str) -> None:
        self._service, self._protocol = service, protocol
        self._model, self._held, self._began = "", 0, time.monotonic()

    def __enter__(self) -> "Ticket":
        return self

    def admit(self, name: str, version: str) -> Batcher:
        batcher = self._service.find(name, version)
        self._model = name
        batcher.check_room()
        return batcher

    def hold(self, size: int) -> None:
        service = self._service
        if service.held_bytes + size > service.settings.max_queue_bytes:
            raise Refusal("the queue is full: the server holds too many bytes of requests", Status.RESOURCE_EXHAUSTED)
        service.held_bytes += size
        self._held += size

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._service.held_bytes -= self._held
        if isinstance(error, asyncio.CancelledError | ConnectionError):
            status = _CLIENT_HAS_GONE
        else:
            status = 200 if error is None else (error.status if isinstance(error, Refusal) else Status.INTERNAL).value
        self._service.metrics.answered(self._model, self._protocol, status, time.monotonic() - self._began)


def as_refusal(error: Exception) -> Refusal:
    """Only the log gets the text of an error that was not foreseen."""
    if isinstance(error, Refusal):
        return error
    log.error("a request failed", exc_info=error)
    return Refusal("the server failed: see its log", Status.INTERNAL)
