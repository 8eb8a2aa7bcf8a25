"""Combining the same columns of several matrices. A negative `length` reaches to the last column."""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper


def partial_concat(input: Variable | Sequence[Variable], start_index: int = 0, length: int = -1) -> Variable:
    """`length` columns from `start_index` of each matrix, side by side."""
    return LayerHelper("partial_concat").emit("partial_concat", {"X": input}, start_index=start_index, length=length)


def partial_sum(input: Sequence[Variable], start_index: int = 0, length: int = -1) -> Variable:
    """The sum over the matrices of `length` columns from `start_index`."""
    return LayerHelper("partial_sum").emit("partial_sum", {"X": input}, start_index=start_index, length=length)
