"""Calls from a running step back into Python: for users' functions, printing, files and cold metrics.

A plan names a function and never holds one, so it can be cached. Only those registered here can be named.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

HostFunction: TypeAlias = Callable[..., Sequence[NDArray[Any]]]
Constants: TypeAlias = tuple[tuple[str, Any], ...]
"""Keyword arguments: numbers, strings, None and tuples of those."""

_Function = TypeVar("_Function", bound=HostFunction)
_FUNCTIONS: dict[str, HostFunction] = {}
_BORROWERS: set[str] = set()

is_rehearsal = ContextVar("is_rehearsal", default=False)
"""Whether a failed step is being run again to find out why. Other processes must then hear nothing of it."""


def name_of(function: HostFunction) -> str:
    return f"{function.__module__}.{function.__name__}"


def host_function(function: _Function) -> _Function:
    """Register a function that takes arrays, which it may keep or change, and returns a list of arrays."""
    _FUNCTIONS[name_of(function)] = function
    return function


def borrowing_host_function(function: _Function) -> _Function:
    """As `host_function`, for one that neither keeps, changes nor returns its arrays, and so needs no copies."""
    _BORROWERS.add(name_of(function))
    return host_function(function)


def call(name: str, arrays: Sequence[NDArray[Any]], constants: Constants) -> Sequence[NDArray[Any]]:
    return _FUNCTIONS[name](*(arrays if name in _BORROWERS else map(np.array, arrays)), **dict(constants))


class Request(NamedTuple):
    """A call in a plan. Each tensor is its dtype, the slots of its sizes and the slot of its address."""

    function: str
    constants: Constants
    inputs: tuple[tuple[str, tuple[int, ...], int], ...]
    outputs: tuple[tuple[str, tuple[int, ...], int], ...]


class Answers:
    """Serves the requests of one step. If the step has to start again, it gives the same answers without asking."""

    def __init__(self, words: Sequence[int], on_host: Callable[[int], int] = int) -> None:
        """`on_host` says where Python finds what is at an address in the frame."""
        self._words, self._on_host = words, on_host
        self._given: list[Sequence[NDArray[Any]]] = []
        self.count = 0

    def serve(self, request: Request) -> None:
        if self.count == len(self._given):
            self._given.append(call(request.function, [self._view(*x) for x in request.inputs], request.constants))
        for output, result in zip(request.outputs, self._given[self.count], strict=True):
            self._view(*output)[...] = result
        self.count += 1

    def _view(self, dtype: str, sizes: Sequence[int], address: int) -> NDArray[Any]:
        return _array_at(self._on_host(self._words[address]), dtype, *[self._words[slot] for slot in sizes])


@lru_cache(4096)
def _array_at(address: int, dtype: str, *shape: int) -> NDArray[Any]:
    """A step finds its tensors where they were the last time, and making a view takes longer than most copies."""
    memory = ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory.from_address(address))  # type: ignore[arg-type]
