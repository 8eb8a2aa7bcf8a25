"""First values for parameters."""

import math

import numpy as np

from headrace.caffe.blobs import FLOAT, Shape
from headrace.graph import require
from headrace.program.caffe.schema import Message, enum_name
from headrace.runtime.scope import Array


def filled(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    """Raises OperandError for a filler that does not exist or does not suit."""
    require(filler.type in _FILLERS, f"there is no filler {filler.type!r}, only {', '.join(_FILLERS)}")
    require(filler.sparse == -1 or filler.type == "gaussian", "only the gaussian filler can be sparse")
    return np.asarray(_FILLERS[filler.type](filler, shape, random), FLOAT)


def _constant(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    return np.full(shape, filler.value, FLOAT)


def _between(low: float, high: float, shape: Shape, random: np.random.Generator) -> Array:
    values = random.random(shape, np.float32)
    values *= high - low
    values += low
    return values


def _uniform(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    return _between(filler.min, filler.max, shape, random)


def _gaussian(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    values = random.standard_normal(shape, np.float32)
    values *= filler.std
    values += filler.mean
    return values if filler.sparse < 0 else values * (random.random(shape) < filler.sparse / (*shape, 1)[0])


def _positive_unitball(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    values = random.random(shape, np.float32)
    return np.asarray(values / values.sum(tuple(range(1, len(shape))), keepdims=True))


def _fan(filler: Message, shape: Shape) -> float:
    fan_in, fan_out = (math.prod(shape) / max(size, 1) for size in (*shape, 1, 1)[:2])
    return {"FAN_IN": fan_in, "FAN_OUT": fan_out}.get(enum_name(filler, "variance_norm"), (fan_in + fan_out) / 2) or 1


def _xavier(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    bound = math.sqrt(3 / _fan(filler, shape))
    return _between(-bound, bound, shape, random)


def _msra(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    return random.standard_normal(shape, np.float32) * math.sqrt(2 / _fan(filler, shape))


def _bilinear(filler: Message, shape: Shape, random: np.random.Generator) -> Array:
    require(len(shape) == 4 and shape[2] == shape[3], f"the bilinear filler needs square filters, got {list(shape)}")
    factor = (shape[3] + 1) // 2
    ramp = 1 - np.abs(np.arange(shape[3]) - (2 * factor - 1 - factor % 2) / 2) / factor
    return np.broadcast_to(np.outer(ramp, ramp), shape).copy()


_FILLERS = {
    "constant": _constant,
    "gaussian": _gaussian,
    "uniform": _uniform,
    "positive_unitball": _positive_unitball,
    "xavier": _xavier,
    "msra": _msra,
    "bilinear": _bilinear,
}
