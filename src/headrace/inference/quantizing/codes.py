"""Weights as whole numbers."""

import numpy as np

from headrace.ops.quantization import largest_code
from headrace.runtime.scope import Array


def weight_scales(weights: Array, axis: int | None = None) -> Array:
    """The largest magnitude at each index of `axis`, or of all, with the rank of `weights`. Zeros alone have 1."""
    others = tuple(each for each in range(weights.ndim) if axis is None or each != axis % weights.ndim)
    largest: Array = np.abs(weights).max(others, keepdims=True, initial=0)
    return np.where(largest == 0, np.ones_like(largest), largest)


def weight_codes(weights: Array, scales: Array, bits: int) -> Array:
    """In the type of `weights`. A scale, and anything larger, becomes the largest code."""
    codes: Array = np.round(np.clip(weights / scales, -1, 1) * largest_code(bits))
    return codes
