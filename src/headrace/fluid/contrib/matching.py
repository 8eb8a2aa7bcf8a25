"""Layers for matching pairs of texts, and for trees.

A pair has images with a row for each word of one text and a column for each of the other. They lie flat, as one
sequence. The arguments `row` and `col` are those texts, and only their lengths count.
"""

from collections.abc import Sequence

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.windows import Sides, per_axis
from headrace.fluid.param_attr import ParamSpec


def match_matrix_tensor(
    x: Variable,
    y: Variable,
    channel_num: int,
    act: str | None = None,
    param_attr: ParamSpec = None,
    dtype: DTypeSpec = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Flat images of `x @ weights[:, channel] @ y` for each two words of each pair; and `x @ weights`, flat too."""
    helper = LayerHelper("match_matrix_tensor", act=act, name=name)
    weights = helper.create_parameter(param_attr, [x.shape[-1], channel_num, y.shape[-1]], dtype)
    out, projected = helper.emit(helper.layer_type, {"X": x, "Y": y, "W": weights}, ["Out", "Tmp"], dim_t=channel_num)
    return helper.append_activation(out), without_gradient(projected)


def var_conv_2d(
    input: Variable,
    row: Variable,
    col: Variable,
    input_channel: int,
    output_channel: int,
    filter_size: Sides,
    stride: Sides = 1,
    param_attr: ParamSpec = None,
    act: str | None = None,
    dtype: DTypeSpec = "float32",
    name: str | None = None,
) -> Variable:
    """Convolve flat images whose heights are the lengths in `row`, and whose widths are those in `col`."""
    helper = LayerHelper("var_conv_2d", act=act, name=name)
    (height, width), (down, across) = per_axis(filter_size, 2, "filter_size"), per_axis(stride, 2, "stride")
    filters = helper.create_parameter(param_attr, [output_channel, input_channel * height * width], dtype)
    out, windows = helper.emit(
        "var_conv_2d",
        {"X": input, "ROW": row, "COLUMN": col, "W": filters},
        ["Out", "Col"],
        InputChannel=input_channel,
        OutputChannel=output_channel,
        StrideH=down,
        StrideW=across,
        KernelH=height,
        KernelW=width,
    )
    windows.stop_gradient = True
    return helper.append_activation(out)


def sequence_topk_avg_pooling(
    input: Variable, row: Variable, col: Variable, topks: Sequence[int], channel_num: int
) -> Variable:
    """For each row of flat images, each channel and each k in `topks`: the sum of the k largest, divided by k."""
    helper, inputs = LayerHelper("sequence_topk_avg_pooling"), {"X": input, "ROW": row, "COLUMN": col}
    out, columns = helper.emit(helper.layer_type, inputs, ["Out", "pos"], topks=topks, channel_num=channel_num)
    columns.stop_gradient = True
    return out


def tree_conv(
    nodes_vector: Variable,
    edge_set: Variable,
    output_size: int,
    num_filters: int = 1,
    max_depth: int = 2,
    act: str | None = "tanh",
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    name: str | None = None,
) -> Variable:
    """Convolve each node with `max_depth` levels from itself down. Edges are (parent, child), counted from 1.

    Unlike Fluid, it gives the nodes their true gradient when there are several outputs; and it takes as zeros the
    results for nodes that a smaller tree does not use, which Fluid leaves unset.
    """
    helper = LayerHelper("tree_conv", nodes_vector=nodes_vector, bias_attr=bias_attr, act=act, name=name)
    dtype = helper.input_dtype("nodes_vector")
    filters = helper.create_parameter(param_attr, [nodes_vector.shape[-1], 3, output_size, num_filters], dtype)
    inputs = {"NodesVector": nodes_vector, "EdgeSet": edge_set, "Filter": filters}
    return helper.append_activation(helper.append_bias_op(helper.emit("tree_conv", inputs, max_depth=max_depth)))
