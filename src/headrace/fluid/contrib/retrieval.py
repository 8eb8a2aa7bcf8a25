"""Layers that find candidates and negative examples for recommenders."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.seeds import seeded
from headrace.fluid.layers.shapes import reshape, slice
from headrace.fluid.param_attr import ParamSpec


def shuffle_batch(x: Variable, seed: int | Variable | None = None) -> Variable:
    """Put the rows in a random order, over all axes but the last. The seed defaults to the program's."""
    helper = LayerHelper("shuffle_batch")
    if seed is None:
        seed = helper.main_program.random_seed or np.random.randint(-65536, 65535)
    state, start = seeded(helper, seed)
    inputs = {"X": x, "Seed": state}
    return helper.emit("shuffle_batch", inputs, ["Out", "ShuffleIdx"], into={"SeedOut": state}, startup_seed=start)[0]


def tdm_child(
    x: Variable, node_nums: int, child_nums: int, param_attr: ParamSpec = None, dtype: DTypeSpec = "int32"
) -> tuple[Variable, Variable]:
    """The children of each node in `x`, on a new axis, and a mask of those that stand for items.

    The parameter has a row for each node: its item, layer, parent and children, where 0 means none.
    """
    helper = LayerHelper("tdm_child")
    inputs = {
        "X": x,
        "TreeInfo": without_gradient(helper.create_parameter(param_attr, [node_nums, 3 + child_nums], dtype)),
    }
    code = convert_np_dtype_to_dtype_(dtype)
    child, is_leaf = helper.emit("tdm_child", inputs, ["Child", "LeafMask"], child_nums=child_nums, dtype=code)
    return child, is_leaf


def tdm_sampler(
    x: Variable,
    neg_samples_num_list: Sequence[int],
    layer_node_num_list: Sequence[int],
    leaf_node_num: int,
    tree_travel_attr: ParamSpec = None,
    tree_layer_attr: ParamSpec = None,
    output_positive: bool = True,
    output_list: bool = True,
    seed: int = 0,
    tree_dtype: DTypeSpec = "int32",
    dtype: DTypeSpec = "int32",
) -> tuple[Any, ...]:
    """For each layer of a tree, the node on the path to each leaf in `x` and others drawn from that layer.

    Returns the nodes, their labels, and a mask that is 0 where a path has ended: with `output_list`, a list of each
    by layer. The parameters hold the path of each leaf, and the nodes of all layers in a column.
    """
    if len(neg_samples_num_list) != (depth := len(layer_node_num_list)):
        found = len(neg_samples_num_list)
        raise user_line().error(f"tdm_sampler: the tree has {depth} layers, but neg_samples_num_list has {found}")
    helper, offsets = LayerHelper("tdm_sampler"), [0, *accumulate(layer_node_num_list)]
    paths = helper.create_parameter(tree_travel_attr, [leaf_node_num, depth], tree_dtype)
    layers = helper.create_parameter(tree_layer_attr, [offsets[-1], 1], tree_dtype)
    results = helper.emit(
        "tdm_sampler",
        {"X": x, "Travel": paths, "Layer": layers},
        ["Out", "Labels", "Mask"],
        neg_samples_num_list=neg_samples_num_list,
        layer_offset_lod=offsets,
        output_positive=output_positive,
        seed=seed,
        dtype=convert_np_dtype_to_dtype_(dtype),
    )
    results = list(map(without_gradient, results))
    if not output_list:
        return tuple(results)
    by_layer = []
    for start, end in pairwise([0, *accumulate(count + bool(output_positive) for count in neg_samples_num_list)]):
        columns = [slice(each, [1], [start], [end]) for each in results]
        by_layer.append([without_gradient(reshape(each, [-1, end - start, 1])) for each in columns])
    return tuple(map(list, zip(*by_layer)))
