"""A tagger with sparse tables, loops and a CTC loss, compiled: any lengths, bad data and several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from execution.training import Trainable, counting_work, state

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

CPU = fluid.CPUPlace()
WORDS, TAGS = 20, 4


class Tagger(Trainable):
    def __init__(self):
        self.main, self.startup = fluid.Program(), fluid.Program()
        self.startup.random_seed = 1
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            words, tags = fluid.data("words", [None, 1], "int64", 1), fluid.data("tags", [None, 1], "int32", 1)
            encoded, _ = layers.dynamic_lstm(layers.embedding(words, [WORDS, 12], is_sparse=True), 12)
            rnn = layers.DynamicRNN()
            with rnn.block():
                word = layers.embedding(rnn.step_input(words), [WORDS, 2], is_sparse=True)
                context, previous = rnn.step_input(encoded), rnn.memory(shape=[TAGS + 1])
                self.hidden = layers.fc([word, context, previous], TAGS + 1, act="tanh")
                rnn.update_memory(previous, self.hidden)
                rnn.output(self.hidden)
            self.loss = layers.reduce_sum(layers.warpctc(rnn(), tags, blank=TAGS))
            fluid.optimizer.Adam(0.01, lazy_mode=True).minimize(self.loss)
        self.executor = fluid.Executor(CPU)

    def train(self, lengths):
        scope = self.new_scope()
        return [self.step(scope, batch(lengths)) for _ in range(3)]


@pytest.fixture(scope="module")
def tagger():
    return Tagger()


def column(values, dtype, lengths):
    tensor = fluid.LoDTensor([lengths])
    tensor.set(np.array(values, dtype).reshape(-1, 1), CPU)
    return tensor


def batch(lengths):
    """Each sequence has one tag, unless it is empty."""
    random, tagged = np.random.default_rng(0), [min(length, 1) for length in lengths]
    return {
        "words": column(random.integers(WORDS, size=sum(lengths)), "int64", lengths),
        "tags": column(random.integers(TAGS, size=sum(tagged)), "int32", tagged),
    }


@pytest.mark.parametrize("lengths", [[2, 0, 3], [0, 0], []])
def test_compiled_training_is_the_interpreters(tagger, lengths):
    with interpreting():
        expected = tagger.train(lengths)
    assert tagger.train(lengths) == pytest.approx(expected, rel=1e-4)


def test_lengths_from_one_to_ten_thousand_share_one_compilation(tagger):
    def loss(lengths):
        return tagger.step(tagger.new_scope(), batch(lengths))

    loss([1])
    with counting_work() as work:
        losses = [loss(lengths) for lengths in ([2], [100], [10_000], [1] * 10_000, [10_000] + [0] * 1000)]
    assert not work
    assert 0 < losses[0] < losses[1] < losses[2] < np.inf
    assert 0 < losses[3] < np.inf
    assert losses[4] == pytest.approx(losses[2])


@pytest.mark.parametrize(
    ("name", "values", "lengths", "message"),
    [
        ("words", [1, 2, 3], [2, 2], "offsets of words"),
        ("words", [1, 2, 3], [1, 1], "offsets of words"),
        ("words", [1, WORDS, 3], [2, 1], f"the id {WORDS} .* is outside"),
        ("words", [1, 2, -1], [2, 1], "the id -1 .* is outside"),
        ("tags", [1, 9], [1, 1], "tags: .* the label 9 .* is outside"),
        ("tags", [1, 1, 2], [2, 1], "tags: .* too long for its input"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(tagger, name, values, lengths, message):
    scope, good = tagger.new_scope(), batch([2, 1])
    tagger.step(scope, good)
    before = state(tagger.main, scope)
    with pytest.raises(ProgramError, match=message):
        tagger.step(scope, good | {name: column(values, np.array(good[name]).dtype, lengths)})
    assert state(tagger.main, scope) == before


def test_threads_get_the_results_of_one_thread(tagger):
    batches = [[40 * number, 3, number] for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(tagger.train, batches))
    assert together == list(map(tagger.train, batches))


def test_a_variable_of_a_block_cannot_be_fetched(tagger):
    with pytest.raises(ProgramError, match=f"{tagger.hidden.name}: it exists only inside a loop"):
        tagger.executor.run(tagger.main, batch([2]), [tagger.hidden], scope=tagger.new_scope())
