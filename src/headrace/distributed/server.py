"""The one server: of Fluid's blocks, a KVStore's keys and a Caffe master's weights, and where a ring's ranks meet."""

import hmac
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace.distributed import settings, transport
from headrace.distributed.endpoints import is_loopback, join_endpoint, split_endpoint
from headrace.distributed.messages import Message, Refusal, decode, encode
from headrace.distributed.roster import Meeting, Roster, silence
from headrace.distributed.shards import Rounds, Shard
from headrace.errors import PeerError, user_line
from headrace.runtime.scope import Array

Command = Callable[[Message], Message]

_MOST_CALLS = 16384
"""A call that waits holds a thread, which is made only when it is needed."""
_GRACE_SECONDS = 2
_LONGEST_REASON = 2000
"""It travels in a header, whose size gRPC limits."""


class Server:
    def __init__(
        self, endpoint: str, trainers: Iterable[int], model: str = "", noun: str = "trainer", allows_tls: bool = True
    ) -> None:
        """Binds `endpoint`, with any free port for 0. Trainers must give the same digest of the `model`.

        One that a trainer runs on loopback for its neighbours has no certificate, and so cannot allow TLS.
        """
        self.roster, self._model = Roster(trainers, noun), model
        self.commands: dict[str, Command] = {"gather": self._gather, "leave": self._leave, "fail": self._fail}
        """What it does for each kind of request. A front end may add its own."""
        self._rounds: dict[str, Rounds] = {}
        self._meeting = Meeting[Message](self.roster)
        self._token, self._grpc = settings.token(), transport.grpc()
        self._pool = ThreadPoolExecutor(_MOST_CALLS, "headrace-server")
        self._server = self._grpc.server(self._pool, [self], None, transport.options(), _MOST_CALLS)
        self.endpoint = self._bind(endpoint, settings.tls() if allows_tls else None)

    def hold(self, key: str, shard: Shard) -> None:
        self._rounds[key] = Rounds(shard, self.roster)

    def start(self) -> None:
        self._server.start()

    def serve(self) -> None:
        """Until every trainer has left. Raises PeerError if one is lost instead."""
        self.start()
        self.finish()

    def finish(self) -> None:
        """The second half of `serve`."""
        try:
            self._wait_for_trainers()
            self.for_each_key(Rounds.update_if_due)
        finally:
            self.stop()

    def for_each_key(self, action: Callable[[Rounds], None]) -> None:
        for rounds in list(self._rounds.values()):
            with rounds.lock:
                action(rounds)

    def stop(self) -> None:
        self.roster.fail("it was stopped")
        self._server.stop(_GRACE_SECONDS).wait()
        self._pool.shutdown(wait=False)

    def _wait_for_trainers(self) -> None:
        roster = self.roster
        with roster.changed:
            if not roster.changed.wait_for(lambda: roster.arrived, settings.patience()):
                roster.fail(f"nobody came to {self.endpoint} in {settings.patience():g} s (HEADRACE_PATIENCE)")
            while roster.active() or roster.failure:
                # Those that are here may train for days. The absent are waited for only when nobody else is left.
                roster.changed.wait_for(lambda: roster.failure or roster.arrived <= roster.left)
                if roster.failure:
                    raise PeerError(roster.failure)
                roster.wait(roster.changed, lambda: roster.active() if roster.arrived <= roster.left else ())

    def _bind(self, endpoint: str, tls: settings.Tls | None) -> str:
        host, _ = split_endpoint(endpoint)
        if not self._token and not is_loopback(host):
            hint = "set HEADRACE_TOKEN to the same secret in every process of the job"
            raise user_line().error(f"other machines can reach {endpoint}, so a server there needs a token", hint)
        if tls is not None and not (tls.certificate and tls.key):
            raise user_line().error("for TLS, a server needs both HEADRACE_TLS_CERT and HEADRACE_TLS_KEY")
        try:
            if tls is None:
                return join_endpoint(host, self._server.add_insecure_port(endpoint))
            credentials = self._grpc.ssl_server_credentials([(tls.key, tls.certificate)])
            return join_endpoint(host, self._server.add_secure_port(endpoint, credentials))
        except RuntimeError:
            causes = "the port is taken, or the address is not this machine's"
            causes += ", or the certificate and key are not a pair of PEM files" if tls else ""
            raise user_line().error(f"cannot listen on {endpoint}: {causes}") from None

    def service(self, call: Any) -> Any:
        """gRPC asks this for a handler before it reads a request, so a stranger's is never read."""
        given = next((value for name, value in call.invocation_metadata if name == transport.TOKEN), b"")
        if self._token and not hmac.compare_digest(given, self._token):
            reason = "HEADRACE_TOKEN is not the server's"
            return self._grpc.stream_unary_rpc_method_handler(
                lambda _, context: context.abort(self._grpc.StatusCode.UNAUTHENTICATED, reason)
            )
        if call.method == transport.ATTEND:
            return self._grpc.unary_stream_rpc_method_handler(self._attend)
        return self._grpc.stream_stream_rpc_method_handler(self._answer) if call.method == transport.CALL else None

    @contextmanager
    def _reporting(self, context: Any) -> Iterator[None]:
        try:
            yield
        except Refusal as error:
            context.abort(self._grpc.StatusCode.INVALID_ARGUMENT, str(error)[:_LONGEST_REASON])
        except PeerError as error:
            context.abort(self._grpc.StatusCode.ABORTED, str(error)[:_LONGEST_REASON])

    def _attend(self, data: bytes, context: Any) -> Iterator[bytes]:
        """This call lasts as long as its trainer takes part. So if it breaks off, the trainer is lost."""
        roster = self.roster
        with self._reporting(context):
            trainer = self._admit(decode(data))
            name = f"{roster.noun} {trainer}"

            def on_end() -> None:
                if trainer not in roster.left:
                    roster.fail(f"{name} was lost: it died, or {silence('it')}")

            if not context.add_callback(on_end):
                on_end()
            yield b""
            with roster.changed:
                roster.changed.wait_for(lambda: trainer in roster.left or roster.failure)
            if trainer not in roster.left:
                raise PeerError(roster.failure)

    def _admit(self, request: Message) -> int:
        roster, trainer = self.roster, self._sender(request)
        if (count := request.get("trainers", int)) != len(roster.members):
            raise Refusal(f"it serves {len(roster.members)} {roster.noun}s, not {count}")
        if request.get("model", str) != self._model:
            raise Refusal("it holds another model, or was given other settings or another list of servers")
        if not roster.arrive(trainer):
            raise Refusal(f"another process has already joined as {roster.noun} {trainer}")
        return trainer

    def _answer(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return (self._call(data, context) for data in requests)

    def _call(self, data: bytes, context: Any) -> bytes:
        with self._reporting(context):
            request = decode(data)
            if (kind := request.get("kind", str)) in ("push", "pull"):
                return self._exchange(request, pushes=kind == "push")
            if kind not in self.commands:
                raise Refusal(f"there is no request {kind!r}")
            self._sender(request)
            return encode(self.commands[kind](request))

    def _sender(self, request: Message) -> int:
        if (trainer := request.get("trainer", int)) not in self.roster.members:
            raise Refusal(f"it has {len(self.roster.members)} {self.roster.noun}s, and none is numbered {trainer}")
        return trainer

    def _exchange(self, request: Message, pushes: bool) -> bytes:
        """A pull's values are the ids of rows. A push too may name whole tensors to pull."""
        trainer, key = self._sender(request), request.get("key", str)
        if (rounds := self._rounds.get(key)) is None:
            raise Refusal(f"it holds nothing under the key {key!r}")
        pulls = "pull" in request.fields
        wanted: dict[str, Array | None] = dict.fromkeys(request.get_list("pull", str) if pulls else ())
        with rounds.lock:
            if pushes:
                trainers = {trainer, *request.get_list("with", int)}
                if not trainers <= self.roster.members:
                    raise Refusal(f"a push cannot stand for the {self.roster.noun}s {sorted(trainers)}")
                rounds.push(trainers, request.values)
            else:
                wanted |= {name: _ids(name, value) for name, value in request.values.items()}
            return encode(Message({}, rounds.pull(trainer, wanted) if pulls else {}))

    def _gather(self, request: Message) -> Message:
        gifts = self._meeting.gather(self._sender(request), request)
        values = {f"{trainer}/{name}": value for trainer, gift in gifts.items() for name, value in gift.values.items()}
        return Message({str(trainer): gift.fields.get("gift") for trainer, gift in gifts.items()}, values)

    def _leave(self, request: Message) -> Message:
        self.roster.leave(self._sender(request))
        return Message()

    def _fail(self, request: Message) -> Message:
        if (trainer := self._sender(request)) not in self.roster.left:
            self.roster.fail(request.get("cause", str) or f"{self.roster.noun} {trainer} failed")
        return Message()


def _ids(name: str, value: object) -> Array:
    if not isinstance(value, np.ndarray) or value.dtype != np.int64 or value.ndim != 1:
        raise Refusal(f"the rows of {name} must be asked for by a vector of int64")
    return value
