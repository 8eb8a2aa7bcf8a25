"""Temporaries share memory: by packing, by being written over each other, and by being computed late."""

from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from graphs import BATCH, Function
from hypothesis import given
from hypothesis import strategies as st

from headrace import graph as g
from headrace.compiler import placement
from headrace.compiler.arena import Block, pack
from headrace.kernels.expressions import Buffer
from headrace.sizes import evaluate

FLOAT32 = np.dtype("float32")


def block(first, last, size, stretch=0):
    return Block([Buffer("x", FLOAT32, size)], first, last, stretch)


def spans(packed, batch):
    found = {}
    for each in packed:
        start = max((found[lower].stop for lower in each.beneath), default=0)
        found[each] = range(start, start + evaluate(each.bytes, {BATCH: batch}))
    return found


def arena_bytes(packed, batch):
    return max(span.stop for span in spans(packed, batch).values())


@st.composite
def blocks(draw):
    cuts = [0, *draw(st.lists(st.integers(0, 12), max_size=3))]
    sizes = st.builds(lambda a, b, c: a + b * BATCH + c * BATCH * BATCH, *(st.integers(0, k) for k in (5000, 80, 1)))
    lives = draw(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 8), sizes), max_size=40))
    return [block(first, first + more, size, max(c for c in cuts if c <= first)) for first, more, size in lives]


@given(blocks(), st.integers(0, 1000))
def test_live_blocks_never_overlap_at_any_size(unpacked, batch):
    packed = pack(unpacked)
    assert len(packed) == len(unpacked) and set(packed) == set(unpacked)
    found = spans(packed, batch)
    for a, b in combinations(packed, 2):
        if a.first <= b.last and b.first <= a.last:
            assert found[a].stop <= found[b].start
    assert all(lower.stretch <= each.stretch for each in packed for lower in each.beneath)


def test_a_deep_net_needs_only_its_live_bytes_and_few_edges():
    depth = 2000
    saved = [block(2 * layer, 4 * depth - layer, (layer % 7 + 1) * BATCH) for layer in range(depth)]
    brief = [block(2 * layer + 1, 2 * layer + 1, 3 * BATCH) for layer in range(depth)]
    packed = pack(saved + brief)
    assert arena_bytes(packed, 1) == 4 * (sum(layer % 7 + 1 for layer in range(depth)) + 3)
    assert max(len(each.beneath) for each in packed) == 1


def test_small_blocks_share_the_place_of_a_large_one():
    packed = pack([block(0, 0, 100 * BATCH), *(block(1, 2, 10 * BATCH) for _ in range(10))])
    assert arena_bytes(packed, 3) == 4 * 100 * 3


def packed_blocks(function):
    """Also checks the results."""
    with mock.patch.object(placement, "pack", wraps=pack) as spy:
        function.check(batches=(0, 1, 5, 300))
    return pack(spy.call_args.args[0])


def centred(x):
    return x - g.reduce_sum(x, [0], keep=True) / 512


WEIGHTS = (64, 64)


def test_a_result_takes_the_place_of_what_it_is_made_from():
    function = Function(lambda x, w: g.matmul(g.tanh(centred(g.matmul(x, w))), w), (BATCH, 64), WEIGHTS)
    assert arena_bytes(packed_blocks(function), 10_000) < 1.1 * 10_000 * 64 * 4


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda y, w: g.matmul(g.tanh(centred(y)), w) + y, id="read later"),
        pytest.param(lambda y, w: g.matmul(g.tanh(centred(y) + g.flip(y, [0])), w), id="read elsewhere"),
        pytest.param(lambda y, w: g.matmul(g.matmul(y, w) + y, w), id="a factor too"),
        pytest.param(lambda y, w: [g.matmul(g.tanh(centred(y)), w), y], id="returned"),
        pytest.param(lambda y, w: [g.matmul(g.tanh(centred(y)), w), g.flip(centred(y), [0])], id="read beside"),
    ],
)
def test_what_is_still_needed_is_not_written_over(build):
    function = Function(lambda x, w: build(g.matmul(x, w / 8), w / 8), (BATCH, 64), WEIGHTS)
    assert all(len(each.buffers) == 1 for each in packed_blocks(function))


def test_two_results_do_not_take_the_same_place():
    def build(x, w):
        y = centred(g.matmul(x, w / 8))
        return g.matmul(g.tanh(y), w) + g.matmul(g.tanh(2 * y), w)

    assert max(len(each.buffers) for each in packed_blocks(Function(build, (BATCH, 64), WEIGHTS))) > 1


def test_a_large_value_waits_until_it_is_needed():
    def build(x, widen, narrow):
        early = x = g.matmul(x, narrow / 8)
        for step in range(4):
            wide = g.matmul(early, widen / (4 + step))
            x = g.tanh(g.matmul(g.reshape(x, (BATCH, 1, 16)), g.reshape(wide, (BATCH, 16, 16))))
        return x

    packed = packed_blocks(Function(build, (BATCH, 64), (16, 256), (64, 16)))
    assert [each.last - each.first for each in packed if each.bytes == BATCH * 256 * 4] == [1] * 4


def test_a_small_summary_of_a_large_value_does_not_wait():
    def build(x, widen, mix):
        summary = g.reduce_max(g.matmul(x, widen), [1], keep=True)
        for _ in range(5):
            x = g.tanh(g.matmul(x, mix / 4))
        return x * summary

    packed = packed_blocks(Function(build, (BATCH, 16), (16, 256), (16, 16)))
    assert [each.last - each.first for each in packed if each.bytes == BATCH * 256 * 4] == [1]


def test_a_long_chain_reuses_its_memory():
    def build(x, weights):
        weights = weights / 8
        for _ in range(30):
            x = g.matmul(x, weights)
        return x

    assert arena_bytes(packed_blocks(Function(build, (BATCH, 64), WEIGHTS)), 10_000) < 2.1 * 10_000 * 64 * 4
