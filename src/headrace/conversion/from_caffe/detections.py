"""The end of SSD's DetectionOutput, from `multiclass_nms`, which tells neither a row's image nor its prior."""

from headrace.conversion.calls import Call, Node, layers
from headrace.conversion.expansions import LOWEST
from headrace.conversion.operands import plain
from headrace.program.desc import OpDesc

_SURE = 1e30


def detections(suppression: OpDesc, boxes: Node, scores: Node, classes: int) -> Call:
    """Caffe's `[1, 1, rows, 7]`, from the operands of the layer's `multiclass_nms2`.

    One more class gives each image a last row. So images can be counted, and no tensor is ever empty.
    """
    given = {name: plain(each.value) for name, each in suppression.attrs.items()}
    others = layers.full_like(layers.slice(scores, [1, 2], [0, 1], [1, 2**31 - 1]), LOWEST)
    found = layers.multiclass_nms(
        boxes,
        layers.concat([scores, layers.pad(others, [0, 0, 0, 0, 1, 0], _SURE)], axis=1),
        keep_top_k=given["keep_top_k"] + 1 if given["keep_top_k"] >= 0 else -1,
        **{
            name: given[name]
            for name in ("score_threshold", "nms_top_k", "nms_threshold", "nms_eta", "background_label")
        },
    )
    rows = layers.reshape(layers.reshape(found, [-1]), [-1, 6])  # which drops the LoD
    label, score, low, high = (
        layers.slice(rows, [1], [start], [end]) for start, end in ((0, 1), (1, 2), (2, 4), (4, 6))
    )
    # The layer took 1 from the far corner of each box that has no area.
    high = layers.elementwise_add(high, _is("less_than", high, low))
    is_last = _is("equal", label, layers.fill_constant([1], "float32", float(classes)))
    is_found = layers.scale(is_last, -1.0, 1.0)
    fields = layers.elementwise_mul(layers.concat([label, score, low, high], axis=1), is_found)
    table = layers.concat(
        [layers.cumsum(is_last, axis=0, exclusive=True), layers.elementwise_sub(fields, is_last)], axis=1
    )
    # The last rows, now all -1, are what Caffe gives if a whole batch has no detection.
    has_none = _is("less_than", layers.reduce_sum(is_found), layers.fill_constant([1], "float32", 1.0))
    is_shown = layers.cast(layers.elementwise_add(layers.reshape(is_found, [-1]), has_none), "bool")
    for node, name in (rows, "rows"), (is_last, "is_last"), (is_found, "is_found"), (table, "table"):
        node.name = name
    return layers.reshape(layers.gather(table, layers.where(is_shown)), [1, 1, -1, 7])


def _is(comparison: str, x: Node, y: Node) -> Call:
    return layers.cast(Call([x, y], function=comparison), "float32")
