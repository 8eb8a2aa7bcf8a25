"""The newer layers for ids, which need no last axis of size 1."""

from collections.abc import Sequence

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import look_up
from headrace.fluid.layers.size_inputs import number_or_variable
from headrace.fluid.param_attr import ParamSpec

__all__ = ["embedding", "one_hot"]


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamSpec = None,
    dtype: DTypeSpec = "float32",
) -> Variable:
    """The row of a table for each id, on a new last axis. `padding_idx` gives zeros."""
    return look_up("lookup_table_v2", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """For each id, `depth` floats on a new last axis that are 1 at that index and 0 elsewhere."""
    helper, (number, variable) = LayerHelper("one_hot_v2"), number_or_variable(depth)
    return helper.emit(
        "one_hot_v2", {"X": input, "depth_tensor": variable}, depth=number, allow_out_of_range=allow_out_of_range
    )
