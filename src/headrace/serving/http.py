"""The Open Inference Protocol over HTTP."""

import asyncio
import logging
import re
import socket
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from headrace.serving import bodies
from headrace.serving.protocol import Refusal, Status, quoted
from headrace.serving.service import Service, Ticket, as_refusal

_T = TypeVar("_T")

_MODEL = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(?:/(infer|ready|config))?/?")
_EXTENSION = re.compile(
    r"/v2/(repository/models/.*|(system|cuda)sharedmemory/.*|logging|trace/setting"
    r"|models/(.*/)?(stats|trace/setting|generate|generate_stream))"
)
_JSON_LENGTH = "Inference-Header-Content-Length"
_SMALL_BYTES = 1 << 18
"""Work on more than this leaves the event loop."""
_BACKLOG = 1024
_ERROR_HEADERS = {
    Status.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Status.RESOURCE_EXHAUSTED: {"Retry-After": "1"},
    Status.UNKNOWN_ENCODING: {"Accept-Encoding": ", ".join(bodies.ENCODINGS)},
}

_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class HttpServer:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self._server = web.Server(
            self._handle, handler_cancellation=True, access_log=None, auto_decompress=False, logger=_log
        )
        self._quiet_since: dict[Any, tuple[float, int] | None] = {}
        """For each connection, with the bytes that it had yet to take. None while a request of its is in hand."""

    async def start(self, listener: socket.socket) -> None:
        self._listening = await asyncio.get_running_loop().create_server(self._server, sock=listener, backlog=_BACKLOG)
        self._sweeper = asyncio.create_task(self._drop_quiet_clients())

    async def stop(self, seconds: float) -> None:
        """Requests that have begun are finished, and their answers sent."""
        deadline = time.monotonic() + seconds
        self._listening.close()
        while time.monotonic() < deadline and any(map(self._is_busy, self._server.connections)):
            await asyncio.sleep(0.01)
        self._sweeper.cancel()
        for connection in self._server.connections:
            connection.force_close()
        await self._server.shutdown(0.1)

    def _is_busy(self, connection: Any) -> bool:
        return self._quiet_since.get(connection, ()) is None or _unsent(connection) > 0

    async def _drop_quiet_clients(self) -> None:
        """Those that are idle, never finish their headers, or take nothing of an answer."""
        while True:
            await asyncio.sleep(self._settings.client_seconds / 8)
            now, before = time.monotonic(), self._quiet_since
            self._quiet_since = {}
            for connection in self._server.connections:
                unsent = _unsent(connection)
                quiet = before.get(connection, (now, unsent))
                self._quiet_since[connection] = quiet if quiet is None or quiet[1] == unsent else (now, unsent)
                is_stuck = quiet and quiet[1] == unsent and now - quiet[0] > self._settings.client_seconds
                if is_stuck and connection.transport:
                    connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        self._quiet_since[request.protocol] = None
        try:
            response = await self._route(request)
        except ConnectionError:
            raise asyncio.CancelledError from None
        except Exception as error:
            refusal = as_refusal(error)
            response = _json({"error": str(refusal).encode(errors="replace").decode()}, refusal.status.value)
            response.headers.update(_ERROR_HEADERS.get(refusal.status, {}))
        finally:
            self._quiet_since.pop(request.protocol, None)
        if self._service.is_stopping:
            response.force_close()
        return response

    async def _route(self, request: web.BaseRequest) -> web.Response:
        service, path = self._service, request.rel_url.raw_path
        is_statistics = path == "/v2/models/stats" and "stats" not in service.repository.models
        model = None if is_statistics else _MODEL.fullmatch(path)
        name, version, action = (unquote(model[1]), unquote(model[2] or ""), model[3]) if model else ("", "", None)
        if action == "infer":
            with Ticket(service, "http") as ticket:
                service.authorise(request.headers.get("Authorization"))
                _require_method(request, "POST")
                return await self._infer(request, ticket, name, version)
        if action == "ready" or path in ("/v2/health/live", "/v2/health/ready"):
            _require_method(request, "GET", "HEAD")
            if path == "/v2/health/live":
                return _json({"live": True})
            service.check_ready()
            return _json({"name": name, "ready": True} if model and service.find(name, version) else {"ready": True})
        service.authorise(request.headers.get("Authorization"))
        if path == "/v2/repository/index":
            _require_method(request, "POST")
            body = await self._read(request, _SMALL_BYTES, lambda size: None)
            return _json(service.index(bool(body and bodies.parsed(body).get("ready"))))
        if not model and path not in ("/v2", "/v2/", "/metrics"):
            if _EXTENSION.fullmatch(path):
                raise Refusal(f"{quoted(path)} is unimplemented", Status.UNIMPLEMENTED)
            raise Refusal(f"there is nothing at {quoted(path)}", Status.NOT_FOUND)
        _require_method(request, "GET", "HEAD")
        if model:
            return _json((service.model_config if action else service.model_metadata)(name, version))
        if path == "/metrics":
            return web.Response(body=service.metrics.text(), headers={"Content-Type": "text/plain; version=0.0.4"})
        return _json(service.server_metadata())

    async def _infer(self, request: web.BaseRequest, ticket: Ticket, name: str, version: str) -> web.Response:
        batcher = ticket.admit(name, version)
        length = request.headers.get(_JSON_LENGTH)
        if length is not None and not (length.isascii() and length.isdigit() and len(length) < 19):
            raise Refusal(f"{_JSON_LENGTH} must be a whole number, got {quoted(length)}")
        body = await self._read(request, self._settings.max_request_bytes, ticket.hold)
        json_length = None if length is None else int(length)
        wanted, reply = await _call(json_length or len(body), bodies.read_request, body, json_length, version)
        answer = await batcher.answer(wanted)
        size = sum([tensor.nbytes for tensor in answer.tensors.values()])
        body, json_length = await _call(size, bodies.write_answer, name, answer, reply)
        headers = {"Content-Type": "application/json"}
        if json_length is not None:
            headers = {"Content-Type": "application/octet-stream", _JSON_LENGTH: str(json_length)}
        if encoding := _accepted(request.headers.get("Accept-Encoding")):
            body, headers["Content-Encoding"] = await _call(len(body), bodies.compressed, body, encoding), encoding
        return web.Response(body=body, headers=headers)

    async def _read(self, request: web.BaseRequest, limit: int, hold: Callable[[int], None]) -> bytes:
        """Bytes count as they arrive, so a client that only promises many takes no room."""
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding != "identity" and encoding not in bodies.ENCODINGS:
            raise Refusal(f"the encoding {quoted(encoding)} is neither gzip nor deflate", Status.UNKNOWN_ENCODING)
        content, pieces, size = request.content, [], 0
        _require_within(request.content_length or 0, limit)
        if not content.is_eof() and request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        deadline = time.monotonic() + self._settings.client_seconds
        try:
            while not content.at_eof():
                piece = content.read_nowait() or await asyncio.wait_for(content.readany(), deadline - time.monotonic())
                _require_within(size := size + len(piece), limit)
                hold(len(piece))
                pieces.append(piece)
        except asyncio.TimeoutError:
            raise Refusal(f"the body took over {self._settings.client_seconds:g} s to come", Status.TOO_SLOW) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise Refusal("the body is cut short, or its chunks are malformed") from None
        body = b"".join(pieces)
        if encoding != "identity":
            body = await asyncio.to_thread(bodies.decompressed, body, encoding, limit)
            hold(max(len(body) - size, 0))
        return body


def _unsent(connection: Any) -> int:
    return int(connection.transport.get_write_buffer_size()) if connection.transport else 0


async def _call(size: int, function: Callable[..., _T], *arguments: Any) -> _T:
    return function(*arguments) if size <= _SMALL_BYTES else await asyncio.to_thread(function, *arguments)


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"the request is over the limit of {limit} bytes", Status.TOO_LARGE)


def _require_method(request: web.BaseRequest, *methods: str) -> None:
    if request.method not in methods:
        raise Refusal(f"this takes {methods[0]}, not {quoted(request.method)}", Status.METHOD_NOT_ALLOWED)


def _accepted(header: str | None) -> str | None:
    """Libraries offer a list of encodings unasked, and tensors seldom repay the time. One alone is a choice."""
    return header if header in bodies.ENCODINGS else None


def _json(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(content), status=status, content_type="application/json")
