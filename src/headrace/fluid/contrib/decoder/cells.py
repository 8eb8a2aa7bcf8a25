"""A decoder's step, apart from the loop that repeats it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from headrace.errors import user_line
from headrace.fluid import layers
from headrace.fluid.framework import DTypeSpec, Variable

_Updater = TypeVar("_Updater", bound=Callable[..., Any])


class InitState:
    """A state's first value: `init`, or `value` in a tensor of `shape` with as many rows as `init_boot`."""

    def __init__(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        init_boot: Variable | None = None,
        need_reorder: bool = False,
        dtype: DTypeSpec = "float32",
    ) -> None:
        if init is None:
            if init_boot is None or shape is None:
                raise user_line().error("InitState needs either init, or shape and init_boot")
            init = layers.fill_constant_batch_size_like(init_boot, shape, dtype, value)
        self.value, self.need_reorder = init, need_reorder


class Carrier(Protocol):
    """A loop that takes states from one step to the next."""

    def _previous(self, first: InitState) -> Variable: ...

    def _pass_on(self, previous: Variable, value: Variable) -> None: ...


class StateCell:
    """Named inputs and states, and the function that computes the next states from them.

    Unlike Fluid, one cell may serve several decoders, one after another.
    """

    def __init__(
        self,
        inputs: Mapping[str, Variable | None],
        states: Mapping[str, InitState],
        out_state: str,
        name: str | None = None,
    ) -> None:
        if strangers := [name for name, state in states.items() if not isinstance(state, InitState)]:
            raise user_line().error(f"StateCell: the state {strangers[0]!r} must be an InitState")
        _require_among(out_state, states, "state")
        self._inputs, self._first, self._out_state = dict(inputs), dict(states), out_state
        self._updater: Callable[[StateCell], Any] | None = None
        self._serve(None)

    def _serve(self, loop: Carrier | None) -> None:
        self._loop = loop
        self._previous: dict[str, Variable] = {}
        self._current: dict[str, Variable] = {}

    def _states(self) -> dict[str, Variable]:
        """They are asked of the loop late, since a DynamicRNN has memories only once it has an input."""
        if self._loop is None:
            raise user_line().error("a StateCell has states only in the block of its decoder")
        if not self._previous:
            self._previous = {name: self._loop._previous(first) for name, first in self._first.items()}
        return self._previous | self._current

    def state_updater(self, updater: _Updater) -> _Updater:
        """Decorates the function that takes this cell, reads its inputs and states, and calls `set_state`."""
        self._updater = updater
        return updater

    def get_input(self, input_name: str) -> Variable:
        _require_among(input_name, self._inputs, "input")
        if (given := self._inputs[input_name]) is None:
            raise user_line().error(f"the input {input_name!r} has no value yet", "give it to compute_state")
        return given

    def get_state(self, state_name: str) -> Variable:
        _require_among(state_name, self._states(), "state")
        return self._states()[state_name]

    def set_state(self, state_name: str, state_value: Variable) -> None:
        self._current[state_name] = state_value

    def out_state(self) -> Variable:
        return self.get_state(self._out_state)

    def compute_state(self, inputs: Mapping[str, Variable]) -> None:
        """Run the updater on these inputs."""
        for name in inputs:
            _require_among(name, self._inputs, "input")
        if self._updater is None:
            raise user_line().error("the StateCell has no updater", "decorate one with its state_updater")
        self._inputs |= inputs
        self._updater(self)

    def update_states(self) -> None:
        """The next step begins with the states as they are now."""
        states = self._states()
        assert self._loop is not None
        for name, previous in self._previous.items():
            self._loop._pass_on(previous, states[name])


def _require_among(name: str, known: Mapping[str, object], kind: str) -> None:
    if name not in known:
        raise user_line().error(f"the StateCell has no {kind} {name!r}, only {', '.join(map(repr, known))}")
