"""Feature pyramids: gathering the proposals of all levels, and sending each region to the level that suits its size."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.detection.boxes import areas, columns
from headrace.ops.regions.batches import column, flat, per_image, select, table_of
from headrace.ops.regions.scenes import REGIONS
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.values import Ragged, offsets_from
from headrace.sizes import smallest

_MOST_LEVELS = 64
_LEVELS = {"min_level": 2, "max_level": 5, "refer_level": 4, "refer_scale": 16}


@operator(
    "FpnRois -> MultiFpnRois[] RestoreIndex",
    samples=[
        Sample(REGIONS, **_LEVELS),
        Sample(ragged([1, 2], exactly([[0, 0, 15, 15], [9, 9, 1, 1], [0, 0, 7, 7]])), **_LEVELS),
    ],
    rejects=[(Sample(REGIONS, **_LEVELS | {"max_level": 1}), "needs 1 to 64 levels, got 2 to 1")],
)
def distribute_fpn_proposals(
    regions: Ragged, *, min_level: int, max_level: int, refer_level: int, refer_scale: int
) -> tuple[list[Ragged], Value]:
    """The regions of each level, which goes up as their side doubles; and where each is once the levels are joined."""
    fits = 0 <= max_level - min_level < _MOST_LEVELS
    g.require(fits, f"needs 1 to {_MOST_LEVELS} levels, got {min_level} to {max_level}")
    g.require(refer_scale > 0, f"refer_scale must be positive, got {refer_scale}")
    boxes = table_of(regions.values, 4, "regions")
    left, top, right, bottom = columns(boxes)
    sides = g.where((right >= left) & (bottom >= top), g.sqrt(areas(boxes, pixels=True)), 0) / refer_scale + 1e-6
    count, steps = boxes.shape[0], range(max_level - min_level + 1)
    levels = g.full([count], 0, g.INT64)
    for step in steps[1:]:  # comparing is exact at the powers of two, where a logarithm is not
        levels = g.where(sides >= 2.0 ** min(min_level + step - refer_level, 100), step, levels)

    chosen = [select(regions, g.equal(levels, step)) for step in steps]
    order = g.reshape(g.concat([each.values for each in chosen], 0), (count,))
    places = g.scatter_rows(g.cast(g.iota([count], 0), g.INT32), order, count)
    return [each.holding(g.take_rows(boxes, each.values)) for each in chosen], column(places)


_PROPOSALS = [REGIONS, ragged([1, 2], floats(3, 4, high=30))]
_SCORES = [ragged([6, 4], floats(10, 1)), ragged([1, 2], floats(3, 1))]


@operator(
    "MultiLevelRois[] MultiLevelScores[] -> FpnRois",
    samples=[Sample(_PROPOSALS, _SCORES, post_nms_topN=7), Sample(_PROPOSALS, _SCORES, post_nms_topN=100)],
    rejects=[
        (Sample(_PROPOSALS, _SCORES[::-1], post_nms_topN=7), "needs a score for each region of each level"),
        (Sample(_PROPOSALS, _SCORES, post_nms_topN=-1), "post_nms_top_n must not be negative"),
    ],
)
def collect_fpn_proposals(levels: list[Ragged], scores: list[Value], *, post_nms_topN: int) -> Ragged:
    """The best regions of the whole batch, by image and then best first."""
    g.require(post_nms_topN >= 0, f"post_nms_top_n must not be negative, got {post_nms_topN}")
    tables, images = [table_of(each.values, 4, "regions") for each in levels], levels[0].count
    fits = len(tables) == len(scores) and all(g.sizes_equal(a.shape[0], b.size) for a, b in zip(tables, scores))
    g.require(fits, "needs a score for each region of each level")
    owners = g.concat([per_image(each, images, "regions").owners for each in levels], 0)
    joined = g.concat([flat(each) for each in scores], 0)
    top = g.arg_top(joined, smallest(joined.size, post_nms_topN))
    owners = g.take_rows(owners, top)
    rows = g.take_rows(top, g.arg_top(-owners, top.size))
    lengths = g.scatter_rows(g.full(owners.shape, 1, g.INT64), owners, images)
    return Ragged(g.take_rows(g.concat(tables, 0), rows), (offsets_from(lengths),))
