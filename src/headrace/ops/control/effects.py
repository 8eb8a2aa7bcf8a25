"""Operators that call Python for its side effects, in the program's order and whether or not anything reads them."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.control.define import EFFECTS
from headrace.ops.control.frames import Call
from headrace.ops.values import Held
from headrace.runtime.host import HostFunction
from headrace.sizes import Size


def with_effects(
    call: Call,
    function: HostFunction,
    inputs: Sequence[Value],
    outputs: Sequence[tuple[Sequence[Size | None], DTypeLike]] = (),
    **constants: Any,
) -> tuple[list[Value], dict[str, Held]]:
    """As `host_call`, for a function whose first argument and first result are a token that it hands on.

    Also gives what the operator must set for that.
    """
    token = call.frame.values[EFFECTS]
    assert isinstance(token, Value)
    token, *results = g.host_call(function, [token, *inputs], [((), g.INT64), *outputs], **constants)
    return results, {EFFECTS: token}
