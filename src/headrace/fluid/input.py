"""The newer layers for ids, which need no last axis of size 1."""

from collections.abc import Sequence

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layers.dense import look_up
from headrace.fluid.param_attr import ParamSpec

__all__ = ["embedding"]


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
