"""Random whole numbers and permutations."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array, Operand
from headrace.graph.random import Key, fold_in, random_bits
from headrace.ops.attributes import Longs
from headrace.ops.constants import checked_shape, index_type
from headrace.ops.define import operator
from headrace.ops.random import key_for
from headrace.ops.registry import Randomness
from headrace.ops.samples import Sample
from headrace.ops.size_inputs import Parts, sizes
from headrace.program.desc import VarType
from headrace.sizes import Shape


def _below(key: Key, shape: Shape, limit: Operand) -> Value:
    """From 63 bits, so that the remainder favours no number by more than a part in 2**31."""
    high, low = (g.cast(random_bits(fold_in(key, half), shape), g.INT64) for half in (0, 1))
    return g.fmod((high >> 1) * 2**32 + low, limit)


@operator(
    "ShapeTensor? ShapeTensorList[]? -> Out",
    lod_from="",
    samples=[
        Sample(shape=(2, 3), low=-4, high=9).random(),
        Sample(np.array([3, 2]), low=5, high=6, dtype=VarType.INT32),
    ],
    rejects=[
        (Sample(shape=(2,), low=3, high=3), "low must be below high"),
        (Sample(shape=(2,), low=0, high=3, dtype=VarType.FP32), "int32 or int64"),
    ],
)
def randint(
    whole: Value | None,
    parts: Parts,
    *,
    shape: Longs = (),
    low: int,
    high: int,
    dtype: int = VarType.INT64,
    seed: int = 0,
    random: Randomness,
) -> Value:
    g.require(low < high, f"low must be below high, got {low} and {high}")
    drawn = _below(key_for(random, seed), checked_shape(tuple(sizes(shape, whole, parts))), high - low)
    return g.cast(drawn + low, index_type(dtype))


def _shuffle(_: int, swaps: Array, order: Array) -> None:
    for i in range(len(order)):
        order[i] = order[swaps[i]]
        order[swaps[i]] = i


@operator(
    "-> Out",
    samples=[Sample(n=7).random(), Sample(n=1, dtype=VarType.INT32, seed=3)],
    rejects=[(Sample(n=0), "n must be positive")],
)
def randperm(*, n: int, dtype: int = VarType.INT64, seed: int = 0, random: Randomness) -> Value:
    g.require(n > 0, f"n must be positive, got {n}")
    swaps = _below(key_for(random, seed), (n,), g.iota([n], 0) + 1)
    return g.routine(_shuffle, [swaps], [((n,), index_type(dtype))], work=8 * n)[0]


@operator("-> Out", type="seed", samples=[Sample(seed=7), Sample().random()])
def draw_seed(*, seed: int = 0, random: Randomness) -> Value:
    """`seed`, or if that is 0 a new one at each step."""
    return g.full((1,), seed, g.INT32) if seed else g.cast(_below(random.fresh(0), (1,), 2**31), g.INT32)
