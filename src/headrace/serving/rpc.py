"""The Open Inference Protocol over gRPC."""

import asyncio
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

grpc = library("grpc", "serve")

_SERVING, _NOT_SERVING = 1, 2
_SPARE_CALLS = 1024
"""Beyond those in the queues: for health checks, and for those that are about to be refused."""
_LONGEST_DETAILS = 2000
"""Clients refuse longer trailers."""
_STREAM_DEPTH = 64
_EXTENSIONS = (
    *("ModelStatistics", "RepositoryModelLoad", "RepositoryModelUnload", "TraceSetting", "LogSettings"),
    *(f"{kind}SharedMemory{verb}" for kind in ("System", "Cuda") for verb in ("Status", "Register", "Unregister")),
)


class RpcServer:
    def __init__(self, service: Service, address: str) -> None:
        self._service, settings = service, service.settings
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
        """An open stream would keep gRPC waiting, so it waits only for the requests in hand."""
        stopping = asyncio.ensure_future(self._server.stop(seconds))
        while not stopping.done():
            await asyncio.wait([stopping], timeout=0.5)
            if not self._service.held_bytes:
                await asyncio.wait([stopping], timeout=1)  # for the last answers to be sent
                await self._server.stop(0)

    def _handlers(self) -> list[Any]:
        service = self._service

        def describing(takes: str, gives: str, describe: Callable[[Any], Any], is_open: bool = False) -> Any:
            async def answer(data: bytes, context: Any) -> Any:
                if not is_open:
                    self._authorise(context)
                return MESSAGES[gives](**describe(_parsed(takes, data)))

            return _unary(answer)

        def unimplemented(name: str) -> Any:
            async def answer(data: bytes, context: Any) -> Any:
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

    async def _infer(self, data: bytes, context: Any) -> Any:
        with Ticket(self._service, "grpc") as ticket:
            self._authorise(context)
            message = _parsed("Infer", data)
            batcher = ticket.admit(message.model_name, message.model_version)
            ticket.hold(len(data))
            return messages.write_answer(message, await batcher.answer(messages.read_request(message, len(data))))

    async def _stream(self, requests: AsyncIterator[bytes], context: Any) -> None:
        """Its requests may share batches, and are answered in order. An error does not end it."""

        async def answer(data: bytes, before: Awaitable[None]) -> None:
            try:
                message = MESSAGES["Streamed"](infer_response=await self._infer(data, context))
            except Exception as error:
                message = MESSAGES["Streamed"](error_message=_details(as_refusal(error)))
                with suppress(Refusal):
                    message.infer_response.id = _parsed("Infer", data).id
            await before
            await context.write(message.SerializeToString())

        try:
            self._authorise(context)
        except Refusal as refusal:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, str(refusal))
        tasks = [asyncio.create_task(asyncio.sleep(0))]
        try:
            async for data in requests:
                tasks.append(asyncio.create_task(answer(data, tasks[-1])))
                if len(tasks) > _STREAM_DEPTH:
                    await tasks.pop(0)
            await tasks[-1]
        finally:
            for task in tasks:
                if not task.cancel() and not task.cancelled():
                    task.exception()  # the client has gone, which asyncio need not report


def _unary(answer: Callable[[bytes, Any], Awaitable[Any]]) -> Any:
    async def handle(data: bytes, context: Any) -> bytes:
        try:
            return bytes((await answer(data, context)).SerializeToString())
        except Exception as error:
            refusal = as_refusal(error)
            context.set_code(getattr(grpc.StatusCode, refusal.status.name, grpc.StatusCode.RESOURCE_EXHAUSTED))
            context.set_details(_details(refusal))
            return b""

    return grpc.unary_unary_rpc_method_handler(handle)


def _details(refusal: Refusal) -> str:
    return str(refusal).encode(errors="replace")[:_LONGEST_DETAILS].decode(errors="ignore")


def _parsed(name: str, data: bytes) -> Any:
    try:
        return MESSAGES[name].FromString(data)
    except DecodeError:
        raise Refusal("the request is not a valid protobuf message of its type") from None
