"""Layers of LSTMs or GRUs over padded sequences. Each direction is a stack of its own, joined only at the top."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layers.cells import Activation, BasicGRUUnit, BasicLSTMUnit, suffixed
from headrace.fluid.layers.rnn import chosen, swap_batch_and_time
from headrace.fluid.layers.sampling import dropout
from headrace.fluid.layers.sequences import sequence_mask
from headrace.fluid.layers.shapes import concat, reshape, reverse, shape, stack
from headrace.fluid.layers.static_rnn import StaticRNN
from headrace.fluid.layers.utils import flatten
from headrace.fluid.param_attr import ParamAttr, ParamSpec

_Unit = BasicGRUUnit | BasicLSTMUnit


@dataclass(frozen=True)
class _Stack:
    name: str
    size: int
    depth: int
    directions: int
    param_attr: ParamSpec
    bias_attr: ParamSpec
    make_unit: Callable[[str, int, ParamSpec, ParamSpec], _Unit]
    dropout_prob: float | None
    dropout_implementation: str

    def __call__(
        self, x: Variable, first: Sequence[Variable | None], lengths: Variable | None, batch_first: bool
    ) -> list[Variable]:
        """The outputs, then each kind of last state as [layer * direction, batch, size]."""
        if len(x.shape) != 3 or self.depth <= 0:
            found = f"{list(x.shape)} and num_layers={self.depth}"
            raise user_line().error(f"{self.name} needs an input with 3 axes, and a layer or more; got {found}")
        x, mask = swap_batch_and_time(x) if batch_first else x, None
        if lengths is not None:
            mask = swap_batch_and_time(sequence_mask(lengths, shape(x)[0]))
        first = [each and reshape(each, [self.depth * self.directions, -1, self.size]) for each in first]
        lasts: dict[int, list[Variable]] = {}
        tops = [self._climb(0, x, mask, first, lasts)]
        if self.directions == 2:
            tops.append(reverse(self._climb(1, reverse(x, 0), mask and reverse(mask, 0), first, lasts), 0))
        out = concat(tops, 2) if self.directions == 2 else tops[0]
        states = [stack(kind) for kind in zip(*(lasts[place] for place in sorted(lasts)))]
        return [swap_batch_and_time(out) if batch_first else out, *states]

    def _climb(
        self,
        direction: int,
        x: Variable,
        mask: Variable | None,
        first: Sequence[Variable | None],
        lasts: dict[int, list[Variable]],
    ) -> Variable:
        tag = ("fw", "bw")[direction]
        for layer in range(self.depth):
            place, scope = layer * self.directions + direction, f"{self.name}{'_reverse' * direction}_layers_{layer}"
            weights = suffixed(self.param_attr, f"_{tag}_w_{layer}")
            unit = self.make_unit(scope, self.size, weights, suffixed(self.bias_attr, f"_{tag}_b_{layer}"))
            histories = self._sweep(unit, x, mask, [each and each[place] for each in first])
            x, lasts[place] = histories[0], [each[-1] for each in histories]
            if self.dropout_prob:
                x = dropout(x, self.dropout_prob, dropout_implementation=self.dropout_implementation)
        return x

    def _sweep(self, unit: _Unit, x: Variable, mask: Variable | None, first: list[Variable | None]) -> list[Variable]:
        """Each state after each step. Past its length a sequence keeps its states."""
        loop = StaticRNN()
        with loop.step():
            row = loop.step_input(x)
            states = [loop.memory(each, [-1, self.size], x) for each in first]
            following = flatten(unit(row, *states))
            if mask is not None:
                is_running = loop.step_input(mask)
                following = [chosen(is_running, new, old) for new, old in zip(following, states)]
            for old, new in zip(states, following):
                loop.update_memory(old, new)
            loop.output(*following)
        return flatten(loop())


def basic_gru(
    input: Variable,
    init_hidden: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    dtype: DTypeSpec = "float32",
    name: str = "basic_gru",
) -> tuple[Variable, Variable]:
    """Layers of `BasicGRUUnit`, each followed by dropout. Returns the outputs, and the last state of each unit."""

    def unit(scope: str, size: int, weights: ParamSpec, biases: ParamSpec) -> BasicGRUUnit:
        return BasicGRUUnit(scope, size, weights, biases, gate_activation, activation, dtype)

    sizes = hidden_size, num_layers, 2 if bidirectional else 1
    layers = _Stack(name, *sizes, param_attr, bias_attr, unit, dropout_prob, "downgrade_in_infer")
    out, hidden = layers(input, [init_hidden], sequence_length, batch_first)
    return out, hidden


def basic_lstm(
    input: Variable,
    init_hidden: Variable | None,
    init_cell: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    forget_bias: float = 1.0,
    dtype: DTypeSpec = "float32",
    name: str = "basic_lstm",
) -> tuple[Variable, Variable, Variable]:
    """Layers of `BasicLSTMUnit`, each followed by dropout. Returns the outputs, and the last states of each unit.

    Unless `bias_attr` has a name, the backward units' biases follow `param_attr`, as saved Fluid models expect.
    """

    def unit(scope: str, size: int, weights: ParamSpec, biases: ParamSpec) -> BasicLSTMUnit:
        if scope.startswith(f"{name}_reverse") and not getattr(ParamAttr._to_attr(biases), "name", None):
            biases = param_attr
        return BasicLSTMUnit(scope, size, weights, biases, gate_activation, activation, forget_bias, dtype)

    sizes = hidden_size, num_layers, 2 if bidirectional else 1
    layers = _Stack(name, *sizes, param_attr, bias_attr, unit, dropout_prob, "upscale_in_train")
    out, hidden, cell = layers(input, [init_hidden, init_cell], sequence_length, batch_first)
    return out, hidden, cell
