"""A trainer in geo-SGD, which trains its own parameters and now and then trades changes with the servers."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np

from headrace.distributed.blocks import Block, pull_whole
from headrace.distributed.client import Link, Servers, results
from headrace.distributed.values import Rows, Value, Values
from headrace.fluid.remote.routes import CHANGES, DELTA, KEY, ByServer, Route
from headrace.runtime.scope import Array, Scope, Storage


class Deltas:
    """It has the methods of a Mirror. What is learnt while an exchange is on its way is kept."""

    def __init__(self, servers: Servers, period: int, scope: Scope, received: Sequence[Route]) -> None:
        self._servers, self._period, self._scope, self._received = servers, period, scope, received
        self._reported = {route.name: route.empty() for route in received}
        """Each parameter, but for the changes that the servers have yet to hear of."""
        self.take_servers_values()
        self._parts: ByServer = {}
        self._in_flight: list[Future[Values]] = []
        self._unsent_steps = 0

    def take_servers_values(self) -> None:
        """With no exchange on its way."""
        for route in self._received:
            pull_whole(self._servers, KEY, route.blocks, self._reported[route.name])
            self._scope.declare(route.name).assign(self._reported[route.name])

    def is_in(self, scope: Scope) -> bool:
        name = next(iter(self._reported))
        return scope.find(name) is self._scope.find(name)

    @contextmanager
    def stepping(self) -> Iterator[None]:
        if all(each.done() for each in self._in_flight):
            self._collect()
        yield

    def send(self, parts: ByServer, values: Values) -> None:
        self._parts = parts
        self._unsent_steps += 1
        if self._unsent_steps >= self._period:
            self._exchange()

    def flush(self) -> None:
        if self._unsent_steps:
            self._exchange()
        self._collect()

    def fall_behind(self) -> None:
        if self._parts:
            self._exchange()
            return self._collect()
        for route in self._received:  # it has taken no step
            pull_whole(self._servers, KEY, route.blocks, latest := route.empty())
            storage = self._storage(route.name)
            storage.array[...] += latest - self._reported[route.name]
            storage.changed()
            self._reported[route.name] = latest

    def detach(self, kept: Sequence[str]) -> None:
        """Its parameters are its own already."""

    def _storage(self, name: str) -> Storage:
        storage = self._scope.declare(name).storage
        assert storage is not None
        return storage

    def _exchange(self) -> None:
        self._collect()
        self._unsent_steps = 0
        pushes = {endpoint: dict(map(self._fall, parts)) for endpoint, parts in self._parts.items()}

        def push(link: Link) -> Values:
            return link.push(KEY, pushes[link.endpoint], map(_answer_name, self._parts[link.endpoint]))

        self._in_flight = [self._servers.submit(endpoint, push) for endpoint in pushes]

    def _views(self, route: Route, block: Block) -> tuple[Array, Array]:
        return block.view_of(self._reported[route.name]), block.view_of(self._storage(route.name).array)

    def _fall(self, part: tuple[Route, Block]) -> tuple[str, Value]:
        route, block = part
        reported, present = self._views(route, block)
        ids = np.flatnonzero((reported != present).reshape(len(present), -1).any(1)) if route.is_sparse else None
        rows = slice(None) if ids is None else ids
        fall, reported[rows] = reported[rows] - present[rows], present[rows]
        return block.name, fall if ids is None else Rows(ids, fall)

    def _collect(self) -> None:
        in_flight, self._in_flight = self._in_flight, []
        for parts, answers in zip(self._parts.values(), results(in_flight)):
            for route, block in parts:
                (reported, present), answer = self._views(route, block), answers[_answer_name((route, block))]
                rows, values = (answer.ids, answer.values) if isinstance(answer, Rows) else (slice(None), answer)
                present[rows] += values - reported[rows]
                reported[rows] = values
                self._storage(route.name).changed()


def _answer_name(part: tuple[Route, Block]) -> str:
    route, block = part
    return route.name + block.name.removeprefix(route.name + DELTA) + CHANGES * route.is_sparse
