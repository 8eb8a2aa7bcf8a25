"""What a push does to the stored value: replace it, call the user's function, or take an optimizer's step."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.arrays import NDArray
from headrace.kvstore.descriptions import describe
from headrace.kvstore.optimizer import Compiled, Optimizer
from headrace.kvstore.rows import overwrite

Update = Callable[[NDArray, NDArray], object]
"""Takes the sum of what was pushed, and changes the stored value."""


def _assign(key: Key, summed: NDArray, stored: NDArray) -> None:
    overwrite(np.asarray(stored), summed.value())


class Updater:
    description: dict[str, Any] | None = None
    """As data, unless it involves the user's code."""

    def __init__(self, function: Callable[[Any, NDArray, NDArray], object] = _assign) -> None:
        self._function = function

    def objection(self, layout: Layout) -> str | None:
        return None

    def next_update(self, key: Key) -> Update:
        return partial(self._function, key)


class OptimizerUpdater(Updater):
    def __init__(self, optimizer: Optimizer, states: dict[Key, Any] | None = None) -> None:
        self.optimizer, self.states, self.description = optimizer, states or {}, describe(optimizer)
        self._lock = threading.Lock()

    def objection(self, layout: Layout) -> str | None:
        types = ["float32", "float64", *["float16"] * bool(self.optimizer.multi_precision)]
        if isinstance(self.optimizer, Compiled) and layout.dtype.name not in types:
            return f"is {layout}, but {type(self.optimizer).__name__} needs floats, and multi_precision for float16"
        return None

    def next_update(self, key: Key) -> Update:
        """The learning rate is settled here, so that it does not depend on which key's thread runs first."""
        optimizer = self.optimizer
        if isinstance(optimizer, Compiled) and type(optimizer).update is Compiled.update:
            with self._lock:
                return partial(self._update, optimizer.next_step(key), key)
        return partial(self._update, partial(self._call_alone, key), key)

    def new_state(self, key: Key, stored: NDArray) -> Any:
        if not self._has_master(stored):
            return self.optimizer.create_state(key, stored)
        master = type(stored)(np.asarray(stored, np.float32))
        return master, self.optimizer.create_state(key, master)

    def _has_master(self, stored: NDArray) -> bool:
        """Whether steps are taken on a float32 copy."""
        return self.optimizer.multi_precision and stored.dtype is np.float16

    def _call_alone(self, key: Key, weight: NDArray, grad: NDArray, state: Any) -> None:
        with self._lock:
            self.optimizer.update(key, weight, grad, state)

    def _update(self, step: Callable[..., None], key: Key, summed: NDArray, stored: NDArray) -> None:
        if key not in self.states:
            self.states[key] = self.new_state(key, stored)
        if not self._has_master(stored):
            return step(stored, summed, self.states[key])
        master, state = self.states[key]
        step(type(stored)(np.asarray(master)), summed.astype(np.float32), state)
        stored[:] = master
