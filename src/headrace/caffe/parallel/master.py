"""A master, which holds its part of the weights and their history, and updates them from the workers' gradients."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from headrace.caffe.blobs import FLOAT, Blob, Buffer
from headrace.caffe.emitting import Tensor
from headrace.caffe.net import Net
from headrace.caffe.nodes import Weight
from headrace.caffe.parallel import pieces
from headrace.caffe.parallel.pieces import NORM, RATE, SHOWS_CHANGES, WISHES
from headrace.caffe.passes import PassWriter
from headrace.caffe.signals import Requests
from headrace.caffe.updates import Rule, Updater
from headrace.distributed import messages
from headrace.distributed.job import Job
from headrace.distributed.messages import Refusal
from headrace.distributed.server import Server
from headrace.distributed.shards import Shard
from headrace.distributed.values import Rows, Values, misfit
from headrace.program.caffe.schema import Message
from headrace.runtime.scope import Array


def serve(job: Job, given: Message, rule: Rule, net: Net, requests: Requests) -> None:
    """Until the workers have left. They hear of the wishes in `requests`."""
    server = Server(job.servers[job.index], range(job.trainers), pieces.job_digest(job), noun="worker")
    master = _Master(job, given, rule, net, requests)
    server.hold(pieces.KEY, master)
    server.commands |= {"agree": master.agree, "set": master.set}
    server.serve()


class _MastersUpdater(Updater):
    is_norm_given = False

    def write_norm(self, writer: PassWriter, gradients: Mapping[Weight, Tensor]) -> Tensor:
        return writer.fed(NORM, lambda: self.norm) if self.is_norm_given else super().write_norm(writer, gradients)


class _Master(Shard):
    """A push has gradients and orders. If the norm must be measured first, they come in two rounds."""

    is_synchronous = True

    def __init__(self, job: Job, given: Message, rule: Rule, net: Net, requests: Requests) -> None:
        self._runner, self._requests = net._runner, requests
        self._terms = pieces.terms(given, rule, net._wiring.weights)
        self._weights = [
            Weight(piece.weight.name, Blob(piece.stop - piece.start), piece.weight.spec)
            for piece in pieces.pieces_of(job.index, job, given, net._wiring.weights)
        ]
        self._updater = updater = _MastersUpdater(given, rule, self._weights)
        updater.is_norm_given = pieces.measures_first(job, given)
        self._state = {name: buffer for each in self._weights for name, buffer in updater.state_of(each).items()}
        self._diffs = {weight.diff_name: weight.blob._diff for weight in self._weights}
        orders = {RATE: updater.rate, WISHES: Buffer((2,)), SHOWS_CHANGES: Buffer((1,))}
        self._buffers = self._state | self._diffs | orders | {NORM: updater.norm}
        self._rounds = [{*self._diffs}, {*orders, NORM}] if updater.is_norm_given else [{*self._diffs, *orders}]
        self._edits: dict[str, Array] = {}

    def agree(self, request: messages.Message) -> messages.Message:
        if differing := [name for name, own in self._terms.items() if request.fields.get(name) != own]:
            hint = "give every process the same solver and net; a master never sees what a script changes in them"
            raise Refusal(f"its solver differs from this worker's in {', '.join(differing)}\nhint: {hint}")
        return messages.Message()

    def set(self, request: messages.Message) -> messages.Message:
        """They take effect at the next update, since some workers may still be reading the last."""
        self._edits |= _checked(request.values, self._state)
        return messages.Message()

    def check(self, push: Values) -> None:
        if push.keys() not in self._rounds:
            raise Refusal(f"a push needs {' or '.join(str(sorted(names)) for names in self._rounds)}")
        _checked(push, self._buffers)

    def update(self, pushes: Sequence[Values]) -> None:
        parts = {name: [np.asarray(push[name]) for push in pushes] for name in pushes[0]}
        for name in parts.keys() & self._diffs.keys():
            _average(parts[name], self._diffs[name])
        if RATE not in parts:
            squares = sum(np.square(each.peek()).sum(dtype=np.float64) for each in self._diffs.values())
            return self._updater.norm.put(np.array([np.sqrt(squares)], FLOAT))
        edits, self._edits = self._edits | {name: parts[name][0] for name in parts.keys() & {RATE, NORM}}, {}
        for name, values in edits.items():
            self._buffers[name].put(values.copy())
        self._buffers[WISHES].put(np.max([*parts[WISHES], np.array(self._requests.take_wishes(), FLOAT)], 0))
        shows_changes = bool(np.any(parts[SHOWS_CHANGES]))
        if self._weights:
            write = partial(self._updater.write_from_diffs, shows_changes=shows_changes)
            self._runner.run(("master", shows_changes), write)

    def read(self, name: str, ids: Array | None, trainer: int) -> Array:
        if name not in self._buffers or ids is not None:
            raise Refusal(f"it has no {'rows of ' * (ids is not None)}{name}")
        return self._buffers[name].peek()


def _average(parts: Sequence[Array], buffer: Buffer) -> None:
    storage = buffer.settled()
    storage.array[...] = parts[0]
    for part in parts[1:]:
        np.add(storage.array, part, out=storage.array)
    np.multiply(storage.array, 1 / len(parts), out=storage.array)
    storage.changed()


def _checked(values: Values, buffers: Mapping[str, Buffer]) -> dict[str, Array]:
    for name, value in values.items():
        if name not in buffers or isinstance(value, Rows):
            raise Refusal(f"it takes no {'rows of ' * isinstance(value, Rows)}{name}")
        if fault := misfit(value, buffers[name].shape, FLOAT):
            raise Refusal(f"{name} {fault}")
    return {name: np.asarray(value) for name, value in values.items()}
