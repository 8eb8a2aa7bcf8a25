"""Layers that read a sparse gradient."""

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["get_tensor_from_selected_rows", "merge_selected_rows"]


def merge_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """The same selected rows, each listed once and in rising order."""
    return LayerHelper("merge_selected_rows", name=name).emit("merge_selected_rows", {"X": x})


def get_tensor_from_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """The rows that `x` lists, as a tensor that can be fetched."""
    return LayerHelper("get_tensor_from_selected_rows", name=name).emit("get_tensor_from_selected_rows", {"X": x})
