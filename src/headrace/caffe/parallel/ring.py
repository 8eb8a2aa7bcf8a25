"""Solvers on a ring. Each sums the gradients of all inside its compiled step, and makes the same update."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Buffer
from headrace.caffe.emitting import Tensor
from headrace.caffe.nodes import Weight
from headrace.caffe.parallel.team import Team, averaged_weights
from headrace.caffe.passes import PassWriter
from headrace.caffe.signals import Requests
from headrace.caffe.updates import Rule, Updater
from headrace.distributed.buckets import in_buckets
from headrace.distributed.ring import Ring
from headrace.program.caffe.schema import Message


class RingTeam(Team):
    is_alone = False

    def __init__(self, ring: Ring) -> None:
        self._ring = ring

    def gather(self, gift: Any) -> list[Any]:
        return self._ring.gather_json(gift, "a solver's news")

    def broadcast(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            buffer.put(self._ring.broadcast(buffer.peek(), label=str(buffer.shape)))

    def updater(self, given: Message, rule: Rule, weights: Sequence[Weight], requests: Requests) -> Updater:
        return _RingUpdater(given, rule, weights, requests)


class _RingUpdater(Updater):
    def __init__(self, given: Message, rule: Rule, weights: Sequence[Weight], requests: Requests) -> None:
        super().__init__(given, rule, weights)
        self._requests = requests
        self._votes, self._tally = Buffer((3,)), Buffer((3,))
        """A rank's presence and its two wishes, which ride in the last bucket; and their sums."""

    def begin(self, rate: float) -> None:
        super().begin(rate)
        self._votes.put(np.array([1, *self._requests.take_wishes()], FLOAT))

    def end(self) -> None:
        self._requests.grant(*(self._tally.peek()[1:] > 0).tolist())

    def write(self, writer: PassWriter, gradients: Mapping[Weight, Tensor], shows_changes: bool = False) -> None:
        def own(weight: Weight) -> Tensor:
            return gradients.get(weight) or writer.stored(weight.name, weight.blob._data).then("fill_zeros_like")

        weights = averaged_weights(self._given, self._weights)
        buckets = in_buckets({weight: weight.blob.count * FLOAT.itemsize for weight in weights}) or [[]]
        travelling: list[Tensor] = []
        for bucket in buckets:
            parts = list(map(own, bucket))
            if bucket is buckets[-1]:
                parts.append(writer.fed("~votes", lambda: self._votes))
            label = " ".join(weight.name for weight in bucket)
            travelling += writer.outputs("headrace_allreduce_begin", parts, parts=len(parts), label=label)
        *sums, tally = writer.outputs("headrace_allreduce_end", travelling, parts=len(travelling))
        writer.fetch(tally, self._tally)
        share = (writer.full([1], 1) / tally.slice(0, 0, 1)).reshape()
        super().write(writer, {weight: total * share for weight, total in zip(weights, sums)}, shows_changes)
