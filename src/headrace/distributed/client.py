"""A trainer's connections to its servers."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from headrace.distributed import settings, transport
from headrace.distributed.messages import Message, Refusal, decode, encode
from headrace.distributed.roster import silence
from headrace.distributed.values import Values
from headrace.errors import PeerError
from headrace.runtime.scope import Array

_Result = TypeVar("_Result")

_RETRY_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.5
_MOST_IDLE_STREAMS = 4

_causes: list[PeerError] = []
"""The first that any link has raised. Other servers are told of it, or they would blame this process."""


class _Stream:
    """It carries one call at a time, in half the time that a call of its own would take."""

    def __init__(self, method: Any, metadata: Any) -> None:
        self._requests = SimpleQueue[bytes | None]()
        self._replies = method(iter(self._requests.get, None), metadata=metadata)

    def call(self, request: bytes) -> bytes:
        self._requests.put(request)
        return next(self._replies, b"")

    def close(self) -> None:
        self._requests.put(None)
        self._replies.cancel()


class Link:
    """To one server. Any number of threads may use it. A call waits for its answer, or raises PeerError or Refusal."""

    def __init__(self, endpoint: str, trainer: int, name: str = "", allows_tls: bool = True) -> None:
        self.endpoint, self.trainer, self._name = endpoint, trainer, name or f"the server {endpoint}"
        self._grpc = grpc = transport.grpc()
        if not allows_tls or (tls := settings.tls()) is None:
            self._channel = grpc.insecure_channel(endpoint, transport.options())
        else:
            credentials = grpc.ssl_channel_credentials(tls.authority)
            self._channel = grpc.secure_channel(endpoint, credentials, transport.options())
        self._idle: list[_Stream] = []
        self._metadata, self._limit = [(transport.TOKEN, settings.token())], settings.message_limit()
        self._watcher: threading.Thread | None = None
        self._verdict: PeerError | None = None
        self._is_closed = False

    def attend(self, trainers: int, model: str = "") -> None:
        """Wait for the server to start, and join its job. From now on, it takes this link's end for a death."""
        request = encode(Message({"trainer": self.trainer, "trainers": trainers, "model": model}))
        deadline = time.monotonic() + settings.timeout()
        while not self._is_closed:
            stream = self._channel.unary_stream(transport.ATTEND)(request, metadata=self._metadata)
            # A stopped process still accepts connections, and the call can have no deadline of its own.
            alarm = threading.Timer(max(deadline - time.monotonic(), 1), stream.cancel)
            alarm.start()
            try:
                next(stream)
            except self._grpc.RpcError as error:
                if error.code() not in (self._grpc.StatusCode.UNAVAILABLE, self._grpc.StatusCode.CANCELLED):
                    raise self._translated(error) from None
                if time.monotonic() > deadline:
                    raise PeerError(f"{silence(self._name)}: {error.details()}") from None
                time.sleep(_RETRY_SECONDS)
            else:
                self._watcher = threading.Thread(target=self._watch, args=[stream], name="headrace-link", daemon=True)
                return self._watcher.start()
            finally:
                alarm.cancel()

    def call(self, kind: str, fields: Mapping[str, Any] | None = None, values: Values | None = None) -> Message:
        if self._is_closed:
            raise PeerError(f"this process has already left {self._name}")
        request = encode(Message({**(fields or {}), "kind": kind, "trainer": self.trainer}, values or {}))
        if len(request) > self._limit:
            raise self._too_large(f"it has {len(request)} bytes")
        try:
            return decode(self._round_trip(request))
        except self._grpc.RpcError as error:
            if error.code() == self._grpc.StatusCode.UNAVAILABLE and self._watcher is not None:
                self._watcher.join(1)  # a server that gave up has said why
            failure = self._verdict or self._translated(error)
            if isinstance(failure, PeerError) and not _causes and not self._is_closed:
                _causes.append(failure)
            raise failure from None

    def push(
        self, key: str, values: Values, pull: Iterable[str] | None = None, together_with: Collection[int] = ()
    ) -> Values:
        """Returns once the server has it or, given a list to `pull`, with those tensors after its update.

        The push also counts for the trainers in `together_with`, whose values have been merged into it.
        """
        fields = {"key": key, "with": list(together_with)} | ({} if pull is None else {"pull": list(pull)})
        return self.call("push", fields, values).values

    def pull(self, key: str, names: Iterable[str] = (), rows: Mapping[str, Array] | None = None) -> Values:
        """Whole tensors, and rows of others by their ids, once this trainer's pushes to `key` have been used."""
        return self.call("pull", {"key": key, "pull": list(names)}, rows).values

    def gather(self, gift: Any = None, values: Values | None = None) -> dict[int, tuple[Any, Values]]:
        """A barrier for the trainers that have not left. Gives what each brought: anything in JSON, and tensors."""
        reply = self.call("gather", {"gift": gift}, values)
        return {
            int(trainer): (each, {name: reply.values[f"{trainer}/{name}"] for name in values or ()})
            for trainer, each in reply.fields.items()
        }

    def leave(self) -> None:
        """Tell the server that this trainer has finished."""
        try:
            if not self._is_closed:
                self.call("leave")
                self._is_closed = True
        finally:
            self.close()

    def close(self) -> None:
        """Without `leave`, the server takes this for a failure."""
        was_closed, self._is_closed = self._is_closed, True
        if not was_closed and self._watcher is not None and self._watcher.is_alive():
            fields = {"kind": "fail", "trainer": self.trainer, "cause": "".join(map(str, _causes[:1]))}
            with suppress(self._grpc.RpcError):
                call = self._channel.unary_unary(transport.CALL)
                call(encode(Message(fields)), _LAST_WORDS_SECONDS, self._metadata)
        self._channel.close()
        for stream in self._idle:
            stream.close()

    def _round_trip(self, request: bytes) -> bytes:
        try:
            stream = self._idle.pop()
        except IndexError:
            stream = _Stream(self._channel.stream_stream(transport.CALL), self._metadata)
        try:
            reply = stream.call(request)
        except BaseException:
            stream.close()
            raise
        self._idle.append(stream) if len(self._idle) < _MOST_IDLE_STREAMS else stream.close()
        return reply

    def _watch(self, stream: Any) -> None:
        try:
            for _ in stream:
                pass
        except self._grpc.RpcError as error:
            if error.code() == self._grpc.StatusCode.ABORTED:
                self._verdict = PeerError(f"{self._name} gave up: {error.details()}")

    def _translated(self, error: Any) -> Exception:
        codes, details = self._grpc.StatusCode, error.details()
        if error.code() in (codes.INVALID_ARGUMENT, codes.UNAUTHENTICATED):
            return Refusal(f"{self._name} refused: {details}")
        if error.code() == codes.RESOURCE_EXHAUSTED:
            return self._too_large(details)
        if error.code() == codes.UNAVAILABLE:
            return PeerError(f"{self._name} was lost: it died, or {silence('it')}: {details}")
        return PeerError(f"{self._name} gave up: {details}")

    def _too_large(self, details: str) -> Refusal:
        hint = "use more servers, or raise HEADRACE_MESSAGE_MB in every process"
        return Refusal(f"a message to or from {self._name} is too large: {details}\nhint: {hint}")


