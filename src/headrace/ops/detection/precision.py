"""Mean average precision, as in PASCAL VOC. It is a cold metric, and runs on NumPy.

Its state is the number of objects of each class, and two lists with a sequence for each class: rows of (score, whether
that detection was right), and rows of (score, whether it was wrong).
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.detection.examples import some_boxes
from headrace.ops.gradients import attribute
from headrace.ops.samples import Cut, Sample, exactly, int32s, ragged
from headrace.ops.spans import sequences_in, tensor
from headrace.ops.values import Ragged
from headrace.program.desc import OpDesc
from headrace.sizes import Size

_IGNORED = -1
_COLUMNS = 6


def first_state(op: OpDesc, name: str) -> tuple[Array, list[Array]] | None:
    """The rows and offsets that a state of `op` starts from, since Fluid's startup programs set none."""
    slots = [slot for slot in ("PosCount", "TruePos", "FalsePos") if name in op.inputs.get(slot, ())]
    if op.type != "detection_map" or not slots:
        return None
    classes = max(attribute(op, "class_num"), 0)
    if slots == ["PosCount"]:
        return np.zeros((classes, 1), np.int32), []
    return np.zeros((0, 2), np.float32), [np.zeros(classes + 1, np.int64)]


def _overlaps(found: Array, wanted: Array) -> Array:
    found = found.clip(0, 1)[:, None]
    sides = np.minimum(found[..., 2:], wanted[:, 2:]) - np.maximum(found[..., :2], wanted[:, :2])
    shared = sides.clip(0).prod(-1)
    both = (found[..., 2:] - found[..., :2]).prod(-1) + (wanted[:, 2:] - wanted[:, :2]).prod(-1)
    return np.asarray(np.divide(shared, both - shared, out=np.zeros_like(shared), where=shared > 0))


def _verdicts(found: Array, objects: Array, counted: Array, threshold: float) -> Array:
    """For the detections of one image, best first: 1 if right, 0 if wrong, and -1 if its object is not counted."""
    verdicts = np.zeros(len(found))
    if len(objects):
        overlaps = np.where(found[:, :1] == objects[:, 0], _overlaps(found[:, 2:], objects[:, -4:]), -np.inf)
        hits = np.flatnonzero(overlaps.max(1) > threshold)
        nearest = overlaps[hits].argmax(1)
        verdicts[hits[np.unique(nearest, return_index=True)[1]]] = 1
        verdicts[hits[~counted[nearest]]] = _IGNORED
    return verdicts


def _average_precision(judged: Array, objects: int, ap_type: str) -> float:
    right = judged[np.argsort(-judged[:, 0], kind="stable"), 1]
    so_far = right.cumsum(dtype=np.float64)
    precisions = so_far / np.arange(1, len(right) + 1)
    if ap_type == "integral":
        return float(precisions @ right / objects)
    # Fluid compares a float32 recall, so 7 of 10 falls short of 0.7.
    recalls = (so_far / objects).astype(np.float32).astype(np.float64)
    return float(np.mean([precisions[recalls >= tenths / 10].max(initial=0) for tenths in range(11)]))


def _judge(
    found: Array, found_offsets: Array, objects: Array, object_offsets: Array, counted: Array, threshold: float
) -> Iterator[Array]:
    """For each image, rows of (class, score, whether right)."""
    for (start, end), (first, last) in zip(pairwise(found_offsets), pairwise(object_offsets)):
        ranked = found[start:end][np.argsort(-found[start:end, 1], kind="stable")]
        verdicts = _verdicts(ranked, objects[first:last], counted[first:last], threshold)
        yield np.column_stack([ranked[:, :2], verdicts])[verdicts != _IGNORED]


@g.host_function
def _evaluate(
    found: Array,
    found_offsets: Array,
    objects: Array,
    object_offsets: Array,
    has_state: Array,
    counts: Array,
    history: Array,
    history_classes: Array,
    *,
    threshold: float,
    evaluate_difficult: bool,
    ap_type: str,
) -> list[Array]:
    totals, judged = Counter[int](), [np.zeros((0, 3))]
    if has_state.any():
        totals.update(dict(enumerate(counts.ravel().tolist())))
        judged.append(np.column_stack([history_classes, history]))
    counted = np.full(len(objects), True) if evaluate_difficult or objects.shape[1] == 5 else objects[:, 1] == 0
    totals.update(objects[counted, 0].astype(np.int64).tolist())
    if found.shape[1] == _COLUMNS:
        judged += _judge(found, found_offsets, objects, object_offsets, counted, threshold)
    rows = np.concatenate(judged)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    of_class = {label: rows[slice(*rows[:, 0].searchsorted([label, label + 1])), 1:] for label in +totals}
    precisions = [_average_precision(each, totals[label], ap_type) for label, each in of_class.items()]
    offsets = rows[:, 0].searchsorted(np.arange(counts.size + 1))
    return [
        np.array([[totals[label]] for label in range(counts.size)]),
        rows[offsets[0] : offsets[-1], 1:],
        offsets - offsets[0],
        np.array([np.mean(precisions) if precisions else 0]),
    ]


