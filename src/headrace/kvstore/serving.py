"""A store in a server's process, where the script only says which updaters may run."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import NoReturn

from headrace.distributed.exits import on_exit
from headrace.distributed.job import Job
from headrace.distributed.messages import Message, Refusal
from headrace.distributed.values import Value, Values
from headrace.errors import ProgramError
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.descriptions import restore
from headrace.kvstore.entries import Entry
from headrace.kvstore.protocol import VALUE, KeyServer, KeyShard, Terms, check_values, declared
from headrace.kvstore.rows import copied, total
from headrace.kvstore.store import KVStore
from headrace.kvstore.updaters import OptimizerUpdater, Updater
from headrace.runtime.scope import Array

_NO_CODE = """code never travels, and the server's script did not set this updater, optimizer or schedule
hint: set it before the script's first push, pull or barrier, which is where a server starts to serve"""


class _Held(KeyShard):
    def __init__(self, key: Key, entry: Entry, server: "Keeper") -> None:
        super().__init__(key, entry.layout, server.terms.is_synchronous)
        self._entry, self._server = entry, server

    def check(self, push: Values) -> None:
        super().check(push)
        if reason := self._server.updater.objection(self.layout):
            raise Refusal(f"the key {self.key!r} {reason}")

    def update(self, pushes: Sequence[Values]) -> None:
        summed = total([push[VALUE] for push in pushes])
        if len(pushes) == 1 and self._server.own_code:  # which may write to it
            summed = copied(summed)
        self._entry.update(self._server.updater.next_update(self.key), summed)

    def read(self, name: str, ids: Array | None, trainer: int) -> Value:
        self.check_read(name, ids)
        return self._entry.read(ids)


class Keeper(KeyServer):
    """Holds some of the keys, and a slice of each big one."""

    def __init__(self, endpoint: str, workers: int, terms: Terms) -> None:
        super().__init__(endpoint, range(workers), terms)
        self.terms, self.updater = terms, Updater()
        self.own_code: list[Updater] = []
        """What this process's script has set and no worker could send, in order."""
        self._layouts: dict[Key, Layout] = {}
        self._changes = 0
        self._changed = threading.Condition()
        self.commands |= {"init": self._init, "set_updater": self._set_updater}
        self.commands["has_code"] = lambda request: Message({"has_code": bool(self.own_code)})

    def _init(self, request: Message) -> Message:
        """Worker 0 brings the value. The others wait for that, and check that they mean the same thing."""
        key, layout = declared(request)

        def awaited() -> Collection[int]:
            if key not in self._layouts and 0 in self.roster.left:
                raise Refusal(f"worker 0 left without initialising the key {key!r}")
            return () if key in self._layouts else [0]

        with self._changed:
            if self._sender(request) == 0:
                self._add(key, layout, request.values)
            self.roster.wait(self._changed, awaited)
        if layout != self._layouts[key]:
            raise Refusal(f"its part of the key {key!r} is {self._layouts[key]} for worker 0, not {layout}")
        return Message()

    def _add(self, key: Key, layout: Layout, values: Values) -> None:
        check_values(key, layout, values)
        if key in self._layouts:
            raise Refusal(f"the key {key!r} is initialised twice")
        try:
            self.hold(repr(key), _Held(key, Entry(layout, values[VALUE]), self))
        except (MemoryError, ValueError):
            raise Refusal(f"it has no room for the key {key!r}, which is {layout}") from None
        self._layouts[key] = layout
        self._changed.notify_all()

    def _set_updater(self, request: Message) -> Message:
        """Workers number their changes. Only the first to send each is heeded, so the others reset no states."""
        number = request.get("number", int)
        if "optimizer" in request.fields:
            try:
                updater: Updater = OptimizerUpdater(restore(request.fields["optimizer"]))
            except ProgramError as error:
                raise Refusal(str(error)) from None
        elif (position := request.get("own_code", int)) in range(len(self.own_code)):
            updater = self.own_code[position]
        else:
            raise Refusal(_NO_CODE)
        with self._changed:
            if number > self._changes:
                self._changes, self.updater = number, updater
        return Message()


class ServerStore(KVStore):
    is_server = True

    def __init__(self, kind: str, job: Job, terms: Terms) -> None:
        super().__init__(kind, job.index, job.trainers)
        self._keeper, self._has_served = Keeper(job.servers[job.index], job.trainers, terms), False
        on_exit(lambda is_well: self.serve() if is_well else None)

    def serve(self) -> None:
        """Until every worker has left."""
        if not self._has_served:
            self._has_served = True
            self._keeper.serve()

    def _begin(self) -> NoReturn:
        """The rest of the script is the workers'."""
        self.serve()
        raise SystemExit(0)

    def _use(self, updater: Updater) -> None:
        self._keeper.updater = updater
        if updater.description is None:
            self._keeper.own_code.append(updater)

    def _add(self, key: Key, layout: Layout, value: Value) -> None:
        """The value will come from worker 0."""

    def _push_task(self, key: Key, value: Value) -> Callable[[], object]:
        self._begin()

    def _fetch(self, key: Key, ids: Array | None) -> Value:
        self._begin()
