"""Naive NumPy versions, for the samples on which Fluid is wrong or leaves the result to chance."""

from itertools import pairwise, product
from typing import Any

import numpy as np

from headrace.graph.core import Array

Sequences = tuple[Array, list[Array]]


def _sequences(given: Sequences) -> list[Array]:
    rows, levels = given
    return [rows[start:stop] for start, stop in pairwise(levels[0])]


def _with_images(x: Array, regions: list[Array]) -> list[tuple[Array, Array]]:
    return [(image, box.astype(float)) for image, boxes in zip(x, regions) for box in boxes]


def _centre_and_size(box: Array) -> tuple[Array, Array]:
    size = box[2:] - box[:2] + 1
    return box[:2] + size / 2, size


def _tent(at: Any, size: int) -> Array:
    """The weight of each pixel in the value interpolated at each place."""
    weights: Array = np.maximum(1 - abs(np.subtract.outer(at, np.arange(size))), 0)
    return weights


def unsuppressed_proposals(
    scores: Array, deltas: Array, info: Array, anchors: Array, variances: Array, *, most: int
) -> tuple[Array, Array, Array]:
    """With no suppression, and the smallest `min_size`."""
    found, ends = [], []
    for table, moves, (height, width, _) in zip(scores, deltas, info):
        for kind, y, x in sorted(np.ndindex(table.shape), key=table.__getitem__, reverse=True)[:most]:
            move = moves[4 * kind : 4 * kind + 4, y, x] * variances[y, x, kind]
            centre, size = _centre_and_size(anchors[y, x, kind])
            centre, size = centre + move[:2] * size, size * np.exp(move[2:])
            box = np.clip([*(centre - size / 2), *(centre + size / 2 - 1)], 0, [width - 1, height - 1] * 2)
            if (box[2:] >= box[:2]).all():
                found.append([*box, table[kind, y, x]])
        ends.append(len(found))
    rows = np.array(found, scores.dtype)
    return rows[:, :4], rows[:, 4:], np.array(ends, np.int64)


def _overlap(a: Array, b: Array) -> float:
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + 1, 0).prod()
    return float(shared / (_centre_and_size(a)[1].prod() + _centre_and_size(b)[1].prod() - shared))


def cascade_labels(
    regions: Sequences, classes: Sequences, crowds: Sequences, objects: Sequences, info: Array, *, units: list[float]
) -> list[Array]:
    """For three classes, with both thresholds at a half."""
    found = []
    for boxes, kinds, is_crowd, truths, (*_, scale) in zip(*map(_sequences, (regions, classes, crowds, objects)), info):
        rows = []
        for number, box in enumerate(boxes):
            if number < len(truths) and is_crowd[number]:
                continue
            unscaled = box if number < len(truths) else box / scale
            overlaps = [_overlap(unscaled, truth) for truth in truths]
            label, targets, weights = 0, np.zeros((3, 4)), np.zeros((3, 4))
            if max(overlaps) >= 0.5:
                nearest = np.argmax(overlaps)
                (centre, size), (goal, goal_size) = _centre_and_size(unscaled), _centre_and_size(truths[nearest])
                label = kinds[nearest].item()
                targets[label], weights[label] = np.r_[(goal - centre) / size, np.log(goal_size / size)] / units, 1
            rows.append((unscaled * scale, [label], targets.ravel(), weights.ravel(), weights.ravel()))
        found += sorted(rows, key=lambda row: row[1] == [0])
    return [np.array(part, "int32" if number == 1 else "float32") for number, part in enumerate(zip(*found))]


def precise_means(
    x: Array, regions: Any, counts: Array | None = None, *, spatial_scale: float, pooled_height: int, pooled_width: int
) -> Array:
    """By the midpoint rule, on a grid fine enough to be exact in float32."""
    boxes = _with_images(x, _sequences(regions) if counts is None else np.split(regions, counts.cumsum()[:-1]))
    out, steps = np.zeros((len(boxes), x.shape[1], pooled_height, pooled_width), x.dtype), np.arange(0.5, 1e4) / 1e4
    for pooled, (image, box) in zip(out, boxes):
        left, top, right, bottom = box * spatial_scale
        for i, j in np.ndindex(pooled.shape[1:]) if right > left and bottom > top else ():
            down = _tent(top + (i + steps) * (bottom - top) / pooled_height, x.shape[2]).mean(0)
            across = _tent(left + (j + steps) * (right - left) / pooled_width, x.shape[3]).mean(0)
            pooled[:, i, j] = down @ image @ across
    return out


def deformed_means(x: Array, regions: Sequences, shifts: Array, **attrs: Any) -> Array:
    """Pairs are (down, across), the reverse of their order in boxes and shifts."""
    bins, extent = np.array([attrs["pooled_height"], attrs["pooled_width"]]), np.array(x.shape[2:])
    channels, groups, each = attrs["output_dim"], attrs["group_size"], attrs["sample_per_part"]
    out = np.zeros((len(shifts), channels, *bins), x.dtype)
    for pooled, moves, (image, box) in zip(out, shifts, _with_images(x, _sequences(regions))):
        start, end = (np.round(box).reshape(2, 2)[:, ::-1] + np.c_[[0, 1]]) * attrs["spatial_scale"] - 0.5
        for channel, i, j in np.ndindex(pooled.shape):
            place, kind = np.array([i, j]), channel * (len(moves) // 2) // channels
            (part_row, part_column), (row, column) = place * attrs["part_size"] // bins, place * groups // bins
            move = moves[[2 * kind + 1, 2 * kind], part_row, part_column] * attrs["trans_std"]
            plane, seen = image[(channel * groups[0] + row) * groups[1] + column], []
            for step in product(np.arange(each) / each, repeat=2):
                at = start + ((place + step) / bins + move) * (end - start)
                if ((at >= -0.5) & (at <= extent - 0.5)).all():
                    down, across = map(_tent, np.clip(at, 0, extent - 1), extent)
                    seen.append(down @ plane @ across)
            pooled[channel, i, j] = sum(seen) / max(len(seen), 1)
    return out
