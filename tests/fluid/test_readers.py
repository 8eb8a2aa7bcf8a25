import itertools
import multiprocessing
import os
import random
import threading

import pytest

from headrace import fluid
from headrace.fluid import paddle
from headrace.fluid.paddle import reader

WORKERS = {
    "buffered": lambda source: reader.buffered(source, 1),
    "xmap": lambda source: reader.xmap_readers(lambda sample: sample, source, 3, 2),
    "processes": lambda source: reader.multiprocess_reader([source]),
}
each_worker = pytest.mark.parametrize("decorate", WORKERS.values(), ids=WORKERS)
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def count_to(limit):
    return lambda: range(limit)


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (paddle.batch(count_to(5), 2), [[0, 1], [2, 3], [4]]),
        (fluid.io.batch(count_to(5), 2, drop_last=True), [[0, 1], [2, 3]]),
        (reader.map_readers(max, count_to(3), lambda: [1, 1, 1]), [1, 1, 2]),
        (reader.chain(count_to(2), count_to(1)), [0, 1, 0]),
        (reader.compose(count_to(2), lambda: [(None, 5), [6]]), [(0, None, 5), (1, [6])]),
        (reader.compose(count_to(2), count_to(1), check_alignment=False), [(0, 0)]),
        (reader.firstn(itertools.count, 2), [0, 1]),
        (reader.cache(iter([[1, 2]]).__next__), [1, 2]),
        (reader.xmap_readers(str, count_to(3), 2, 1, order=True), ["0", "1", "2"]),
    ],
)
def test_samples_on_each_pass(made, expected):
    assert list(made()) == list(made()) == expected


def test_shuffle_follows_pythons_seed():
    random.seed(1)
    actual = list(reader.shuffle(count_to(8), 5)())
    first, rest, reference = list(range(5)), list(range(5, 8)), random.Random(1)
    reference.shuffle(first), reference.shuffle(rest)
    assert actual == first + rest


def test_bad_arguments():
    with pytest.raises(reader.ComposeNotAligned):
        list(reader.compose(count_to(2), count_to(1))())
    with pytest.raises(ValueError, match="batch_size"):
        paddle.batch(count_to(2), 0)
    with pytest.raises(TypeError, match="got range"):
        reader.shuffle(range(2), 2)


@each_worker
def test_samples_come_first_and_then_the_workers_error(decorate):
    def failing():
        yield from (None, 1, 2)
        raise KeyError("bad sample")

    samples = decorate(failing)()
    assert list(itertools.islice(samples, 3)) == [None, 1, 2]
    with pytest.raises(KeyError, match="bad sample"):
        next(samples)


@each_worker
def test_workers_stop_when_the_consumer_does(decorate):
    before = {*threading.enumerate(), *multiprocessing.active_children()}
    samples = decorate(itertools.count)()
    assert next(samples) == 0
    workers = {*threading.enumerate(), *multiprocessing.active_children()} - before
    samples.close()
    for worker in workers:
        worker.join(timeout=30)
    assert workers and not any(worker.is_alive() for worker in workers)


def test_a_mappers_error_reaches_the_consumer():
    with pytest.raises(ZeroDivisionError):
        list(reader.xmap_readers(lambda sample: 1 / (sample - 5), itertools.count, 2, 2)())


def test_processes_are_merged_and_a_dead_one_is_reported():
    assert sorted(reader.multiprocess_reader([count_to(2), count_to(3)])()) == [0, 0, 1, 1, 2]
    with pytest.raises(RuntimeError, match="exit code 3"):
        list(reader.multiprocess_reader([count_to(2), lambda: os._exit(3)])())
