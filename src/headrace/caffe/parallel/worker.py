"""A worker, which computes gradients, pushes them to the masters and pulls the new weights."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Buffer
from headrace.caffe.nodes import Weight
from headrace.caffe.parallel import pieces
from headrace.caffe.parallel.pieces import KEY, NORM, RATE, SHOWS_CHANGES, WISHES, Piece
from headrace.caffe.parallel.team import Team
from headrace.caffe.running import Runner
from headrace.caffe.signals import Requests
from headrace.caffe.updates import Rule, Updater
from headrace.distributed.client import Link, Servers
from headrace.distributed.exits import on_exit
from headrace.distributed.job import Job
from headrace.errors import user_line
from headrace.program.caffe.schema import Message
from headrace.runtime.scope import Array


class WorkerTeam(Team):
    is_alone = False
    _has_joined = False

    def __init__(self, job: Job) -> None:
        if WorkerTeam._has_joined:
            hint = "several can train on a ring, under `headrace launch --nproc`"
            raise user_line().error("masters serve only the first solver that a script makes", hint)
        self.job, WorkerTeam._has_joined = job, True
        self.servers = servers = Servers(job.servers, job.index, job.trainers, pieces.job_digest(job))
        on_exit(lambda is_well: servers.leave() if is_well else servers.close())

    def gather(self, gift: Any) -> list[Any]:
        return [each for each, _ in self.servers.gather(gift).values()]

    def broadcast(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            own = buffer.peek() if self.job.index == 0 else np.zeros(0, FLOAT)
            (shape, values), *_ = self.servers.gather(buffer.shape, {"": own}).values()
            if tuple(shape) != buffer.shape:
                raise user_line().error(f"worker 0 has a weight of shape {shape}, and this one {list(buffer.shape)}")
            buffer.put(np.array(values[""]))

    def updater(self, given: Message, rule: Rule, weights: Sequence[Weight], requests: Requests) -> Updater:
        return _RemoteUpdater(given, rule, weights, requests, self)


class _RemoteUpdater(Updater):
    """Masters get their first values, and any that a snapshot or a script has changed since, from worker 0."""

    is_fusible = False

    def __init__(self, given: Message, rule: Rule, weights: Sequence[Weight], requests: Requests, team: WorkerTeam):
        super().__init__(given, rule, weights)
        self._requests, self._job, self._servers = requests, team.job, team.servers
        self._pieces = {
            endpoint: pieces.pieces_of(number, team.job, given, weights)
            for number, endpoint in enumerate(team.job.servers)
        }
        self._learned = [weight for weight in weights if weight.spec.lr_mult]
        self._counts = [weight.blob.count for weight in weights]
        self._is_agreed = False
        self._stamps: dict[str, int] = {}
        """For each weight and history, its stamp when the masters last had it or something newer."""

    def shared_state(self) -> list[Buffer]:
        return [weight.blob._data for weight in self._weights]

    def apply(self, runner: Runner, shows_changes: bool) -> None:
        if not self._is_agreed or self._counts != [weight.blob.count for weight in self._weights]:
            terms = pieces.terms(self._given, self._rule, self._weights)
            self._servers.on_each(lambda link: link.call("agree", terms))
            self._is_agreed = True
        if self._job.index == 0:
            self._send_edits()
        orders = {RATE: self.rate.peek(), WISHES: self._requests.take_wishes(), SHOWS_CHANGES: [shows_changes]}
        gradients = self._views({weight: {weight.diff_name: weight.blob._diff} for weight in self._weights})
        if measures_first := pieces.measures_first(self._job, self._given):
            replies = self._servers.on_each(lambda link: link.push(KEY, gradients(link), [NORM]))
            orders[NORM] = [math.hypot(*(np.asarray(reply[NORM]).item() for reply in replies))]
        targets = {
            weight: {weight.name: weight.blob._data} | ({weight.diff_name: weight.blob._diff} if shows_changes else {})
            for weight in self._learned
        }
        results = self._views(targets)

        def exchange(link: Link) -> list[Any]:
            push = {name: np.asarray(each, FLOAT) for name, each in orders.items()}
            views = results(link)
            reply = link.push(KEY, push if measures_first else push | gradients(link), [*views, WISHES, NORM])
            for name, view in views.items():
                view[...] = reply[name]
            return [reply[WISHES], reply[NORM]]

        wishes, norms = zip(*self._servers.on_each(exchange))
        self._requests.grant(*np.any(wishes, 0).tolist())
        self.norm.put(np.max(norms, 0))
        self._note_arrival(targets)

    def gather_history(self) -> None:
        targets = {
            weight: {
                name: buffer
                for name, buffer in self.state_of(weight).items()
                if name != weight.name and not self._is_edited(name, buffer)
            }
            for weight in self._learned
        }
        views = self._views(targets)

        def pull(link: Link) -> None:
            for name, view in views(link).items():
                view[...] = link.pull(KEY, [name])[name]

        self._servers.on_each(pull)
        self._note_arrival(targets)

    def _is_edited(self, name: str, buffer: Buffer) -> bool:
        return self._stamps.get(name) != buffer.stamp()

    def _send_edits(self) -> None:
        edits = {
            weight: {name: buffer for name, buffer in self.state_of(weight).items() if self._is_edited(name, buffer)}
            for weight in self._learned
        }
        if any(edits.values()):
            views = self._views(edits)
            self._servers.on_each(lambda link: [link.call("set", values=dict([x])) for x in views(link).items()])
            self._note_arrival(edits)

    def _views(self, buffers: Mapping[Weight, Mapping[str, Buffer]]) -> Callable[[Link], dict[str, Array]]:
        """The parts of them that a master holds. They are all found now, since two links may share a buffer."""

        def parts(held: Sequence[Piece]) -> dict[str, Array]:
            return {name: piece.of(each) for piece in held for name, each in buffers.get(piece.weight, {}).items()}

        found = {endpoint: parts(held) for endpoint, held in self._pieces.items()}
        return lambda link: found[link.endpoint]

    def _note_arrival(self, buffers: Mapping[Weight, Mapping[str, Buffer]]) -> None:
        for name, buffer in (each for named in buffers.values() for each in named.items()):
            buffer.settled().changed()
            self._stamps[name] = buffer.stamp()
