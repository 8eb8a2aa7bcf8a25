"""Layers that append one operator in place of two."""

from collections.abc import Sequence

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamSpec


def fused_elemwise_activation(
    x: Variable,
    y: Variable,
    functor_list: str | Sequence[str],
    axis: int = -1,
    scale: float = 0.0,
    save_intermediate_out: bool = True,
) -> Variable:
    """`relu(x + y)` for "relu,elementwise_add", `x + relu(y)` for the other order, and so on.

    There are also elementwise_mul, and scale, tanh and sigmoid. `save_intermediate_out` has no effect.
    """
    return LayerHelper("fused_elemwise_activation").emit(
        "fused_elemwise_activation",
        {"X": x, "Y": y},
        ["Out", "IntermediateOut"],
        functor_list=functor_list.split(",") if isinstance(functor_list, str) else functor_list,
        axis=axis,
        scale=scale,
        save_intermediate_out=save_intermediate_out,
    )[0]


def fused_embedding_seq_pool(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    padding_idx: int | None = None,
    combiner: str = "sum",
    param_attr: ParamSpec = None,
    dtype: DTypeSpec = "float32",
) -> Variable:
    """`embedding`, then the sum of each sequence."""
    helper = LayerHelper("fused_embedding_seq_pool")
    inputs = {"Ids": input, "W": helper.create_parameter(param_attr, size, dtype)}
    if padding_idx is not None and padding_idx < 0:
        padding_idx += size[0]
    return helper.emit(helper.layer_type, inputs, is_sparse=is_sparse, combiner=combiner, padding_idx=padding_idx)
