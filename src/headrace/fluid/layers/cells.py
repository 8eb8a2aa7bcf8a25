"""Cells: objects that hold the parameters of a recurrence, and append the operators of one step."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Parameter, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.activations import sigmoid, tanh
from headrace.fluid.layers.arithmetic import elementwise_add, matmul
from headrace.fluid.layers.shapes import concat, split
from headrace.fluid.layers.tensor import fill_constant_batch_size_like
from headrace.fluid.layers.utils import flatten, is_sequence, map_structure, pack_sequence_as
from headrace.fluid.param_attr import ParamAttr, ParamSpec

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]

Activation = Callable[[Variable], Variable]


def _for_each_shape(function: Callable[[Sequence[int]], Any], shapes: Any) -> Any:
    """`map_structure`, where a list of numbers is a leaf."""
    if not is_sequence(shapes):
        raise TypeError(f"the shape of a state is a list of numbers, got {shapes!r}")
    if isinstance(shapes, dict):
        return {key: _for_each_shape(function, each) for key, each in shapes.items()}
    if all(isinstance(size, Integral) for size in shapes):
        return function(shapes)
    return pack_sequence_as(_shallow(shapes), [_for_each_shape(function, each) for each in shapes])


def _shallow(nest: Any) -> Any:
    blanks = [None] * len(nest)
    return type(nest)(*blanks) if hasattr(nest, "_fields") else type(nest)(blanks)


class RNNCell:
    """The base of cells for `rnn` and the decoders. Inputs, outputs and states may be nested."""

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        """The outputs and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define call")

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        return self.call(inputs, states, **kwargs)

    @property
    def state_shape(self) -> Any:
        """The shape of each state, with or without a -1 for the batch in front."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its initial states")

    @property
    def state_dtype(self) -> Any:
        """The dtype of each state, or one for all."""
        return "float32"

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = "float32", init_value: float = 0, batch_dim_idx: int = 0
    ) -> Any:
        """States that are filled with `init_value`, for a batch as large as that axis of `batch_ref`."""

        def filler(sizes: Sequence[int]) -> Callable[..., Variable]:
            batched = list(sizes) if list(sizes[:1]) == [-1] else [-1, *sizes]
            fill = fill_constant_batch_size_like
            return partial(fill, flatten(batch_ref)[0], batched, value=init_value, input_dim_idx=batch_dim_idx)

        fillers = _for_each_shape(filler, self.state_shape if shape is None else shape)
        dtypes = flatten(self.state_dtype if dtype is None else dtype)
        nested = pack_sequence_as(fillers, dtypes * len(flatten(fillers)) if len(dtypes) == 1 else dtypes)
        return map_structure(lambda fill, each: fill(each), fillers, nested)


def suffixed(given: ParamSpec, suffix: str) -> ParamSpec:
    attr: ParamSpec = copy.copy(ParamAttr._to_attr(given))
    if isinstance(attr, ParamAttr) and attr.name is not None:
        attr.name += suffix
    return attr


class _Unit:
    """Dense layers over the input and a state together. Their parameters are made when the input is first seen."""

    _WIDTHS: ClassVar[dict[str, int]]
    """For each dense layer, what is added to a given parameter name, and its width in multiples of the state's."""

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: ParamSpec = None,
        bias_attr: ParamSpec = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: DTypeSpec = "float32",
    ) -> None:
        self._helper = LayerHelper(f"{name_scope}/{type(self).__name__}")
        self._size, self._dtype, self._attrs = hidden_size, dtype, (param_attr, bias_attr)
        self._gate, self._activation = gate_activation or sigmoid, activation or tanh
        self._weights: dict[str, Parameter] = {}
        self._biases: dict[str, Parameter | None] = {}

    def full_name(self) -> str:
        return self._helper.name

    def parameters(self) -> list[Parameter]:
        return [each for each in (*self._weights.values(), *self._biases.values()) if each is not None]

    def _make_parameters(self, input: Variable) -> None:
        if input.shape[-1] < 0:
            raise user_line().error(f"{self.full_name()}: the width of its input {input.name} must be declared")
        make, (param_attr, bias_attr) = partial(self._helper.create_parameter, dtype=self._dtype), self._attrs
        for suffix, times in self._WIDTHS.items():
            shape = [input.shape[-1] + self._size, times * self._size]
            self._weights[suffix] = make(suffixed(param_attr, suffix), shape)
        for suffix, times in self._WIDTHS.items():
            self._biases[suffix] = make(suffixed(bias_attr, suffix), [times * self._size], is_bias=True)

    def _dense(self, suffix: str, input: Variable, state: Variable) -> Variable:
        if not self._weights:
            self._make_parameters(input)
        product, bias = matmul(concat([input, state], 1), self._weights[suffix]), self._biases[suffix]
        return product if bias is None else elementwise_add(product, bias)


class BasicGRUUnit(_Unit):
    """One step of a GRU. The update gate is the share of the state that is kept."""

    _WIDTHS: ClassVar = {"_gate": 2, "_candidate": 1}

    def forward(self, input: Variable, pre_hidden: Variable) -> Variable:
        reset, update = split(self._gate(self._dense("_gate", input, pre_hidden)), 2, 1)
        candidate = self._activation(self._dense("_candidate", input, reset * pre_hidden))
        hidden: Variable = update * pre_hidden + (1 - update) * candidate
        return hidden

    def __call__(self, input: Variable, pre_hidden: Variable) -> Variable:
        return self.forward(input, pre_hidden)


class BasicLSTMUnit(_Unit):
    """One step of an LSTM. Its gates are the input, candidate, forget and output, in that order."""

    _WIDTHS: ClassVar = {"": 4}

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: ParamSpec = None,
        bias_attr: ParamSpec = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: DTypeSpec = "float32",
    ) -> None:
        super().__init__(name_scope, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)
        self._forget_bias = forget_bias

    def forward(self, input: Variable, pre_hidden: Variable, pre_cell: Variable) -> tuple[Variable, Variable]:
        admit, candidate, keep, emit = split(self._dense("", input, pre_hidden), 4, 1)
        cell = pre_cell * self._gate(keep + self._forget_bias) + self._gate(admit) * self._activation(candidate)
        return self._activation(cell) * self._gate(emit), cell

    def __call__(self, input: Variable, pre_hidden: Variable, pre_cell: Variable) -> tuple[Variable, Variable]:
        return self.forward(input, pre_hidden, pre_cell)


class GRUCell(RNNCell):
    """A GRU, whose state is also its output."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: ParamSpec = None,
        bias_attr: ParamSpec = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: DTypeSpec = "float32",
        name: str = "GRUCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)

    def call(self, inputs: Variable, states: Variable) -> tuple[Variable, Variable]:  # type: ignore[override]
        hidden = self.gru_unit(inputs, states)
        return hidden, hidden

    @property
    def state_shape(self) -> list[int]:
        return [self.hidden_size]


class LSTMCell(RNNCell):
    """An LSTM, whose states are its output and its cell."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: ParamSpec = None,
        bias_attr: ParamSpec = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: DTypeSpec = "float32",
        name: str = "LSTMCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.lstm_unit = BasicLSTMUnit(
            name, hidden_size, param_attr, bias_attr, gate_activation, activation, forget_bias, dtype
        )

    def call(self, inputs: Variable, states: Sequence[Variable]) -> tuple[Variable, list[Variable]]:  # type: ignore[override]
        hidden, cell = self.lstm_unit(inputs, *states)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> list[list[int]]:
        return [[self.hidden_size], [self.hidden_size]]
