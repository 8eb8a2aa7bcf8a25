"""What makes a recomputed value a computation of its own, and a late one."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.control.define import control_operator
from headrace.ops.values import Ragged

RECOMPUTED = ".subprog_"
"""Follows a variable's name in that of its second computation. A random operator draws the same numbers for both."""


@control_operator("X Gradient -> Out", type="headrace_wait_for", gradient="assign X=Out@GRAD -> Out=X@GRAD")
def wait_for(x: Value | Ragged, gradient: Value) -> Value | Ragged:
    """`x`, as a value that depends on `gradient`. So what is made from it neither merges with the forward pass nor
    starts before the backward pass has come that far."""
    rows = x if isinstance(x, Value) else x.values
    same = g.where(g.reduce_sum(gradient) < 0, rows, rows)
    return same if isinstance(x, Value) else x.holding(same)
