"""What a solver needs of those that it trains with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.nodes import Weight
from headrace.caffe.signals import Requests
from headrace.caffe.updates import Rule, Updater
from headrace.program.caffe.schema import Message
from headrace.runtime.scope import Array


class Team:
    """This class is a solver by itself. In the others, every solver must make the same calls in the same order."""

    is_alone = True

    def gather(self, gift: Any) -> list[Any]:
        """What each solver that is still training has brought, in the order of their ranks: anything in JSON."""
        return [gift]

    def broadcast(self, buffers: Sequence[Buffer]) -> None:
        """Give them the values that rank 0 has."""

    def updater(self, given: Message, rule: Rule, weights: Sequence[Weight], requests: Requests) -> Updater:
        """With each update, the solvers also grant the wishes in each other's `requests`."""
        return Updater(given, rule, weights)

    def means(self, loss: float, outputs: Mapping[str, Array]) -> tuple[float, Mapping[str, Array]]:
        """An output whose size differs among the solvers stays this one's own."""
        if self.is_alone:
            return loss, outputs
        losses, lists = zip(*self.gather([loss, {name: values.tolist() for name, values in outputs.items()}]))

        def mean(name: str) -> Array:
            rows = [each[name] for each in lists]
            return np.mean(rows, 0) if len(set(map(len, rows))) == 1 else outputs[name]

        return float(np.mean(losses)), {name: mean(name) for name in outputs}


def averaged_weights(given: Message, weights: Sequence[Weight]) -> list[Weight]:
    """Those whose gradients travel, in the order in which a backward pass finishes them.

    A frozen weight's counts for the norm. The list is the same on every path, since solvers may take different ones.
    """
    return [weight for weight in reversed(weights) if weight.spec.lr_mult or given.clip_gradients >= 0]
