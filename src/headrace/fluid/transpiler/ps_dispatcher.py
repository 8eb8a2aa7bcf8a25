"""Choosing a server for each block of a parameter."""

import zlib
from collections.abc import Sequence
from typing import Any

from headrace.fluid.missing import missing_names


class PSDispatcher:
    """A subclass defines `dispatch`, which gives an endpoint for each of some variables."""

    def __init__(self, pserver_endpoints: Sequence[str]) -> None:
        self._eps, self._step = pserver_endpoints, 0

    @property
    def eps(self) -> Sequence[str]:
        return self._eps

    def reset(self) -> None:
        self._step = 0

    def dispatch(self, varlist: Sequence[Any]) -> list[str]:
        raise NotImplementedError(f"{type(self).__name__} must define dispatch(varlist)")


class HashName(PSDispatcher):
    """By each variable's name.

    Unlike Fluid, which takes Python's `hash`, every process comes to the same answer.
    """

    def dispatch(self, varlist: Sequence[Any]) -> list[str]:
        names = (var.name() if callable(var.name) else var.name for var in varlist)
        return [self._eps[zlib.crc32(name.encode(errors="backslashreplace")) % len(self._eps)] for name in names]


class RoundRobin(PSDispatcher):
    def dispatch(self, varlist: Sequence[Any]) -> list[str]:
        first, self._step = self._step, self._step + len(varlist)
        return [self._eps[turn % len(self._eps)] for turn in range(first, self._step)]


__getattr__ = missing_names("paddle.fluid.transpiler.ps_dispatcher")
