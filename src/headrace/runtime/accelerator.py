"""All that the runtime needs from the driver of a device with its own memory, such as a GPU."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from headrace.errors import user_line
from headrace.runtime.scope import Array

Place: TypeAlias = tuple[Any, int]
"""Memory that the driver has allocated, and a number of bytes into it."""


class Missing(Exception):
    """Why there is no device of some kind."""


class Description(NamedTuple):
    kind: str
    name: str
    units: int
    memory_mb: int
    float64: bool


class Call(NamedTuple):
    kernel: Any
    tasks: int
    items: int
    buffers: Sequence[Place]
    """The first is the word that it sets if it fails."""
    sizes: Sequence[int]
    wave: int
    """Calls of one wave may run side by side."""


class Driver(Protocol):
    """Copies and calls take effect in the order in which they are asked for. One thread uses it at a time."""

    name: str

    def allocate(self, size: int) -> Any:
        """Memory that lasts as long as the result. If there is none, it raises MemoryError."""

    def upload(self, place: Place, array: Array) -> None:
        """The array is free again when it returns."""

    def download(self, place: Place, array: Array) -> None:
        """Waits for all that came before."""

    def build(self, sources: Mapping[str, bytes]) -> Mapping[str, Any]:
        """Kernels by name, from their text."""

    def prepare(self, calls: Sequence[Call], note: Callable[[], object], is_whole: bool) -> Callable[[], None]:
        """A function that starts those calls and calls `note`, as often as needed. It may raise MemoryError.

        With `is_whole`, a signal lets it do all of that or none. `note` runs no Python.
        """

    def finish(self) -> None:
        """Waits for all that came before."""


class Owner:
    """The process that loaded a driver. A forked child has none of its threads, and would wait for them for ever."""

    def __init__(self) -> None:
        self._process: int | None = None

    def claim(self) -> None:
        self._process = self._process or os.getpid()
        if self._process != os.getpid():
            message = "a GPU's driver cannot be used in a process that was forked after it was loaded"
            raise user_line().error(message, "start processes with multiprocessing.get_context('spawn')")


drivers_owner = Owner()
