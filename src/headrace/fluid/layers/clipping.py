"""Limiting the norm of a variable."""

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["clip_by_norm"]


def clip_by_norm(x: Variable, max_norm: float, name: str | None = None) -> Variable:
    """`x`, scaled down if its norm is above `max_norm`. `name` is the very name of the result. No gradient passes."""
    helper = LayerHelper("clip_by_norm", name=name)
    out = None if name is None else helper.create_variable(name=name)
    return helper.emit("clip_by_norm", {"X": x}, into={"Out": out}, max_norm=max_norm)
