"""References for the transcendental functions, and arguments that span their ranges."""

import math
from functools import cache

import numpy as np

WIDE = np.longdouble
"""Where it is only float64, the reference has an error of its own, of less than 1 ulp."""


def _erf(x):
    """By its series of positive terms, since NumPy has none."""
    x = np.clip(x, -6.5, 6.5)
    total = np.ones_like(x)
    for odd in range(301, 1, -2):
        total = 1 + total * 2 * x * x / odd
    return x * total * np.exp(-x * x) / np.sqrt(np.arctan(WIDE(1)))


EXACT = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "sin": np.sin, "cos": np.cos}
EXACT["erf"] = _erf if np.finfo(WIDE).nmant > 52 else np.vectorize(math.erf)


@cache
def arguments(dtype):
    """Shuffled, so that a vector holds values of every kind. None is denormal."""
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    lowest, highest = math.log(limits.tiny), math.log(limits.max)
    quarter_turns = np.concatenate([np.arange(1, 3000), random.integers(1, 700_000, 10_000)]) * (math.pi / 2)
    edges = np.array([1, 0.625, math.sqrt(0.5), math.sqrt(2), 2**20, -lowest, highest], dtype)
    magnitudes = [
        np.exp(random.uniform(lowest + 1, highest - 1, 20_000)),
        np.exp(random.uniform(-20, 15, 20_000)),
        random.uniform(0, 1.5, 30_000),
        random.uniform(0, 7, 20_000),
        random.uniform(0, 1.1 * highest, 10_000),
        quarter_turns,
        *(edges + steps * np.spacing(edges) for steps in range(-20, 21)),
        [0, limits.tiny, limits.max, math.inf, math.nan],
    ]
    x = np.concatenate(magnitudes).astype(dtype)
    return random.permutation(np.concatenate([x, -x]))


@cache
def _exact(name, dtype):
    with np.errstate(all="ignore"):
        exact = EXACT[name](arguments(dtype).astype(WIDE))
        rounded = exact.astype(dtype)
    return exact, np.where(np.abs(rounded) < np.finfo(dtype).tiny, np.copysign(0, rounded), rounded)


def worst_ulps(name, got):
    """Of the results for `arguments`. NaN, infinities and zeros must be exact, and denormals flushed."""
    exact, rounded = _exact(name, got.dtype.name)
    is_plain, is_number = np.isfinite(rounded) & (rounded != 0), ~np.isnan(rounded)
    np.testing.assert_array_equal(got[~is_plain], rounded[~is_plain], err_msg=name)
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(rounded[is_number]), err_msg=name)
    return np.max(np.abs(got[is_plain] - exact[is_plain]) / np.spacing(np.abs(rounded[is_plain])))
