"""The Open Inference Protocol over gRPC."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from headrace.errors import ProgramError
from headrace.extras import library
from headrace.serving import messages
from headrace.serving.messages import MESSAGES
from headrace.serving.protocol import Refusal, Status
from headrace.serving.service import Service, Ticket, as_refusal

if sys.version_info >= (3, 11):  # wait_for would cost a task for each call
    from asyncio import timeout
else:
    from async_timeout import timeout

grpc = library("grpc", "serve")

_SERVING, _NOT_SERVING = 1, 2
_SPARE_CALLS = 1024
"""Beyond those in the queues: for health checks, and for those that are about to be refused."""
_LONGEST_DETAILS = 2000
"""Clients refuse longer trailers."""
_STREAM_DEPTH = 64
_CODES = {Status.TOO_LARGE: Status.RESOURCE_EXHAUSTED, Status.TOO_SLOW: Status.DEADLINE_EXCEEDED}
_EXTENSIONS = (
    *("ModelStatistics", "RepositoryModelLoad", "RepositoryModelUnload", "TraceSetting", "LogSettings"),
    *(f"{kind}SharedMemory{verb}" for kind in ("System", "Cuda") for verb in ("Status", "Register", "Unregister")),
)


class RpcServer:
    def __init__(self, service: Service, address: str) -> None:
        self._service, settings = service, service.settings
        self._stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        patience = int(settings.client_seconds * 1000)
        options = {
            "grpc.max_receive_message_length": min(settings.max_request_bytes, 2**31 - 1),  # decompressed, too
            "grpc.max_send_message_length": -1,
            "grpc.so_reuseport": 0,  # or two servers would share a port unawares
            "grpc.keepalive_time_ms": patience,
            "grpc.server_handshake_timeout_ms": patience,
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 1000,
        }
        calls = settings.max_queue * max(len(service.repository.models), 1) + _SPARE_CALLS
        self._server = grpc.aio.server(None, self._handlers(), None, list(options.items()), calls)
        try:
            self.port: int = self._server.add_insecure_port(address)
        except RuntimeError:
            raise ProgramError(f"cannot listen for gRPC on {address}: is that port in use?") from None

    async def start(self) -> None:
        await self._server.start()

    async def stop(self, seconds: float) -> None:
        self._stopping.set_result(None)
        await self._server.stop(seconds)

    def _handlers(self) -> list[Any]:
        service = self._service

        def describing(takes: str, gives: str, describe: Callable[[Any], Any], is_open: bool = False) -> Any:
            async def answer(context: Any) -> Any:
                return MESSAGES[gives](**describe(_parsed(takes, await self._read(context, is_open))))

            return _unary(answer)

        def unimplemented(name: str) -> Any:
            async def answer(context: Any) -> Any:
                raise Refusal(f"{name} is unimplemented", Status.UNIMPLEMENTED)

            return _unary(answer)

        def is_ready(model: Any) -> bool:
            with suppress(Refusal):
                return bool(service.find(model.name, model.version)) and not service.is_stopping
            return False

        def health(_: Any) -> dict[str, int]:
            return {"status": _NOT_SERVING if service.is_stopping else _SERVING}

        methods = {
            "ServerLive": describing("Nothing", "Flag", lambda _: {"value": True}, is_open=True),
            "ServerReady": describing("Nothing", "Flag", lambda _: {"value": not service.is_stopping}, is_open=True),
            "ModelReady": describing("Model", "Flag", lambda model: {"value": is_ready(model)}, is_open=True),
            "ServerMetadata": describing("Nothing", "ServerMetadata", lambda _: service.server_metadata()),
            "ModelMetadata": describing("Model", "ModelMetadata", lambda x: service.model_metadata(x.name, x.version)),
            "ModelConfig": describing(
                "Model", "Configured", lambda model: {"config": service.model_config(model.name, model.version)}
            ),
            "RepositoryIndex": describing("IndexWanted", "Index", lambda x: {"models": service.index(x.ready)}),
            "ModelInfer": _unary(self._infer),
            "ModelStreamInfer": grpc.stream_stream_rpc_method_handler(self._stream),
            **{name: unimplemented(name) for name in _EXTENSIONS},
        }
        checks = {"Check": describing("Model", "Health", health, is_open=True)}
        return [
            grpc.method_handlers_generic_handler("inference.GRPCInferenceService", methods),
            grpc.method_handlers_generic_handler("grpc.health.v1.Health", checks),
        ]

    def _authorise(self, context: Any) -> None:
        if self._service.settings.token is not None:
            self._service.authorise(dict(context.invocation_metadata()).get("authorization"))

    async def _read(self, context: Any, is_open: bool = False) -> bytes:
        if not is_open:
            self._authorise(context)
        try:
            async with timeout(seconds := self._service.settings.client_seconds):
                data = await context.read()
        except asyncio.TimeoutError:
            raise Refusal(f"the message took over {seconds:g} s to come", Status.TOO_SLOW) from None
        if not isinstance(data, bytes):  # gRPC has told the client why, if it is still there
            raise Refusal("the message is missing, or too large", Status.TOO_LARGE)
        return data

    async def _infer(self, context: Any, data: bytes | None = None) -> Any:
        with Ticket(self._service, "grpc") as ticket:
            message = _parsed("Infer", data := await self._read(context) if data is None else data)
            batcher = ticket.admit(message.model_name, message.model_version)
            ticket.hold(len(data))
            return messages.write_answer(message, await batcher.answer(messages.read_request(message, len(data))))

    async def _stream(self, requests: AsyncIterator[bytes], context: Any) -> None:
        """Its requests may share batches, and are answered in order. An error does not end it."""
        answers = deque([asyncio.create_task(asyncio.sleep(0))])

        async def answer(data: bytes, before: Awaitable[None]) -> None:
            try:
                message = MESSAGES["Streamed"](infer_response=await self._infer(context, data))
            except Exception as error:
                message = MESSAGES["Streamed"](error_message=_details(as_refusal(error)))
                with suppress(Refusal):
                    message.infer_response.id = _parsed("Infer", data).id
            await before
            await context.write(message.SerializeToString())

        async def read() -> None:
            async for data in requests:
                answers.append(asyncio.create_task(answer(data, answers[-1])))
                if len(answers) > _STREAM_DEPTH:
                    await asyncio.wait([answers.popleft()])

        reading = asyncio.create_task(read())
        try:
            self._authorise(context)
            await asyncio.wait([reading, self._stopping], return_when=asyncio.FIRST_COMPLETED)
            is_cut_short = reading.cancel()
            await answers[-1]
            if is_cut_short:
                self._service.check_ready()
        except Refusal as refusal:
            _refuse(context, refusal)
        finally:
            for task in (reading, *answers):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # the client has gone, which asyncio need not report


def _unary(answer: Callable[[Any], Awaitable[Any]]) -> Any:
    """On the wire, it is a stream of one message. As such, it is not read until `answer` asks for it."""

    async def handle(_requests: Any, context: Any) -> bytes:
        try:
            return bytes((await answer(context)).SerializeToString())
        except Exception as error:
            _refuse(context, as_refusal(error))
            return b""

    return grpc.stream_unary_rpc_method_handler(handle)


def _refuse(context: Any, refusal: Refusal) -> None:
    context.set_code(grpc.StatusCode[_CODES.get(refusal.status, refusal.status).name])
    context.set_details(_details(refusal))


def _details(refusal: Refusal) -> str:
    return str(refusal).encode(errors="replace")[:_LONGEST_DETAILS].decode(errors="ignore")


def _parsed(name: str, data: bytes) -> Any:
    try:
        return MESSAGES[name].FromString(data)
    except DecodeError:
        raise Refusal("the request is not a valid protobuf message of its type") from None
