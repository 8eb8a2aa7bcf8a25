"""Questions about whole tensors, each answered by one boolean."""

import math

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.binary import equal
from headrace.ops.define import operator
from headrace.ops.requirements import require_alike, require_floats
from headrace.ops.samples import Sample, exactly, floats, ints


def _everywhere(test: Value) -> Value:
    return g.reshape(g.reduce_min(test), (1,))


def _is_finite(x: Value) -> Value:
    return g.absolute(x) < math.inf if x.dtype.kind == "f" else g.full(x.shape, True, g.BOOL)


_SAMPLES = [
    Sample(floats(5, 3)),
    Sample(exactly([1, -np.inf])),
    Sample(exactly([[np.nan], [0.0]], "float64")),
    Sample(ints(3, dtype="int32")),
]


@operator("X -> Out", lod_from="", samples=_SAMPLES)
def isfinite(x: Value) -> Value:
    return _everywhere(_is_finite(x))


@operator("X -> Out", lod_from="", samples=_SAMPLES)
def isinf(x: Value) -> Value:
    return ~_everywhere(_is_finite(x) | ~g.equal(x, x))


@operator("X -> Out", lod_from="", samples=_SAMPLES)
def isnan(x: Value) -> Value:
    return ~_everywhere(g.equal(x, x))


@operator(
    "Input Other -> Out",
    lod_from="",
    samples=[
        Sample(floats(5, 3), floats(5, 3), atol=2),
        Sample(exactly([1, 10]), exactly([1, 11]), rtol=0.095),
        Sample(exactly([1, 11]), exactly([1, 10]), rtol=0.095),
        *(Sample(exactly([1, np.nan]), exactly([1, np.nan]), equal_nan=each) for each in (False, True)),
        *(
            Sample(exactly([each]), exactly([np.inf])).against(lambda x, y: np.isclose(x, y))
            for each in (1, np.inf, -np.inf)
        ),
    ],
    rejects=[(Sample(floats(2), floats(3)), "the same shape"), (Sample(ints(2), ints(2)), "needs floating-point")],
)
def allclose(x: Value, y: Value, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    """`numpy.allclose`."""
    require_floats(x)
    require_alike(x, y)
    close = g.equal(x, y) | (_is_finite(y) & (g.absolute(x - y) <= atol + rtol * g.absolute(y)))
    return _everywhere(close | ~(g.equal(x, x) | g.equal(y, y)) if equal_nan else close)


@operator(
    "X Y -> Out",
    lod_from="",
    samples=[Sample(ints(5, 3), ints(5, 3)), Sample(exactly([[1, 1], [2, 2]]), exactly([1, 2]), axis=0)],
)
def equal_reduce(x: Value, y: Value, *, axis: int = -1) -> Value:
    return _everywhere(equal(x, y, axis=axis))
