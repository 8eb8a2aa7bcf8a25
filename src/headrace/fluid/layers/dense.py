"""Layers whose parameter is a matrix: fully connected ones, and tables of embeddings."""

import math
from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamAttr, ParamSpec
from headrace.program.desc import VarType

__all__ = ["bilinear_tensor_product", "embedding", "fc"]


def flat_size(sizes: Sequence[int]) -> int:
    """The product of declared sizes: -1 if any of them varies."""
    return -1 if min(sizes, default=0) < 0 else math.prod(sizes)


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Multiply each input, flattened after `num_flatten_dims` axes, by its own weights; then sum, and add a bias."""
    helper = LayerHelper("fc", input=input, param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    dtype, products = helper.input_dtype(), []
    for x, attr in helper.iter_inputs_and_params():
        if num_flatten_dims == -1:
            num_flatten_dims = len(x.shape) - 1
        weights = helper.create_parameter(attr, [flat_size(x.shape[num_flatten_dims:]), size], dtype)
        products.append(helper.emit("mul", {"X": x, "Y": weights}, x_num_col_dims=num_flatten_dims))
    total = products[0] if len(products) == 1 else helper.emit("sum", {"X": products})
    return helper.append_activation(helper.append_bias_op(total, num_flatten_dims))


def bilinear_tensor_product(
    x: Variable,
    y: Variable,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
) -> Variable:
    """`x @ weight[k] @ y + bias[k]` for each pair of rows, and each `k` up to `size`."""
    helper = LayerHelper("bilinear_tensor_product", inputs=[x, y], act=act, name=name)
    dtype = helper.input_dtype("inputs")
    weight = helper.create_parameter(param_attr, [size, *x.shape[1:2], *y.shape[1:2]], dtype)
    bias = helper.create_parameter(bias_attr, [1, size], dtype, is_bias=True)
    return helper.append_activation(helper.emit(helper.layer_type, {"X": x, "Y": y, "Weight": weight, "Bias": bias}))


def look_up(
    op_type: str,
    ids: Variable,
    size: Sequence[int],
    is_sparse: bool,
    is_distributed: bool,
    padding_idx: int | None,
    param_attr: ParamSpec,
    dtype: DTypeSpec,
) -> Variable:
    """Make a table, and append one of the two operators that read it."""
    if len(size) != 2:
        raise user_line().error(f"embedding: size must be [rows, width], got {list(size)}")
    if padding_idx is not None and padding_idx < 0:
        if padding_idx < -size[0]:
            raise user_line().error(f"embedding: padding_idx {padding_idx} is outside a table of {size[0]} rows")
        padding_idx += size[0]
    helper = LayerHelper("embedding")
    kind = VarType.SELECTED_ROWS if is_distributed else VarType.LOD_TENSOR
    shared = helper.main_program.global_block().vars.get(getattr(ParamAttr._to_attr(param_attr), "name", ""))
    if shared is not None and shared.type != kind:
        raise user_line().error(f"embedding: {shared.name} is used both with is_distributed=True and without")
    table = helper.create_parameter(param_attr, size, dtype, type=kind)
    if is_distributed:
        if not table._desc.is_growing_table:
            raise user_line().error("embedding: a table with is_distributed=True cannot have weight normalization")
        table.is_distributed = is_sparse = True
    attrs: dict[str, Any] = {"padding_idx": padding_idx, "is_sparse": is_sparse, "is_distributed": is_distributed}
    return helper.emit(op_type, {"Ids": ids, "W": table}, **attrs)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamSpec = None,
    dtype: DTypeSpec = "float32",
) -> Variable:
    """The row of a table for each id, in place of the ids' last axis of size 1. `padding_idx` gives zeros.

    With `is_sparse`, the table's gradient holds only the rows that were read.

    Unlike Fluid, with `is_distributed` the table takes any int64 as an id and grows on demand, in one process too.
    The script's optimizer trains it, on just the rows of each step, where Fluid always uses plain SGD.
    """
    return look_up("lookup_table", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)
