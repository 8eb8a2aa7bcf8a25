"""Precision against recall, and ROC curves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.extras import library
from headrace.visualdl import arguments
from headrace.visualdl.pictures import Pixels

_SIDE, _MARGIN = 300, 40


class Counts(NamedTuple):
    """The weight of the examples that score at least each of evenly spaced thresholds, from 0 to 1."""

    positives: NDArray[np.float64]
    negatives: NDArray[np.float64]


def count(labels: Any, predictions: Any, num_thresholds: Any, weights: Any) -> Counts:
    size = arguments.whole("num_thresholds", num_thresholds, least=2, most=1 << 20)
    truths, scores = arguments.numbers("labels", labels), arguments.numbers("predictions", predictions)
    masses = arguments.numbers("weights", 1 if weights is None else weights)
    if not np.isin(truths, (0, 1)).all():
        raise arguments.misfit("labels", "all 0 or 1", truths)
    if scores.size != truths.size or not ((scores >= 0) & (scores <= 1)).all():
        raise arguments.misfit("predictions", f"a probability for each of {truths.size} labels", scores)
    if masses.size not in (1, truths.size) or not (np.isfinite(masses) & (masses >= 0)).all():
        raise arguments.misfit("weights", "one number or one for each label, finite and not negative", masses)
    bins = np.floor(scores.ravel() * float(size - 1)).astype(np.intp).clip(max=size - 1)
    totals = (np.bincount(bins, (truths.ravel() == kind) * masses.ravel(), size) for kind in (1, 0))
    return Counts(*(total[::-1].cumsum(dtype=np.float64)[::-1] for total in totals))


def precision_and_recall(counts: Counts) -> NDArray[np.float64]:
    """The rows that TensorBoard expects: true and false positives, true and false negatives, precision, recall."""
    hits, alarms = counts
    precision, recall = _share(hits, hits + alarms), _share(hits, hits[0])
    return np.stack([hits, alarms, alarms[0] - alarms, hits[0] - hits, precision, recall])


def roc(counts: Counts) -> tuple[Pixels, float]:
    """A drawing, since TensorBoard has no tab for the curve, and the area under it."""
    true_rate, false_rate = (np.append(_share(each, each[0]), 0)[::-1] for each in counts)
    area = float(np.diff(false_rate) @ (true_rate[1:] + true_rate[:-1]) / 2)
    near, far = _MARGIN, _MARGIN + _SIDE
    picture = library("PIL.Image", "visualdl").new("RGB", (far + _MARGIN, far + _MARGIN), "white")
    draw = library("PIL.ImageDraw", "visualdl").Draw(picture)
    draw.rectangle([near, near, far, far], outline="black")
    draw.line([near, far, far, near], fill="lightgrey")
    draw.line([(near + x * _SIDE, far - y * _SIDE) for x, y in zip(false_rate, true_rate)], fill="royalblue", width=3)
    for x, y, caption in [
        (near, near - 18, f"true positive rate (area {area:.4f})"),
        (near + _SIDE // 3, far + 6, "false positive rate"),
        (near - 12, near, "1"),
        (near - 12, far + 6, "0"),
        (far - 4, far + 6, "1"),
    ]:
        draw.text((x, y), caption, fill="black")
    return np.asarray(picture), area


def _share(part: NDArray[np.float64], whole: Any) -> NDArray[np.float64]:
    share: NDArray[np.float64] = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return share
