"""Run a script with Fluid's wrong gradient of `pad`, so that the rest of a recording that holds it can be checked.

headrace run .ci/with_pad_bug.py SCRIPT [ARGUMENT...]
"""

import os
import runpy
import sys
import tempfile

import numpy as np

from headrace import graph as g
from headrace.ops.attributes import Ints
from headrace.ops.indexing import pad

VECTOR = 8


def positions_read(padded, befores, afters):
    """Fluid reads a vector's worth at once, even across the end of a row, unless that would pass the padding too."""
    shape = np.subtract(padded, befores) - afters
    flat = np.arange(shape.prod())
    right = np.ravel_multi_index(np.add(np.unravel_index(flat, shape), np.vstack(befores)), padded)
    first = flat - flat % VECTOR
    is_at_once = first + VECTOR <= flat.size
    for axis, after in enumerate(afters):
        stride = shape[axis + 1 :].prod()
        is_at_once &= first % (shape[axis] * stride) + VECTOR <= (shape[axis] + after) * stride
    return np.where(is_at_once, right[first] + flat - first, right), shape.tolist()


@pad.gradient
def wrong_gradient(cotangent: g.Value, *, paddings: Ints) -> g.Value:
    assert not any(paddings[:2]), "the batch is not padded"
    batch, *image = cotangent.shape
    positions, shape = positions_read(image, paddings[2::2], paddings[3::2])
    index = g.broadcast(g.constant(positions, g.INT64), (batch, positions.size))
    return g.reshape(g.gather(g.reshape(cotangent, (batch, -1)), index, 1), (batch, *shape))


del sys.argv[0]
with tempfile.TemporaryDirectory() as os.environ["HEADRACE_CACHE_DIR"]:  # no other run may find these plans
    runpy.run_path(sys.argv[0], run_name="__main__")
