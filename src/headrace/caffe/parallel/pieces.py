"""What masters and workers agree on: who holds which weights, and the names under which tensors travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace.caffe.blobs import Buffer
from headrace.caffe.nodes import Weight
from headrace.caffe.parallel.team import averaged_weights
from headrace.caffe.updates import RULES, Rule
from headrace.distributed.job import Job
from headrace.program.caffe.schema import Message
from headrace.runtime.cache import digest
from headrace.runtime.scope import Array

KEY = "solver"
RATE, WISHES, SHOWS_CHANGES, NORM = "~rate", "~wishes", "~shows changes", "~norm"

_SETTINGS = "momentum momentum2 delta rms_decay weight_decay regularization_type clip_gradients iter_size"


@dataclass(frozen=True)
class Piece:
    """A run of a weight's elements. Every rule updates each element by itself, so a cut may fall anywhere."""

    weight: Weight
    start: int
    stop: int

    def of(self, buffer: Buffer) -> Array:
        """A view of the weight's data, diff or history."""
        return buffer.settled().array.reshape(-1)[self.start : self.stop]


def pieces_of(server: int, job: Job, given: Message, weights: Sequence[Weight]) -> list[Piece]:
    """The weights are laid end to end, and cut into equal parts."""
    held = averaged_weights(given, weights)
    total = sum(weight.blob.count for weight in held)
    start, stop = (total * number // len(job.servers) for number in (server, server + 1))
    pieces = []
    for weight in held:
        pieces.append(Piece(weight, max(start, 0), min(stop, weight.blob.count)))
        start, stop = start - weight.blob.count, stop - weight.blob.count
    return [piece for piece in pieces if piece.start < piece.stop]


def measures_first(job: Job, given: Message) -> bool:
    """Whether an update takes two rounds, since no master has all the gradients whose norm it needs."""
    return given.clip_gradients >= 0 and len(job.servers) > 1


def job_digest(job: Job) -> str:
    """Workers join before they make their nets, since those need rank 0's seed. `terms` are compared afterwards."""
    return digest(ascii(["Caffe", job.servers]))


def terms(given: Message, rule: Rule, weights: Sequence[Weight]) -> dict[str, Any]:
    """All that a master takes from its own copy of the solver."""
    described = [(each.name, each.blob.shape, each.spec.lr_mult, each.spec.decay_mult) for each in weights]
    kind = next(name for name, each in RULES.items() if each is rule)
    return {"weights": digest(ascii(described)), "type": kind} | {
        name: getattr(given, name) for name in _SETTINGS.split()
    }
