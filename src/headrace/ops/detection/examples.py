"""Boxes for the operators' samples."""

import numpy as np

from headrace.graph.core import Array


def some_boxes(*shape: int, seed: int = 0, scale: float = 1) -> Array:
    """Boxes in a square of side `scale`, of which many overlap."""
    random = np.random.RandomState(seed)
    centres, halves = random.uniform(0.3, 0.7, (*shape, 2)), random.uniform(0.05, 0.3, (*shape, 2))
    return (np.concatenate([centres - halves, centres + halves], -1) * scale).astype("float32")


def some_polygons(*shape: int, corners: int) -> Array:
    """Polygons whose sides do not cross, and of which many are not convex."""
    random = np.random.RandomState(corners)
    angles = (np.arange(corners) + random.uniform(0, 0.9, (*shape, corners))) * 2 * np.pi / corners
    rays = np.stack([np.cos(angles), np.sin(angles)], -1) * random.uniform(1, 3, (*shape, corners, 1))
    return np.asarray(random.uniform(3, 5, (*shape, 1, 2)) + rays, "float32").reshape(*shape, 2 * corners)
