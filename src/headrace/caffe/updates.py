"""The six rules by which a solver turns gradients into changes, and the policies for the learning rate."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from headrace.caffe.blobs import FLOAT, Buffer
from headrace.caffe.emitting import Tensor
from headrace.caffe.nodes import Weight
from headrace.caffe.passes import PassWriter
from headrace.caffe.running import Runner
from headrace.program.caffe.schema import Message

Change = tuple[Tensor, Sequence[Tensor]]
"""What to subtract from a weight, and its next history."""


def _sgd(given: Message, gradient: Tensor, rate: Tensor, velocity: Tensor) -> Change:
    velocity = velocity * given.momentum + gradient * rate
    return velocity, [velocity]


def _nesterov(given: Message, gradient: Tensor, rate: Tensor, velocity: Tensor) -> Change:
    following, history = _sgd(given, gradient, rate, velocity)
    return following * (1 + given.momentum) - velocity * given.momentum, history


def _decayed(mean: Tensor, term: Tensor, decay: float) -> Tensor:
    return mean * decay + term * (1 - decay)


def _over_root(given: Message, x: Tensor, rate: Tensor, squares: Tensor) -> Tensor:
    return x / squares.then("sqrt").affine(1, given.delta) * rate


def _adagrad(given: Message, gradient: Tensor, rate: Tensor, squares: Tensor) -> Change:
    squares += gradient * gradient
    return _over_root(given, gradient, rate, squares), [squares]


def _rmsprop(given: Message, gradient: Tensor, rate: Tensor, squares: Tensor) -> Change:
    squares = _decayed(squares, gradient * gradient, given.rms_decay)
    return _over_root(given, gradient, rate, squares), [squares]


def _adadelta(given: Message, gradient: Tensor, rate: Tensor, squares: Tensor, changes: Tensor) -> Change:
    squares = _decayed(squares, gradient * gradient, given.momentum)
    change = gradient * ((changes + given.delta) / (squares + given.delta)).then("sqrt")
    return change * rate, [squares, _decayed(changes, change * change, given.momentum)]


def _adam(given: Message, gradient: Tensor, rate: Tensor, mean: Tensor, squares: Tensor) -> Change:
    mean, squares = _decayed(mean, gradient, given.momentum), _decayed(squares, gradient * gradient, given.momentum2)
    return _over_root(given, mean, rate, squares), [mean, squares]


@dataclass(frozen=True)
class Rule:
    change: Callable[..., Change]
    histories: int = 1
    takes_momentum: bool = True
    correction: Callable[[Message, int], float] = lambda given, step: 1
    """A factor of the rate, from the number of the step, which starts at 1."""


RULES = {
    "SGD": Rule(_sgd),
    "Nesterov": Rule(_nesterov),
    "AdaGrad": Rule(_adagrad, takes_momentum=False),
    "RMSProp": Rule(_rmsprop, takes_momentum=False),
    "AdaDelta": Rule(_adadelta, 2),
    "Adam": Rule(_adam, 2, correction=lambda given, t: math.sqrt(1 - given.momentum2**t) / (1 - given.momentum**t)),
}

POLICIES: dict[str, Callable[[Message, int], float]] = {
    "fixed": lambda given, at: 1,
    "step": lambda given, at: given.gamma ** steps_down(given, at),
    "multistep": lambda given, at: given.gamma ** steps_down(given, at),
    "exp": lambda given, at: given.gamma**at,
    "inv": lambda given, at: (1 + given.gamma * at) ** -given.power,
    "poly": lambda given, at: max(1 - at / given.max_iter, 0) ** given.power,
    "sigmoid": lambda given, at: (1 + math.tanh(given.gamma * (at - given.stepsize) / 2)) / 2,
}
"""The share of `base_lr` at an iteration."""


def steps_down(given: Message, iteration: int) -> int:
    if given.lr_policy == "step":
        return int(iteration // given.stepsize)
    return sum(iteration >= value for value in given.stepvalue) if given.lr_policy == "multistep" else 0


class Updater:
    """The history of each weight, and the operators that update both."""

    is_fusible = True
    """Whether `write_after_backward` may take the place of `apply`."""

    def __init__(self, given: Message, rule: Rule, weights: Sequence[Weight]) -> None:
        self._given, self._rule, self._weights = given, rule, weights
        self.history = [Buffer(weight.blob.shape) for _ in range(rule.histories) for weight in weights]
        """In the order of a solver state."""
        self.rate, self.norm = Buffer((1,)), Buffer((1,))
        self._positions = {weight: position for position, weight in enumerate(weights)}

    def begin(self, rate: float) -> None:
        """Before each update."""
        self.rate.put(np.array([rate], FLOAT))

    def apply(self, runner: Runner, shows_changes: bool) -> None:
        """Update the weights from their diffs."""
        runner.run((self, shows_changes), partial(self.write_from_diffs, shows_changes=shows_changes))

    def end(self) -> None:
        """After each update."""

    def gather_history(self) -> None:
        """Bring `history` up to date, if it is kept elsewhere."""

    def state_of(self, weight: Weight) -> dict[str, Buffer]:
        """Its data and then its history, by the names of their variables."""
        history = self.history[self._positions[weight] :: len(self._weights)]
        for buffer in history:
            buffer.reshape(weight.blob.shape)  # the user may have reshaped the weight
        return {weight.name: weight.blob._data} | {f"{weight.name}~history{at}": x for at, x in enumerate(history)}

    def shared_state(self) -> list[Buffer]:
        """What must be the same in all the solvers that train together."""
        return [buffer for weight in self._weights for buffer in self.state_of(weight).values()]

    def write_norm(self, writer: PassWriter, gradients: Mapping[Weight, Tensor]) -> Tensor:
        norm = writer.total([each.then("squared_l2_norm") for each in gradients.values()]).then("sqrt")
        writer.fetch(norm, self.norm)
        return norm

    def write(self, writer: PassWriter, gradients: Mapping[Weight, Tensor], shows_changes: bool = False) -> None:
        """A weight with no gradient still decays. As in Caffe, `shows_changes` leaves the changes in the diffs."""
        given, rate = self._given, writer.fed("~rate", lambda: self.rate)
        share: Tensor | float = 1 / given.iter_size
        if given.clip_gradients >= 0 and gradients:
            norm = self.write_norm(writer, gradients)
            share = (
                writer.full([1], given.clip_gradients) / norm.at_least(given.clip_gradients or 1)
            ).reshape() * share
        for weight in self._weights:
            if not weight.spec.lr_mult:
                continue
            value, *history = (writer.stored(*each) for each in self.state_of(weight).items())
            gradient = gradients[weight] * share if weight in gradients else value.then("fill_zeros_like")
            if decay := given.weight_decay * weight.spec.decay_mult:
                gradient += (value.then("sign") if given.regularization_type == "L1" else value) * decay
            change, following = self._rule.change(given, gradient, rate.reshape() * weight.spec.lr_mult, *history)
            for old, new in zip([value, *history], [value - change, *following]):
                writer.assign(old.name, new)
            if shows_changes:
                writer.assign(weight.diff_name, change)

    def write_from_diffs(self, writer: PassWriter, shows_changes: bool) -> None:
        diffs = {weight: writer.stored(weight.diff_name, weight.blob._diff) for weight in self._weights}
        self.write(writer, diffs, shows_changes)

    def write_after_backward(self, writer: PassWriter) -> None:
        self.write(writer, {weight: writer.total(parts) for weight, parts in writer.gradients.items()})
