"""The forks' layers as plain loops in float64. Each takes the bottoms, and then the layer's blobs."""

from itertools import product

import numpy as np


def normalize(x, scale, axes):
    return x / np.sqrt((x * x).sum(axes, keepdims=True) + 1e-10) * np.reshape(scale, (-1, 1, 1))


def batch_normalized(x, scale, shift, mean=None, variance=None, eps=1e-9):
    if mean is None:
        mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    return (x - mean) / np.sqrt(variance + eps) * scale + shift


def unpooled(x, mask, height, width):
    out = np.zeros((*x.shape[:2], height, width))
    for at in np.ndindex(x.shape):
        out[at[:2] + divmod(int(mask[at]), width)] = x[at]
    return out


def interpolated(x, height, width):
    for axis, size in (2, height), (3, width):
        old = np.arange(x.shape[axis])
        x = np.apply_along_axis(lambda line, old=old, n=size: np.interp(np.linspace(0, old[-1], n), old, line), axis, x)
    return x


def roi_pooled(x, regions, bins, scale):
    out = np.zeros((len(regions), x.shape[1], *bins))
    for number, (image, *corners) in enumerate(regions):
        left, top, right, bottom = np.floor(np.array(corners) * scale + 0.5).astype(int)
        for place in np.ndindex(bins):
            spans = []
            for start, end, at, count in zip((top, left), (bottom, right), place, bins):
                size = max(end - start + 1, 1)
                spans.append(slice(max(start + at * size // count, 0), max(start - -(at + 1) * size // count, 0)))
            window = x[int(image), :, spans[0], spans[1]]
            out[number, :, place[0], place[1]] = window.max((1, 2)) if window.size else 0
    return out


def priors(cells, image, sizes, steps, offset=0.5):
    """`sizes` are widths and heights; the other pairs have the height first."""
    boxes = []
    for row, column, (width, height) in product(range(cells[0]), range(cells[1]), sizes):
        x, y = (column + offset) * steps[1], (row + offset) * steps[0]
        boxes.append(np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) / (image[::-1] * 2))
    return np.ravel(boxes)


def _decoded(delta, prior, code):
    size = prior[2:] - prior[:2]
    if code != "CENTER_SIZE":
        return prior + delta * (np.tile(size, 2) if code == "CORNER_SIZE" else 1)
    centre, half = prior[:2] + size / 2 + delta[:2] * size, np.exp(delta[2:]) * size / 2
    return np.concatenate([centre - half, centre + half])


def _overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    return 0 if min(sides) <= 0 else sides.prod() / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - sides.prod())


def detections(deltas, scores, priors, code, encoded, background, threshold, eta, top_k, keep):
    """`deltas[image, prior, class or 0]` and `scores[image, prior, class]`. The least score is 0.3."""
    corners, variances = priors.reshape(2, -1, 4)
    rows = []
    for image in range(len(scores)):
        found = []
        for label in (each for each in range(scores.shape[2]) if each != background):
            kept, limit, own = [], threshold, scores[image, :, label]
            for at in [at for at in np.argsort(-own) if own[at] > 0.3][:top_k]:
                delta = deltas[image, at, label % deltas.shape[2]] * (1 if encoded else variances[at])
                box = _decoded(delta, corners[at], code)
                if all(_overlap(box, other) <= limit for other in kept):
                    kept.append(box)
                    found.append([image, label, own[at], *box])
                    limit *= eta if limit > 0.5 else 1
        rows += sorted(sorted(found, key=lambda row: -row[2])[:keep], key=lambda row: row[1])
    return np.array(rows)[np.newaxis, np.newaxis]


def smooth_l1(x, y, inside=1, outside=1, sigma=1):
    gap = np.abs((x - y) * inside)
    return (np.where(gap < sigma**-2, (sigma * gap) ** 2 / 2, gap - sigma**-2 / 2) * outside).sum() / len(x)
