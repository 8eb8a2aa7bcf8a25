"""Convolution over trees, as in Mou et al., "Convolutional Neural Networks over Tree Structures" (2016)."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.cells import shaped
from headrace.ops.define import operator
from headrace.ops.requirements import require_unrollable
from headrace.ops.samples import Sample, exactly, floats

_EDGES = exactly([[[1, 2], [1, 3], [2, 5], [1, 4], [5, 6]], [[2, 1], [2, 3], [3, 4], [3, 6], [6, 5]]], "int32")


def _places_among_siblings(parents: Value) -> Value:
    """From 0 for the first edge of a parent to 1 for its last. An only child is in the middle."""
    batch, edges = parents.shape
    are_siblings = g.equal(g.reshape(parents, (batch, edges, 1)), g.reshape(parents, (batch, 1, edges)))
    is_elder = are_siblings & (g.iota(are_siblings.shape, 2) < g.iota(are_siblings.shape, 1))
    elders, family = (g.reduce_sum(g.cast(each, g.FLOAT64), [2]) for each in (is_elder, are_siblings))
    return g.where(family > 1, elders / (family - 1), 0.5)


@operator(
    "NodesVector EdgeSet Filter -> Out",
    gradient="EdgeSet Filter NodesVector Out@GRAD -> Filter@GRAD NodesVector@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 6, 4), _EDGES, floats(4, 3, 1, 1), max_depth=3),
        Sample(floats(2, 6, 4), _EDGES, floats(4, 3, 5, 2), max_depth=1).against(
            lambda x, edges, filters: np.tensordot(x, filters[:, 2], 1)
        ),
    ],
    rejects=[
        (Sample(floats(2, 5, 4), _EDGES, floats(4, 3, 5, 2)), "the node 6 at [0, 4, 1] is outside [0, 6)"),
        (Sample(floats(2, 6, 4), _EDGES, floats(3, 3, 5, 2)), "Filter must have the shape [4, 3, 5, 2]"),
        (Sample(floats(2, 6, 4), _EDGES, floats(4, 3, 5, 2), max_depth=2**24), "max_depth may be at most 1000"),
    ],
)
def tree_conv(x: Value, edges: Value, filters: Value, *, max_depth: int = 2) -> Value:
    """Each node sees `max_depth` levels from itself down, through a mix of left, right and top weights.

    Edges are (parent, child). Nodes count from 1, and an edge with a 0 is padding.
    """
    fits = (x.rank, edges.rank, filters.rank) == (3, 3, 4) and max_depth > 0
    g.require(fits, "needs nodes and edges with 3 axes, filters with 4, and a positive max_depth")
    require_unrollable("max_depth", max_depth)
    (batch, nodes, width), count = x.shape, edges.shape[1]
    edges = g.checked_index(shaped(edges, "EdgeSet", batch, count, 2), nodes + 1, "node")
    parents, children = (g.reshape(each, (batch, count, 1, 1)) - 1 for each in g.split(edges, [1, 1], 2))
    is_real, x = (parents >= 0) & (children >= 0), g.along_axis(x, 0, 4)
    place = g.along_axis(g.cast(_places_among_siblings(g.reshape(parents, (batch, count))), x.dtype), 0, 4)

    gathered = g.full((batch, nodes, width, 3), 0, x.dtype)
    for depth in range(max_depth - 1, 0, -1):
        low = depth / max_depth
        shares = g.concat([low * place, low * (1 - low * place), g.full(place.shape, 1 - low, x.dtype)], 3)
        rising = g.gather(gathered, children, 1) + g.gather(x, children, 1) * shares
        gathered = g.scatter(g.where(is_real, rising, 0), parents, 1, nodes)
    in_tree = g.along_axis(g.iota([nodes], 0), 1, 4) <= g.reduce_sum(g.cast(is_real, g.INT64), [1], keep=True)
    patches = g.where(in_tree, gathered + x * g.constant([0, 0, 1], x.dtype), 0)
    return g.contract("bnfs,fsok->bnok", patches, shaped(filters, "Filter", width, 3, *filters.shape[2:]))
