"""Choosing the magnitude that gets the largest code. A low one clips more values, and rounds the rest more finely."""

from collections.abc import Callable

import numpy as np

from headrace.inference.quantizing.calibration import BINS, Calibration, Histogram
from headrace.runtime.scope import Array

_LEVELS = 128
_SHARE_KEPT = 0.9999


def divergence(counts: Array, kept: int, starts: Array) -> float:
    """Kullback and Leibler's, between the bins clipped to the first `kept` and those merged into runs at `starts`."""
    clipped = counts[:kept].astype(np.float64)
    clipped[-1] += counts[kept:].sum()
    is_used = clipped > 0
    levels = np.add.reduceat(counts[:kept], starts) / np.add.reduceat(is_used, starts, dtype=np.intp).clip(1)
    exact, coarse = clipped[is_used], np.repeat(levels, np.diff(starts, append=kept))[is_used]
    exact, coarse = exact / exact.sum(), coarse / coarse.sum()
    return float(exact @ np.log(exact / coarse))


def _without_zeros(histogram: Histogram) -> Array:
    """Zeros are exact under any threshold, and after a ReLU would outweigh all else."""
    counts = histogram.counts.copy()
    counts[0] -= histogram.zeros
    return counts


def _least_divergence(histogram: Histogram) -> float:
    """Values that recur, as a blank background's do, make peaks that only clipping nearly everything would keep sharp.

    So no threshold is tried that clips more than a hundredth of the values.
    """
    counts = _without_zeros(histogram)
    first = max(_LEVELS, _bins_holding(counts, 0.99))
    candidates = [kept for kept in range(first, BINS + 1) if counts[kept - 1]]
    best = min(
        candidates, key=lambda kept: divergence(counts, kept, np.arange(_LEVELS) * kept // _LEVELS), default=BINS
    )
    return float(histogram.edges[best])


def _bins_holding(counts: Array, share: float) -> int:
    return int(np.searchsorted(counts.cumsum(), share * counts.sum())) + 1


def _percentile(histogram: Histogram) -> float:
    return float(histogram.edges[_bins_holding(_without_zeros(histogram), _SHARE_KEPT)])


def _least_squared_error(histogram: Histogram) -> float:
    """Rounding is taken to err evenly within a step."""
    counts, candidates = _without_zeros(histogram), histogram.edges[1:]
    centres = (histogram.edges[:-1] + candidates) / 2
    above = [(counts * centres**power).sum() - (counts * centres**power).cumsum() for power in range(3)]
    clipping = above[2] - 2 * candidates * above[1] + candidates**2 * above[0]
    rounding = counts.cumsum() * (candidates / (_LEVELS - 1)) ** 2 / 12
    return float(candidates[np.argmin(clipping + rounding)])


_FROM_HISTOGRAM: dict[str, Callable[[Histogram], float]] = {
    "kl": _least_divergence,
    "mse": _least_squared_error,
    "percentile": _percentile,
}
METHODS = ("abs_max", *_FROM_HISTOGRAM)
DEFAULT_METHOD = "mse"


def thresholds(calibration: Calibration, method: str) -> dict[str, float]:
    """A variable that was never anything but 0 gets 1."""
    if method == "abs_max":
        return {name: extent.magnitude or 1.0 for name, extent in calibration.extents.items()}
    return {name: _FROM_HISTOGRAM[method](each) or 1.0 for name, each in calibration.histograms().items()}
