"""All that the runtime needs from a back end."""

from collections.abc import Callable, Mapping
from typing import Protocol


class Library(Protocol):
    addresses: dict[str, int]
    """Of each kernel, valid while the library lives."""


class Device(Protocol):
    def load(self, objects: Mapping[str, bytes]) -> Library:
        """Link objects, each given under the name of the kernel that it defines."""

    def runner(self) -> tuple[Callable[[int], int], int]:
        """The function that runs the frame at an address and returns a `Status`, and the pool to name in that frame."""
