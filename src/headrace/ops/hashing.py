"""Mapping ids to buckets and to shards. The hash is XXH64, worked in int64 that wraps around."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Long
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ints, ragged
from headrace.sizes import ceil_div, product

_PRIME_1 = 0x9E3779B185EBCA87 - 2**64
_PRIME_2 = 0xC2B2AE3D27D4EB4F - 2**64
_PRIME_3 = 0x165667B19E3779F9
_PRIME_4 = 0x85EBCA77C2B2AE63 - 2**64
_PRIME_5 = 0x27D4EB2F165667C5
_LOW_HALF = 0xFFFFFFFF


def _shifted_down(word: int, bits: int) -> int:
    """With zeros coming in, whatever the sign."""
    return (word >> bits) & ((1 << (64 - bits)) - 1)


def _rotated(word: int, bits: int) -> int:
    return (word << bits) | _shifted_down(word, 64 - bits)


def _absorb(state: int, word: int) -> int:
    return _rotated(state + word * _PRIME_2, 31) * _PRIME_1


def _fold(state: int, lane: int) -> int:
    return (state ^ _absorb(0, lane)) * _PRIME_1 + _PRIME_4


def _word(ids: Array, row: int, at: int, itemsize: int) -> int:
    """Eight bytes of the row, little-endian."""
    word: int = ids[row, at] if itemsize == 8 else (ids[row, 2 * at] & _LOW_HALF) | (ids[row, 2 * at + 1] << 32)
    return word


def _stripes(ids: Array, row: int, seed: int, count: int, itemsize: int) -> int:
    """The state after `count` stripes of four words."""
    a, b, c, d = seed + _PRIME_1 + _PRIME_2, seed + _PRIME_2, seed, seed - _PRIME_1
    for at in range(0, 4 * count, 4):
        a, b = _absorb(a, _word(ids, row, at, itemsize)), _absorb(b, _word(ids, row, at + 1, itemsize))
        c, d = _absorb(c, _word(ids, row, at + 2, itemsize)), _absorb(d, _word(ids, row, at + 3, itemsize))
    state = _rotated(a, 1) + _rotated(b, 7) + _rotated(c, 12) + _rotated(d, 18)
    return _fold(_fold(_fold(_fold(state, a), b), c), d)


def _digest(ids: Array, row: int, seed: int, itemsize: int) -> int:
    length: int = ids.shape[1] * itemsize
    state: int = (_stripes(ids, row, seed, length // 32, itemsize) if length >= 32 else seed + _PRIME_5) + length
    for at in range(length // 32 * 4, length // 8):
        state = _rotated(state ^ _absorb(0, _word(ids, row, at, itemsize)), 27) * _PRIME_1 + _PRIME_4
    if length % 8 != 0:
        state = _rotated(state ^ ((ids[row, ids.shape[1] - 1] & _LOW_HALF) * _PRIME_1), 23) * _PRIME_2 + _PRIME_3
    state = (state ^ _shifted_down(state, 33)) * _PRIME_2
    state = (state ^ _shifted_down(state, 29)) * _PRIME_3
    return state ^ _shifted_down(state, 32)


def _buckets(row: int, ids: Array, seeds: Array, out: Array, itemsize: int, buckets: int) -> None:
    for number in range(len(seeds)):
        digest = _digest(ids, row, seeds[number], itemsize)
        half = _shifted_down(digest, 1) % buckets  # the digest is unsigned, so it is divided a half at a time
        out[row, number] = (half - buckets + half + (digest & 1)) % buckets


@operator(
    "X -> Out",
    type="hash",
    ignores="@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@",
    samples=[
        Sample(ragged([2, 3], ints(5, 11, low=-(2**31), high=2**31, dtype="int32")), num_hash=3, mod_by=10007),
        *(Sample(ints(3, width, low=-99, dtype="int32"), num_hash=2) for width in (1, 2, 8)),
        *(Sample(ints(3, width, low=-(2**62), high=2**62), num_hash=2, mod_by=2**31 - 1) for width in (1, 3, 9)),
    ],
    rejects=[
        (Sample(floats(2, 1)), "needs a matrix of int32 or int64"),
        (Sample(ints(2, 1), mod_by=0), "must be positive"),
        (Sample(ints(2, 1, dtype="int32"), mod_by=2**40), "do not fit in int32"),
    ],
)
def hash_rows(x: Value, *, num_hash: int = 1, mod_by: Long = 100000) -> Value:
    """For each row, the hash of its bytes under each seed from 0, modulo `mod_by`."""
    g.require(x.rank >= 2 and x.dtype in (g.INT32, g.INT64), f"needs a matrix of int32 or int64 ids, got {x}")
    g.require(num_hash > 0 and mod_by > 0, f"the numbers of hashes and buckets must be positive: {num_hash}, {mod_by}")
    g.require(mod_by - 1 <= np.iinfo(x.dtype).max, f"{mod_by} buckets do not fit in {x.dtype}")
    rows = product(x.shape[:-1])
    inputs, outputs = [g.reshape(x, (rows, x.shape[-1])), g.iota([num_hash], 0)], [((rows, num_hash), x.dtype)]
    work = 32 * num_hash * x.size
    [out] = g.routine(_buckets, inputs, outputs, items=rows, work=work, itemsize=x.dtype.itemsize, buckets=mod_by)
    return g.reshape(out, (*x.shape[:-1], num_hash, 1))


@operator(
    "X -> Out",
    samples=[
        Sample(ints(30, 1, high=20), index_num=20, nshards=3, shard_id=1),
        Sample(ints(9, 1, high=8), index_num=8, nshards=2, shard_id=0, ignore_value=-7),
    ],
    rejects=[
        (Sample(np.array([[8]]), index_num=8, nshards=2, shard_id=0), "the index 8 at [0, 0] is outside [0, 8)"),
        (Sample(ints(2, 1), index_num=10, nshards=2, shard_id=2), "there is no shard 2 among 2"),
    ],
)
def shard_index(x: Value, *, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Value:
    """Each index counted from the start of that shard, or `ignore_value` if it is in another."""
    g.require(0 <= shard_id < nshards, f"there is no shard {shard_id} among {nshards}")
    size = ceil_div(index_num, nshards)
    local = g.checked_index(x, index_num, "index") - shard_id * size
    return g.cast(g.where((local >= 0) & (local < size), local, ignore_value), x.dtype)
