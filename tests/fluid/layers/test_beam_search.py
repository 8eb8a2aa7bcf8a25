"""A beam search in a loop finds what a plain one finds."""

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

END, BEAM, STEPS = 0, 3, 6
MOVES = np.log(np.random.RandomState(1).dirichlet([1.2, 1, 1, 1, 1], 5)).astype("float32")
"""The score of each word after each word."""


def plain_search(start):
    """Sentences and their scores, best first."""
    beam = [([start], 0)]
    for _ in range(STEPS):
        live = [(words, score) for words, score in beam if words[-1] != END]
        longer = [([*words, word], score + move) for words, score in live for word, move in enumerate(MOVES[words[-1]])]
        beam = sorted([each for each in beam if each not in live] + longer, key=lambda each: -each[1])[:BEAM]
    return beam


def search():
    table = layers.assign(MOVES)
    step, limit = (layers.fill_constant([1], "int64", value) for value in (0, STEPS))
    ids = layers.array_write(fluid.data("ids", [-1, 1], "int64", 2), step)
    scores = layers.array_write(fluid.data("scores", [-1, 1], "float32", 2), step)
    going = layers.less_than(step, limit)
    with layers.While(going).block():
        words, so_far = layers.array_read(ids, step), layers.array_read(scores, step)
        candidates = layers.lod_reset(layers.gather(table, words) + so_far, so_far)
        layers.increment(step)
        for best, array in zip(layers.beam_search(words, so_far, None, candidates, BEAM, END), (ids, scores)):
            layers.array_write(best, step, array)
        layers.less_than(step, limit, cond=going)
    return layers.beam_search_decode(ids, scores, BEAM, END)


def first_step(starts):
    lengths = [[1] * len(starts)] * 2
    arrays = {"ids": np.array(starts, "int64"), "scores": np.zeros(len(starts), "float32")}
    return {name: fluid.create_lod_tensor(x.reshape(-1, 1), lengths, fluid.CPUPlace()) for name, x in arrays.items()}


def test_sources_that_finish_at_different_steps(executor):
    fetches = search()
    for starts in ([1, 2, 3, 4], [4, END]):
        ids, scores = executor.run(feed=first_step(starts), fetch_list=fetches, return_numpy=False)
        beams = list(map(plain_search, starts))
        sentences, totals = zip(*(each for beam in beams for each in beam))
        assert ids.recursive_sequence_lengths() == [list(map(len, beams)), list(map(len, sentences))]
        assert np.array(ids).tolist() == [word for words in sentences for word in words]
        np.testing.assert_allclose(np.array(scores)[np.array(scores.lod()[1][1:]) - 1], totals, rtol=1e-6)


@interpreting()
def test_steps_that_do_not_follow_each_other_are_refused(executor):
    arrays = [layers.create_array(dtype) for dtype in ("int64", "float32")]
    for step in range(2):
        words = fluid.data(f"step{step}", [-1, 1], "int64", 2)
        for array, each in zip(arrays, (words, layers.cast(words, "float32"))):
            layers.array_write(each, layers.fill_constant([1], "int64", step), array)
    two_prefixes = fluid.create_lod_tensor(np.ones((2, 1), "int64"), [[2], [1, 1]], fluid.CPUPlace())
    feed = {"step0": first_step([1])["ids"], "step1": two_prefixes}
    with pytest.raises(ProgramError, match="a step has more prefixes than the last had ids"):
        executor.run(feed=feed, fetch_list=layers.beam_search_decode(*arrays, BEAM, END), return_numpy=False)
