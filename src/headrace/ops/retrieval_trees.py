"""Walking and sampling the trees of tree-based retrieval (TDM). Node 0 stands for none."""

from itertools import pairwise

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.random import Key, fold_in
from headrace.ops.attributes import Ints
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.constants import index_type
from headrace.ops.define import operator
from headrace.ops.many_classes import chosen_rows, fine_fractions
from headrace.ops.registry import Randomness
from headrace.ops.samples import Sample, exactly
from headrace.program.desc import VarType
from headrace.sizes import Size

_FIRST_CHILD = 3
"""A node's row holds its item, its layer and its parent before its children."""


_NODES = exactly(
    [[0, 0, 0, 1, 2], [0, 1, 0, 3, 4], [0, 1, 0, 5, 0], [7, 2, 1, 0, 0], [8, 2, 1, 0, 0], [9, 2, 2, 0, 0]], "int32"
)


@operator(
    "X TreeInfo -> Child LeafMask",
    lod_from="X -> Child LeafMask",
    samples=[
        Sample(exactly([[1], [2], [0], [4]], "int32"), _NODES, child_nums=2),
        Sample(exactly([[1, 5], [2, 1]], "int64"), _NODES, child_nums=2, dtype=VarType.INT64),
    ],
    rejects=[
        (Sample(exactly([[6]], "int32"), _NODES, child_nums=2), "the node 6 at [0, 0] is outside [0, 6)"),
        (Sample(exactly([[1]], "int32"), _NODES, child_nums=3), "3 children"),
    ],
)
def tdm_child(x: Value, tree: Value, *, child_nums: int, dtype: int = VarType.INT32) -> tuple[Value, Value]:
    """The children of each node, on a new axis, and whether each stands for an item."""
    fits = child_nums > 0 and g.size_at_least(matrix_size(tree, "TreeInfo", 1), _FIRST_CHILD + child_nums)
    g.require(fits, f"{tree} does not list {child_nums} children for each node")
    nodes = g.checked_index(x, tree.shape[0], "node")
    listed = g.slice_axis(chosen_rows(tree, nodes), -1, _FIRST_CHILD, child_nums)
    is_parent = (g.along_axis(nodes, 0, listed.rank) > 0) & ~g.equal(g.slice_axis(listed, -1, 0, 1), 0)
    children = g.checked_index(g.where(is_parent, listed, 0), tree.shape[0], "child")
    items = g.reshape(chosen_rows(g.slice_axis(tree, 1, 0, 1), children), children.shape)
    return g.cast(children, index_type(dtype)), g.cast(is_parent & ~g.equal(items, 0), index_type(dtype))


def _skip_the_taken(row: int, ranks: Array, places: Array) -> None:
    """Each rank counts among the places that those before it left."""
    for i in range(ranks.shape[1]):
        place = ranks[row, i]
        for earlier in range(i - 1, -1, -1):
            if place >= ranks[row, earlier]:
                place += 1
        places[row, i] = place


def _distinct_places(key: Key, rows: Size, count: int, size: int) -> Value:
    """For each row, `count` of `range(size)` in a random order."""
    left = g.cast(size - g.iota([count], 0), g.FLOAT64)
    ranks = g.cast(fine_fractions(key, (rows, count)) * left, g.INT64)
    return g.routine(_skip_the_taken, [ranks], [(ranks.shape, g.INT64)], items=rows, work=ranks.size * count)[0]


_LEAVES, _PATHS = exactly([[0], [2], [1]], "int32"), exactly([[1, 3], [1, 4], [2, 0]], "int32")
_TREE = _LEAVES, _PATHS, exactly([[1], [2], [3], [4], [5]], "int32")


@operator(
    "X Travel Layer -> Out Labels Mask",
    lod_from="",
    samples=[
        Sample(*_TREE, neg_samples_num_list=[1, 2], layer_offset_lod=[0, 2, 5], seed=3).random(),
        Sample(*_TREE, neg_samples_num_list=[1, 0], layer_offset_lod=[0, 2, 5], dtype=VarType.INT64),
        Sample(*_TREE, neg_samples_num_list=[1, 0], layer_offset_lod=[0, 2, 5], output_positive=False),
    ],
    rejects=[
        (Sample(*_TREE, neg_samples_num_list=[2, 1], layer_offset_lod=[0, 2, 5]), "2 others in a layer of 2"),
        (Sample(*_TREE, neg_samples_num_list=[1, 1], layer_offset_lod=[0, 2, 6]), "layer_offset_lod must"),
        (Sample(_LEAVES + 1, *_TREE[1:], neg_samples_num_list=[1, 1], layer_offset_lod=[0, 2, 5]), "the leaf 3"),
    ],
)
def tdm_sampler(
    x: Value,
    paths: Value,
    layers: Value,
    *,
    neg_samples_num_list: Ints = (),
    layer_offset_lod: Ints = (),
    output_positive: bool = True,
    seed: int = 0,
    dtype: int = VarType.INT32,
    random: Randomness,
) -> tuple[Value, ...]:
    """For each layer on the path to each leaf, that node and distinct others; 1 for the former; and 0 for padding."""
    depth, offsets = len(neg_samples_num_list), layer_offset_lod
    fits = len(offsets) == depth + 1 > 1 and offsets[0] >= 0 and g.size_at_least(layers.size, offsets[-1])
    g.require(fits, f"layer_offset_lod must cut {layers} into {depth} layers, got {list(offsets)}")
    leaves = g.checked_index(g.reshape(x, [x.size]), matrix_size(paths, "Travel", 0), "leaf")
    steps = g.split(
        g.cast(g.take_rows(shaped(paths, "Travel", paths.shape[0], depth), leaves), g.INT64), [1] * depth, 1
    )
    nodes, key, columns = g.cast(g.reshape(layers, [layers.size]), g.INT64), random.fresh(seed), []
    for positive, count, (start, end) in zip(steps, neg_samples_num_list, pairwise(offsets)):
        g.require(0 <= count < end - start, f"cannot find {count} others in a layer of {end - start} nodes")
        # One is drawn to spare, in case the node on the path is among them.
        drawn = chosen_rows(nodes, start + _distinct_places(fold_in(key, start), x.size, count + 1, end - start))
        is_before = g.iota([count], 0) < g.first_true(g.equal(drawn, positive), 1, keep=True)
        others = g.where(is_before, g.slice_axis(drawn, 1, 0, count), g.slice_axis(drawn, 1, 1, count))
        sampled = g.concat([positive, others], 1) if output_positive else others
        is_real = g.broadcast(~g.equal(positive, 0), sampled.shape)
        is_positive = is_real & (g.iota(sampled.shape, 1) < int(output_positive))
        columns.append(
            [g.cast(each, index_type(dtype)) for each in (g.where(is_real, sampled, 0), is_positive, is_real)]
        )
    return tuple(g.concat(parts, 1) for parts in zip(*columns))
