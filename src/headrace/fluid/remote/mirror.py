"""A trainer's copy of what its servers hold."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from headrace.distributed.blocks import pull_whole
from headrace.distributed.client import Link, Servers, results
from headrace.distributed.values import Value, Values
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.remote.routes import KEY, ByServer, Route, by_server
from headrace.fluid.remote.tables import RemoteTable
from headrace.program.desc import NUMPY_TYPES
from headrace.runtime.scope import Array, Scope, Storage

_MOST_STEPS_AHEAD = 2
"""Of the servers' answers, for an asynchronous trainer."""
_YIELDING_SECONDS = 0.01
"""For so long its gradients give way to the next step's rows, which that step must wait for."""


class _MirroredTensor(LoDTensor):
    """Whatever reads it gets the present value, so that saving and evaluating need know nothing of servers."""

    def __init__(self, mirror: "Mirror", route: Route) -> None:
        self._mirror, self.route = mirror, route
        self.local: Storage | None = None
        self.is_stale = True
        super().__init__()

    def assign(self, values: Array) -> None:
        self.local = Storage.copy_of(values)

    def _take(self, array: Array) -> None:
        return super()._take(array) if self.route.beside else self.assign(array)

    @property
    def storage(self) -> Storage | None:
        self._mirror.refresh(self)
        return self.local

    @storage.setter
    def storage(self, storage: Storage | None) -> None:
        self.local = storage

    def destination(self) -> Storage:
        """The script may have set something else in its place."""
        var = self.route.var
        if self.local is None or self.local.signature != (NUMPY_TYPES[var.dtype], tuple(var.shape)):
            self.local = Storage(self.route.empty())
        return self.local


class Mirror:
    """Each step sends gradients, and is answered with the dense parameters. The rest come when they are read."""

    def __init__(self, servers: Servers, is_synchronous: bool, scope: Scope, received: Sequence[Route]) -> None:
        self._servers, self._most_ahead = servers, 0 if is_synchronous else _MOST_STEPS_AHEAD
        self._tensors = {route.name: _MirroredTensor(self, route) for route in received}
        self._answers = by_server(route for route in received if not route.on_demand)
        self._in_flight: deque[list[Future[Values]]] = deque()
        self._lock, self._is_stepping = threading.RLock(), False
        self._yields = not is_synchronous and any(route.on_demand and not route.is_state for route in received)
        self._may_send = threading.Event()
        self._has_asked = True
        """Whether the last push asked for the parameters."""
        routes = {route.name: route for route in received}
        owners = {route.name: route.beside or route.name for route in received if route.on_demand}
        tables = {
            x: RemoteTable(servers, routes, x, self._settle, lambda: self._may_send.set()) for x in owners.values()
        }
        for name, owner in owners.items():
            self._tensors[name].table, self._tensors[name].column = tables[owner], name
        scope.tensors.update(self._tensors)

    def is_in(self, scope: Scope) -> bool:
        name, tensor = next(iter(self._tensors.items()))
        return scope.find(name) is tensor

    @contextmanager
    def stepping(self) -> Iterator[None]:
        with self._lock:
            self._collect(self._most_ahead)
            self._is_stepping = True
            try:
                yield
            finally:
                self._is_stepping = False

    def _settle(self) -> None:
        with self._lock:
            if not self._is_stepping:
                self.flush()

    def send(self, parts: ByServer, values: Values) -> None:
        self._may_send.set()
        self._may_send = may_send = threading.Event()
        # While one answer is overdue, asking for another would only load the link more.
        self._has_asked = not (self._has_asked and self._in_flight)
        answers = self._answers if self._has_asked else {}

        def push(link: Link) -> Values:
            if self._yields:
                may_send.wait(_YIELDING_SECONDS)
            own = {block.name: block.part_of(values[route.name]) for route, block in parts[link.endpoint]}
            return link.push(KEY, own, [block.name for _, block in answers.get(link.endpoint, ())])

        self._in_flight.append([self._servers.submit(endpoint, push) for endpoint in parts])
        for tensor in self._tensors.values():
            tensor.is_stale |= tensor.route.on_demand
        self._collect(self._most_ahead)

    def refresh(self, tensor: _MirroredTensor) -> None:
        with self._lock:
            self._settle()
            if tensor.is_stale and not tensor.route.beside:
                storage = tensor.destination()
                pull_whole(self._servers, KEY, tensor.route.blocks, storage.array)
                storage.changed()
                tensor.is_stale = False

    def flush(self) -> None:
        """Wait until the servers have all that this trainer has to send."""
        with self._lock:
            self._collect(0)
            if not self._has_asked:
                self._has_asked = True
                self.fall_behind()

    def fall_behind(self) -> None:
        """Other trainers may have gone on without this one."""
        for tensor in self._tensors.values():
            tensor.is_stale = True

    def detach(self, kept: Sequence[str]) -> None:
        """Take the last values of `kept`. Anything else that is out of date is left with none."""
        with self._lock:
            for name in kept:
                self.refresh(self._tensors[name])
            for tensor in self._tensors.values():
                tensor.local, tensor.is_stale = None if tensor.is_stale else tensor.local, False
                tensor.table = tensor.table if tensor.route.beside else None

    def _collect(self, most_left: int) -> None:
        answers: dict[str, Value] = {}
        if not most_left:
            self._may_send.set()
        while self._in_flight and (len(self._in_flight) > most_left or all(each.done() for each in self._in_flight[0])):
            for answer in results(self._in_flight.popleft()):
                answers |= answer
        if answers:
            for route, block in (pair for pairs in self._answers.values() for pair in pairs):
                storage = self._tensors[route.name].destination()
                block.view_of(storage.array)[...] = answers[block.name]
                storage.changed()
                self._tensors[route.name].is_stale = False