class Servers:
    """Links to all the servers of a job, each with a thread that works through its tasks in order."""

    def __init__(self, endpoints: Sequence[str], trainer: int, trainers: int, model: str = "") -> None:
        self.links = {endpoint: Link(endpoint, trainer) for endpoint in endpoints}
        self.is_closed = False
        self._threads = {endpoint: ThreadPoolExecutor(1, "headrace-sender") for endpoint in endpoints}
        self.readers = ThreadPoolExecutor(len(endpoints), "headrace-reader")
        """For requests that need not wait their turn."""
        try:
            self.on_each(lambda link: link.attend(trainers, model))
        except BaseException:
            self.close()
            raise

    def submit(self, endpoint: str, task: Callable[[Link], _Result]) -> Future[_Result]:
        return self._threads[endpoint].submit(task, self.links[endpoint])

    def on_each(self, task: Callable[[Link], _Result]) -> list[_Result]:
        """Side by side, and after what was submitted before."""
        return results([self.submit(endpoint, task) for endpoint in self.links])

    def gather(self, gift: Any = None, values: Values | None = None) -> dict[int, tuple[Any, Values]]:
        """As `Link.gather`. Every server hears of it, so that none keeps the other trainers waiting for this one."""
        first = next(iter(self.links.values()))
        return self.on_each(lambda link: link.gather(gift, values) if link is first else link.gather())[0]

    def leave(self) -> None:
        try:
            self.on_each(Link.leave)
        finally:
            self.close()

    def close(self) -> None:
        self.is_closed = True
        for link in self.links.values():
            link.close()


def results(futures: Sequence[Future[_Result]]) -> list[_Result]:
    """The first failure is raised at once: the others may be waiting because of it."""
    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
        future.result()
    return [future.result() for future in futures]