def _checked_offsets(detections: Ragged, images: Size) -> Value:
    """The sizes may come from suppression, which gives `[[-1]]` for a batch with no detections."""
    (rows, width), offsets = (g.as_value(size, g.INT64) for size in detections.values.shape), detections.offsets
    valid = g.equal(width, _COLUMNS) & g.equal(g.as_value(detections.count, g.INT64), images)
    message = "DetectRes needs rows of (class, score, box) for each of the {0} images, got {1} sequences of width {2}"
    sizes = images, detections.count, detections.values.shape[1]
    return g.check(offsets, valid | g.equal(rows * width, 1), message, *sizes)


def _scene(difficult: bool = True) -> tuple[Cut, Cut]:
    """Two detections near each object, some of them of the wrong class."""
    random, boxes = np.random.RandomState(0), some_boxes(12) * 1.3 - 0.1
    labels = np.arange(12)[:, None] % 3
    objects = np.hstack([labels, *([random.rand(12, 1) < 0.3] if difficult else []), boxes])
    guesses = np.where(random.rand(24, 1) < 0.2, 3, labels.repeat(2, 0))
    found = np.hstack(
        [guesses, np.sort(random.rand(24, 1), 0)[::-1], boxes.repeat(2, 0) + random.normal(0, 0.05, (24, 4))]
    )
    return ragged([10, 14, 0], exactly(found)), ragged([5, 6, 1], exactly(objects))


_EARLIER = (
    exactly([[2], [0], [1], [0], [3]], "int32"),
    *(ragged([2, 0, 1, 0, 0], exactly([[0.9, right], [0.5, 1 - right], [0.7, right]])) for right in (1, 0)),
)


@operator(
    "DetectRes Label HasState? PosCount? TruePos? FalsePos? -> AccumPosCount AccumTruePos AccumFalsePos MAP",
    ignores="background_label",
    samples=[
        Sample(*_scene(), int32s(1), *_EARLIER, class_num=5, evaluate_difficult=False),
        Sample(*_scene(), int32s(0), *_EARLIER, class_num=5, ap_type="11point"),
        Sample(*_scene(difficult=False), class_num=4, overlap_threshold=0.3),
    ],
    rejects=[
        (Sample(*_scene(), class_num=4, ap_type="all"), "must be integral or 11point"),
        (Sample(ragged([1], exactly([[0] * 6])), _scene()[1], class_num=4), "for each of the 3 images, got 1"),
        (Sample(_scene()[0], ragged([1], exactly([[0] * 4])), class_num=4), "Label needs rows of"),
        (Sample(*_scene(), int32s(1), *_EARLIER, class_num=4), "the state is not for 4 classes"),
    ],
)
def detection_map(
    detections: Ragged,
    objects: Ragged,
    has_state: Value | None,
    counts: Value | None,
    right: Value | Ragged | None,
    wrong: Value | Ragged | None,
    *,
    class_num: int,
    overlap_threshold: float = 0.5,
    evaluate_difficult: bool = True,
    ap_type: str = "integral",
) -> tuple[Value, Ragged, Ragged, Value]:
    """The mean is over the classes that have objects. `wrong` follows from `right`."""
    g.require(ap_type in ("integral", "11point"), f"ap_version must be integral or 11point, got {ap_type!r}")
    g.require(class_num > 0, f"class_num must be positive, got {class_num}")
    found, labelled = detections.values, objects.values
    g.require(found.rank == 2 and found.dtype.kind == "f", f"DetectRes needs rows of (class, score, box), got {found}")
    fits = labelled.rank == 2 and g.size_at_least(labelled.shape[1], 5) and g.size_at_least(6, labelled.shape[1])
    g.require(fits, f"Label needs rows of (class, box) or of (class, difficult, box), got {labelled}")
    # While a Program is built, a state has no declared shape.
    if has_state is None or counts is None or right is None or not tensor(right).rank:
        state = [g.full(shape, 0, g.INT32) for shape in ((1,), (class_num, 1), (0, 2), (0,))]
    else:
        right = sequences_in(right, "TruePos")
        fits = g.sizes_equal(right.count, class_num) and g.sizes_equal(counts.size, class_num)
        fits = fits and g.shapes_equal(right.values.shape[1:], (2,))
        g.require(fits, f"the state is not for {class_num} classes: got {counts} and {right.values}")
        state = [has_state, counts, right.values, right.owners]
    counts, history, offsets, mean = g.host_call(
        _evaluate,
        [found, _checked_offsets(detections, objects.count), labelled, objects.offsets, *state],
        [((class_num, 1), g.INT32), ((None, 2), found.dtype), ((class_num + 1,), g.INT64), ((1,), found.dtype)],
        threshold=overlap_threshold,
        evaluate_difficult=evaluate_difficult,
        ap_type=ap_type,
    )
    opposite = g.where(g.iota([2], 0) > 0, 1 - history, history)
    return counts, Ragged(history, (offsets,)), Ragged(opposite, (offsets,)), mean
