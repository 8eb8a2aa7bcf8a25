"""Scores of a whole held-out set."""

from collections.abc import Hashable, Iterable, Sequence, Set

import numpy as np

from headrace import fluid
from headrace.extras import library
from headrace.models.data.batches import sequences
from headrace.runtime.scope import Array


def area_under_roc(scores: Array, is_positive: Array) -> float | None:
    """A tie counts as half. There is none if all the labels are alike."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return None
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def f1(found: Set[Hashable], truth: Set[Hashable]) -> float | None:
    return 2 * len(found & truth) / (len(found) + len(truth)) if found or truth else None


def character_error_rate(found: Iterable[str], truth: Sequence[str]) -> float:
    distance = library("rapidfuzz.distance.Levenshtein", "models").distance
    return float(sum(map(distance, found, truth)) / sum(map(len, truth)))


def bleu(found: Sequence[str], truth: Sequence[str], by_characters: bool = False) -> float:
    """From 0 to 100, by sacreBLEU."""
    scorer = library("sacrebleu", "models").BLEU(tokenize="char" if by_characters else None, force=True)
    return float(scorer.corpus_score(found, [truth]).score)


def mean_average_precision(found: Sequence[Array], truth: Sequence[Array], classes: int) -> float:
    """As VOC has had it since 2010, at an overlap of one half.

    For each image, `found` has rows of (class, score, box) and `truth` of (class, is difficult, box). Boxes are in
    fractions of the image's sides.
    """
    with fluid.program_guard(program := fluid.Program(), fluid.Program()):
        both = [fluid.data(name, [None, 6], lod_level=1) for name in ("found", "truth")]
        score = fluid.layers.detection.detection_map(both[0], both[1], classes, -1, 0.5, evaluate_difficult=False)
    feed = {"found": sequences(found, "float32", 6), "truth": sequences(truth, "float32", 6)}
    [value] = fluid.Executor(fluid.CPUPlace()).run(program, feed, [score], scope=fluid.Scope())
    return float(np.asarray(value).item())
