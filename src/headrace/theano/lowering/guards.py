"""The checks of NanGuardMode."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from headrace import graph as g
from headrace.errors import ProgramError
from headrace.graph import Value
from headrace.theano.gof.graph import Apply
from headrace.theano.lowering.nodes import trace_node

FORBIDDEN = ", which the function's mode forbids"
_BIG = 1e10


class ForbiddenValue(ProgramError, AssertionError):
    """A node read or gave a value that the mode forbids."""


class Guard(NamedTuple):
    nan_is_error: bool
    inf_is_error: bool
    big_is_error: bool

    def trace(self, node: Apply, inputs: Sequence[Value]) -> list[Value]:
        outputs = trace_node(node, [self._checked(x, f"input {at}") for at, x in enumerate(inputs)])
        return [self._checked(x, f"output {at}") for at, x in enumerate(outputs)]

    def _checked(self, x: Value, what: str) -> Value:
        if x.dtype.kind != "f":
            return x
        faults = ~g.equal(x, x), g.equal(g.absolute(x), math.inf), g.absolute(x) > _BIG
        for fault in (fault for fault, is_error in zip(faults, self) if is_error):
            x = g.check(x, ~fault, f"its {what} has {{value}} at {{position}}{FORBIDDEN}")
        return x
