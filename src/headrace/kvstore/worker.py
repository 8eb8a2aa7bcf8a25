"""A store in a worker's process, whose values are on the servers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from headrace.distributed.client import Link, Servers
from headrace.distributed.endpoints import is_loopback, split_endpoint
from headrace.distributed.exits import on_exit
from headrace.distributed.job import Job
from headrace.distributed.messages import Refusal
from headrace.distributed.values import Value
from headrace.errors import user_line
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.protocol import VALUE, Terms, declaration
from headrace.kvstore.relay import Relay, machine_name
from headrace.kvstore.spreading import Spread, pull_from
from headrace.kvstore.store import KVStore
from headrace.kvstore.updaters import Updater
from headrace.runtime.scope import Array


@contextmanager
def _at_users_line() -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        reason, _, hint = str(error).partition("\nhint: ")
        raise user_line().error(reason, hint) from None


class WorkerStore(KVStore):
    def __init__(self, kind: str, job: Job, terms: Terms) -> None:
        super().__init__(kind, job.index, job.trainers)
        self._neighbours = [self.rank]
        """The workers of this machine, for all of whom each of its pushes counts."""
        self._relay: Relay | None = None
        self._to_relay: Link | None = None
        self._pushed: set[Key] = set()
        self._changes = self._own_code = 0
        with _at_users_line():
            self._servers = Servers(job.servers, self.rank, self.num_workers, repr(terms))
        try:
            self._spread = Spread(self._servers, terms.big_array_bound)
            if terms.is_synchronous or terms.is_locally_synchronous:
                self._find_neighbours(terms)
        except BaseException:
            self._close()
            raise
        on_exit(self._part)

    def _find_neighbours(self, terms: Terms) -> None:
        machines = {rank: name for rank, (name, _) in self._servers.gather(machine_name(terms.servers[0])).items()}
        is_one_machine = len(set(machines.values())) == 1
        if terms.is_synchronous and terms.is_locally_synchronous and is_one_machine and _are_here(terms.servers):
            return  # the servers make the same sums, and no network is crossed
        first, *others = self._neighbours = sorted(rank for rank in machines if machines[rank] == machines[self.rank])
        if not terms.is_locally_synchronous:
            return  # nothing is merged
        if others and first == self.rank:
            self._relay = Relay(self._neighbours, terms, self._spread)
            self._relay.start()
        endpoint, _ = self._servers.gather(self._relay and self._relay.endpoint)[first]
        if others:
            self._to_relay = Link(endpoint, self.rank, f"the relay in worker {first}", allows_tls=False)
            self._to_relay.attend(len(self._neighbours), repr(terms))

    def _add(self, key: Key, layout: Layout, value: Value) -> None:
        with _at_users_line():
            self._spread.init(key, layout, value if self.rank == 0 else None)
            if self._to_relay is not None:
                self._to_relay.call("init", declaration(key, layout))

    def _push_task(self, key: Key, value: Value) -> Callable[[], object]:
        self._pushed.add(key)
        if self._to_relay is not None:
            return partial(self._to_relay.push, repr(key), {VALUE: value})
        return partial(self._spread.push, key, self._layouts[key], value, self._neighbours)

    def _fetch(self, key: Key, ids: Array | None) -> Value:
        if self._to_relay is not None:
            return pull_from(self._to_relay, key, ids)
        return self._spread.pull(key, self._layouts[key], ids)

    def _use(self, updater: Updater) -> None:
        """Earlier pushes belong to the earlier updater. A pull of no rows waits until they have been applied."""
        while self._pushed:
            key = self._pushed.pop()
            self._lanes.submit(key, partial(self._fetch, key, np.empty(0, np.int64)))
        self._lanes.wait()
        is_code = updater.description is None
        fields = {"own_code": self._own_code} if is_code else {"optimizer": updater.description}
        with _at_users_line():
            self._servers.on_each(lambda link: link.call("set_updater", {"number": self._changes + 1, **fields}))
        self._changes += 1
        self._own_code += is_code
        super()._use(updater)

    def barrier(self) -> None:
        super().barrier()
        self._tell_all("barrier")

    def _tell_all(self, kind: str) -> None:
        """The relay first, since the servers must go on waiting for whatever that still holds."""
        if self._to_relay is not None:
            self._to_relay.call(kind)
        self._servers.on_each(lambda link: link.call(kind))

    def _part(self, is_well: bool) -> None:
        try:
            if is_well:
                self._lanes.wait()
                self._tell_all("leave")
                if self._relay is not None:
                    self._relay.finish()  # which still uses this worker's links
        finally:
            self._close()

    def _close(self) -> None:
        if self._relay is not None:
            self._relay.roster.fail(str(self._lanes.failure or f"worker {self.rank} failed"))
        self._servers.close()
        if self._relay is not None:
            self._relay.stop()
        if self._to_relay is not None:
            self._to_relay.close()


def _are_here(servers: tuple[str, ...]) -> bool:
    return all(is_loopback(split_endpoint(endpoint)[0]) for endpoint in servers)
