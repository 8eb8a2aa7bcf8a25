"""The lower level: a server in a machine's first worker, which talks to the real ones for all of its workers."""

import os
import socket
import threading
from collections.abc import Collection, Sequence

from headrace.distributed.endpoints import split_endpoint
from headrace.distributed.messages import Message, Refusal
from headrace.distributed.shards import Rounds
from headrace.distributed.values import Value, Values
from headrace.errors import PeerError
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.protocol import VALUE, KeyServer, KeyShard, Terms, declared
from headrace.kvstore.rows import is_ascending, total
from headrace.kvstore.spreading import Spread
from headrace.runtime.scope import Array


def machine_name(server: str) -> str:
    """Containers may share a host name and yet not reach each other's loopback. Then their addresses differ."""
    if given := os.environ.get("HEADRACE_HOST", "").strip():
        return given
    for family, kind, _, _, address in socket.getaddrinfo(*split_endpoint(server), type=socket.SOCK_DGRAM):
        try:
            with socket.socket(family, kind) as probe:
                probe.connect(address)  # which only looks up the route, and sends nothing
                return f"{socket.gethostname()} at {probe.getsockname()[0]}"
        except OSError:
            continue
    return socket.gethostname()


class _Relayed(KeyShard):
    def __init__(self, key: Key, layout: Layout, relay: "Relay") -> None:
        super().__init__(key, layout, is_synchronous=True)
        self._relay = relay
        self.copy: Value | None = None
        self._readers: set[int] = set()

    def update(self, pushes: Sequence[Values]) -> None:
        self.copy, summed = None, total([push[VALUE] for push in pushes])
        self._relay.spread.push(self.key, self.layout, summed, self._relay.roster.members)

    def read(self, name: str, ids: Array | None, trainer: int) -> Value:
        self.check_read(name, ids)
        if ids is not None:
            if not is_ascending(ids):
                raise Refusal(f"the rows of the key {self.key!r} must be asked for in ascending order")
            return self._pull(ids)
        # Synchronous servers change nothing until this machine pushes. From others, each worker gets a value once.
        if self.copy is None or (trainer in self._readers and not self._relay.terms.is_synchronous):
            self.copy, self._readers = self._pull(None), set()
        self._readers.add(trainer)
        return self.copy

    def _pull(self, ids: Array | None) -> Value:
        try:
            return self._relay.spread.pull(self.key, self.layout, ids)
        except PeerError as error:
            self._relay.roster.give_up(str(error))


class Relay(KeyServer):
    def __init__(self, workers: Collection[int], terms: Terms, spread: Spread) -> None:
        super().__init__("127.0.0.1:0", workers, terms, allows_tls=False)
        self.terms, self.spread = terms, spread
        self._layouts: dict[Key, Layout] = {}
        self._lock = threading.Lock()
        self.commands["init"] = self._init

    def _init(self, request: Message) -> Message:
        key, layout = declared(request)
        with self._lock:
            if key not in self._layouts:
                self.hold(repr(key), _Relayed(key, layout, self))
            if layout != self._layouts.setdefault(key, layout):
                raise Refusal(f"the key {key!r} is {self._layouts[key]} for another worker, not {layout}")
        return Message()

    def _leave(self, request: Message) -> Message:
        """What waited only for this worker goes up now, while the servers still wait for it."""
        reply = super()._leave(request)
        self.for_each_key(Rounds.update_if_due)
        return reply

    def _at_barrier(self, rounds: Rounds) -> None:
        """The servers will not wait for this machine while it is at their barrier, so its copies may go stale."""
        super()._at_barrier(rounds)
        assert isinstance(rounds.shard, _Relayed)
        rounds.shard.copy = None
