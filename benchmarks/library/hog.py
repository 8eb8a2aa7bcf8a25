"""Sliding windows over a pyramid of histograms of oriented gradients, with Felzenszwalb's compact normalization.

OpenCV 5 has no HOG, and scikit-image's is too slow for thousands of pyramids.
"""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scene_sets import SIDE

CELL = 4
DIRECTIONS = 18
LEVELS = (30, 25, 21, 18, 15, 12, 10)  # the image's side, in cells
WINDOW_AREA = 36  # in cells, without the margin of one cell that lets a window see the object's outline


def describe_level(image, cells):
    """Features of an image's cells and of a margin of one cell around them, as rows."""
    side = cells * CELL
    level = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if side < SIDE else cv2.INTER_LINEAR)
    dx, dy = (cv2.Sobel(level, cv2.CV_32F, *axis, ksize=1) for axis in ((1, 0), (0, 1)))
    magnitudes, angles = cv2.cartToPolar(dx, dy)
    strongest = magnitudes.argmax(axis=2).ravel() + 3 * np.arange(side * side)  # of the three colours
    magnitude, position = magnitudes.ravel()[strongest], angles.ravel()[strongest] * (DIRECTIONS / (2 * np.pi))
    lower, upper_share = position.astype(int), position % 1
    votes = np.zeros((side * side, DIRECTIONS), np.float32)
    votes[np.arange(side * side), lower % DIRECTIONS] = magnitude * (1 - upper_share)
    votes[np.arange(side * side), (lower + 1) % DIRECTIONS] = magnitude * upper_share
    pooled_rows = pooling(cells) @ votes.reshape(side, -1)
    signed = pooling(cells) @ pooled_rows.reshape(-1, side, DIRECTIONS)
    unsigned = signed[..., : DIRECTIONS // 2] + signed[..., DIRECTIONS // 2 :]
    energy = (unsigned**2).sum(axis=2, keepdims=True)
    norms = np.sqrt(energy[1:, 1:] + energy[1:, :-1] + energy[:-1, 1:] + energy[:-1, :-1] + 100)
    histograms = np.concatenate([signed, unsigned], axis=2)[1:-1, 1:-1]
    blocks = (norms[1:, 1:], norms[1:, :-1], norms[:-1, 1:], norms[:-1, :-1])
    return sum(np.minimum(histograms / norm, 0.2) for norm in blocks).reshape(-1, histograms.shape[2])


@cache
def pooling(cells):
    """The bilinear share that each cell, with two more on either side, takes of each pixel along an axis."""
    distances = np.arange(-2, cells + 2)[:, None] + 0.5 - (np.arange(cells * CELL) + 0.5) / CELL
    return (1 - abs(distances)).clip(0).astype(np.float32)


def describe(image):
    return np.concatenate([describe_level(image, cells) for cells in LEVELS])


class Windows:
    """Every place of a window of one shape: its box as fractions of the image, and its rows of `describe`."""

    def __init__(self, width_over_height):
        width, height = (round((WINDOW_AREA * width_over_height**power) ** 0.5) for power in (1, -1))
        rows, boxes, first_row = [], [], 0
        for cells in LEVELS:
            grid = first_row + np.arange((cells + 2) ** 2).reshape(cells + 2, -1)
            first_row += grid.size
            if cells >= max(width, height):
                places = sliding_window_view(grid, (height + 2, width + 2))
                top, left = np.indices(places.shape[:2]).reshape(2, -1)
                rows.append(places.reshape(len(top), -1))
                boxes.append(np.stack([left, top, left + width, top + height], axis=1) / cells)
        self.rows, self.boxes = np.concatenate(rows), np.concatenate(boxes)
        self.cells = self.rows.shape[1]
        self.responses = self.rows * self.cells + np.arange(self.cells)

    def features(self, pyramid, chosen):
        return pyramid[self.rows[chosen]].reshape(len(chosen), self.cells * pyramid.shape[1])

    def scores(self, pyramid, model):
        # Overlapping windows share cells, so multiplying first saves copying each window out.
        responses = pyramid @ model.coef_.reshape(self.cells, -1).T
        return responses.take(self.responses).sum(axis=1) + model.intercept_
