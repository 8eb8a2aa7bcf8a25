"""The kinds of shared variables, under the names by which pickles know them."""

import hashlib
import secrets
from typing import Any

import numpy as np

from headrace.theano.compile.sharedvalue import TensorSharedVariable, shared
from headrace.theano.tensor.type import TensorType

__all__ = ["RandomStateSharedVariable", "ScalarSharedVariable", "TensorSharedVariable", "tensor_constructor"]

ScalarSharedVariable = TensorSharedVariable
tensor_constructor = scalar_constructor = load_shared_variable = shared


def seed_from(given: Any) -> int:
    """From None, a number, a list of numbers or a `RandomState`, which it leaves as it was."""
    if given is None:
        return secrets.randbits(63)
    if isinstance(given, np.random.RandomState):
        state: Any = given.get_state()
        given = [*state[1], state[2]]
    words = np.asarray(given).astype("<i8", casting="same_kind")
    return int.from_bytes(hashlib.sha256(words.tobytes()).digest()[:8], "little", signed=True)


class StreamState(np.ndarray[Any, Any]):
    """A seed and the count of draws so far, with those methods of a `RandomState` that set or save it."""

    def seed(self, seed: Any = None) -> None:
        self[:] = seed_from(seed), 0

    def get_state(self) -> tuple[int, ...]:
        return tuple(self.tolist())

    def set_state(self, state: tuple[Any, ...]) -> None:
        if isinstance(state[0], str):  # NumPy's own
            self.seed([*state[1], state[2]])
        else:
            self[:] = state


class RandomStateSharedVariable(TensorSharedVariable):
    def __init__(self, seed: Any, name: str | None = None) -> None:
        super().__init__(name, TensorType("int64", [False]), np.array([seed_from(seed), 0]))
        self.tag.is_rng = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "container" in state:  # Theano's, whose RandomState serves as a seed
            state = RandomStateSharedVariable(state["container"].storage[0], state["name"]).__getstate__()
        super().__setstate__(state)

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> StreamState:
        return super().get_value(borrow).view(StreamState)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        """Any other value, such as a `RandomState` or a saved state of Theano's MRG, serves as a seed."""
        super().set_value(np.array(new_value if np.shape(new_value) == (2,) else [seed_from(new_value), 0]))
