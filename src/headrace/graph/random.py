"""Counter-based random numbers, built from integer arithmetic so that every back end gives the same bits."""

import math
from collections.abc import Sequence

from headrace.graph.core import FLOAT32, INT64, UINT32, DType, Operand, Value
from headrace.graph.elementwise import as_value, cast, cos, erf, exp, log, sign, sqrt
from headrace.graph.sources import Iota
from headrace.graph.views import reshape
from headrace.sizes import Size, product

Key = tuple[Value, Value]
"""Two uint32 scalars that choose a stream of numbers. Tensors choose many, and broadcast against the shape drawn."""


def _mix(bits: Value) -> Value:
    """A bijection in which each input bit flips about half the output bits (MurmurHash3's constants)."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def fold_in(key: Key, *numbers: Operand) -> Key:
    """An unrelated key for each different list of int64 scalars."""
    low, high = key
    for number in numbers:
        word = as_value(number, INT64)
        low = _mix((low ^ cast(word, UINT32)) + high)
        high = _mix((high ^ cast(word >> 32, UINT32)) + low + 0x9E3779B9)
    return low, high


def make_key(*numbers: Operand) -> Key:
    return fold_in((as_value(1, UINT32), as_value(2, UINT32)), *numbers)


def random_bits(key: Key, shape: Sequence[Size]) -> Value:
    position = cast(reshape(Iota(product(shape))(), shape), UINT32)
    return _mix(_mix(position + key[0]) ^ key[1])


def uniform(key: Key, shape: Sequence[Size], dtype: DType) -> Value:
    """Multiples of 2**-24 in [0, 1)."""
    return cast(cast(cast(random_bits(key, shape) >> 8, "int32"), FLOAT32) * 2.0**-24, dtype)


def normal(key: Key, shape: Sequence[Size], dtype: DType) -> Value:
    radius = sqrt(-2 * log(1 - uniform(fold_in(key, 0), shape, dtype)))
    return radius * cos(2 * math.pi * uniform(fold_in(key, 1), shape, dtype))


def truncated_normal(key: Key, shape: Sequence[Size], dtype: DType) -> Value:
    """None is further than 2 from 0."""
    return _inverse_erf((2 * uniform(key, shape, dtype) - 1) * math.erf(math.sqrt(2))) * math.sqrt(2)


def _inverse_erf(y: Value) -> Value:
    """For results up to sqrt(2) in magnitude: a closed form good to 2%, then two steps of Newton's method."""
    x = sign(y) * sqrt(-0.83 * log(1 - y * y))
    for _ in range(2):
        x = x - (erf(x) - y) * exp(x * x) * (math.sqrt(math.pi) / 2)
    return x
