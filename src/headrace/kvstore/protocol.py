"""What workers, relays and servers agree on, and what the last two have in common."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.distributed.messages import MOST_AXES, Message, Refusal
from headrace.distributed.server import Server
from headrace.distributed.shards import Rounds, Shard
from headrace.distributed.values import Rows, Values, misfit, misfit_ids
from headrace.errors import ProgramError
from headrace.kvstore.arguments import DTYPES, Key, Layout
from headrace.kvstore.rows import is_ascending
from headrace.runtime.scope import Array

VALUE = "value"
"""The name of the one tensor under each key. The key itself goes by its `repr`."""


def _big_array_bound() -> int:
    text = os.environ.get("MXNET_KVSTORE_BIGARRAY_BOUND", "").strip() or "1000000"
    if not text.isdecimal():
        raise ProgramError(f"MXNET_KVSTORE_BIGARRAY_BOUND must be a whole number, not {text!r}")
    return int(text)


@dataclass(frozen=True)
class Terms:
    """A server admits only workers whose terms have the same `repr` as its own."""

    servers: tuple[str, ...]
    is_synchronous: bool
    is_locally_synchronous: bool
    big_array_bound: int = field(default_factory=_big_array_bound)


def declaration(key: Key, layout: Layout) -> dict[str, Any]:
    return {"name": key, "shape": layout.shape, "dtype": layout.dtype.name, "is_sparse": layout.is_sparse}


def declared(request: Message) -> tuple[Key, Layout]:
    key: Key = request.get("name", int) if type(request.fields.get("name")) is int else request.get("name", str)
    shape, dtype = tuple(request.get_list("shape", int)), request.get("dtype", str)
    if dtype not in DTYPES or not 0 < len(shape) <= MOST_AXES or min(shape) < 0:
        raise Refusal(f"the key {key!r} cannot be {dtype}{list(shape)}")
    return key, Layout(shape, np.dtype(dtype), request.get("is_sparse", bool))


def check_values(key: Key, layout: Layout, values: Values) -> None:
    if list(values) != [VALUE]:
        raise Refusal(f"the key {key!r} takes one tensor, named {VALUE}")
    if reason := misfit(value := values[VALUE], layout.shape, layout.dtype):
        raise Refusal(f"the key {key!r} {reason}")
    if isinstance(value, Rows) and not is_ascending(value.ids):
        raise Refusal(f"the rows of the key {key!r} must come once each, in ascending order")


class KeyShard(Shard):
    def __init__(self, key: Key, layout: Layout, is_synchronous: bool) -> None:
        self.key, self.layout, self.is_synchronous = key, layout, is_synchronous

    def check(self, push: Values) -> None:
        check_values(self.key, self.layout, push)

    def check_read(self, name: str, ids: Array | None) -> None:
        if name != VALUE:
            raise Refusal(f"the key {self.key!r} has no tensor {name!r}")
        if ids is not None and (reason := misfit_ids(ids, self.layout.shape)):
            raise Refusal(f"the key {self.key!r} {reason}")


class KeyServer(Server):
    def __init__(self, endpoint: str, workers: Iterable[int], terms: Terms, allows_tls: bool = True) -> None:
        super().__init__(endpoint, workers, repr(terms), "worker", allows_tls)
        self.commands["barrier"] = self._barrier

    def _barrier(self, request: Message) -> Message:
        """Nobody can push between the two meetings, so no round mixes pushes from before and after."""
        if self._sender(request) == min(map(int, self._gather(request).fields)):
            self.for_each_key(self._at_barrier)
        self._gather(request)
        return Message()

    def _at_barrier(self, rounds: Rounds) -> None:
        rounds.update_now()
