"""The C functions, with good arguments and bad."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deploying import nets
from deploying.nets import normal, saved, sentences
from deploying.running import (
    PARALLEL_FOR,
    Library,
    Refused,
    Tensor,
    Threads,
    assert_close,
    expected,
    export,
    flat,
    tensors,
)

from headrace import fluid
from headrace.deploying.interface import MESSAGES, Status
from headrace.execution import Sequences
from headrace.fluid import layers

IMAGES = normal(5, 3, 32, 32)


def exported(folder, build, *options):
    model = saved(folder / "model", build)
    return model, Library(export(model, folder / "out", *options))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("classifier"), nets.mobilenet)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("tagger"), nets.tagger)


def refusal(function, *arguments, **options):
    with pytest.raises(Refused) as caught:
        function(*arguments, **options)
    return Status[str(caught.value)]


def shaped(*shapes):
    return (Tensor * len(shapes))(*(Tensor(None, shape) for shape in shapes))


def changed(weights, position):
    copy = np.array(weights)
    copy[position] ^= 0x80
    return copy


def swapped(weights):
    copy = np.array(weights)
    copy[64:68], copy[68:72] = weights[68:72], weights[64:68]
    return copy


@pytest.mark.parametrize(
    ("damage", "status"),
    [
        (lambda x: x[:-1], Status.WRONG_LENGTH),
        (lambda x: x[:63], Status.WRONG_LENGTH),
        (lambda x: np.concatenate([x, x[:64]]), Status.WRONG_LENGTH),
        (lambda x: changed(x, 0), Status.NOT_WEIGHTS),
        (lambda x: changed(x, 8), Status.WRONG_VERSION),
        (lambda x: changed(x, 31), Status.WRONG_MODEL),
        *((lambda x, at=at: changed(x, at), Status.DAMAGED_WEIGHTS) for at in (32, 40, 48, 56, 64, -1)),
        (swapped, Status.DAMAGED_WEIGHTS),
        (lambda x: np.concatenate([x[:4], x])[4:], Status.BAD_ARGUMENT),
    ],
)
def test_bad_weights_are_refused_and_leave_the_model_unloaded(classifier, damage, status):
    _, library = classifier
    model = ctypes.c_void_p(library.model.value)
    assert library.load(damage(library.weights), model) == status
    assert model.value is None


def test_another_models_weights_are_refused(classifier, tagger):
    assert classifier[1].load(tagger[1].weights, ctypes.c_void_p()) == Status.WRONG_MODEL


def test_null_pointers_are_refused(classifier):
    _, library = classifier
    inputs, arena = tensors(IMAGES), np.empty(library.arena_size(tensors(IMAGES)), np.uint8)
    size, model = ctypes.byref(ctypes.c_size_t(len(arena))), ctypes.byref(library.model)
    weights = ctypes.c_void_p(library.weights.ctypes.data), ctypes.c_size_t(len(library.weights))
    run = [model, inputs, (Tensor * 1)(), ctypes.c_void_p(arena.ctypes.data), size, None]
    assert library.c.net_run(*run) == Status.OK
    found = [library.c.net_run(*run[:at], None, *run[at + 1 :]) for at in range(5)]
    assert found == [Status.NOT_LOADED, *[Status.BAD_ARGUMENT] * 4]
    assert library.c.net_run(ctypes.byref(ctypes.c_void_p()), *run[1:]) == Status.NOT_LOADED
    assert library.c.net_load(None, *weights) == Status.BAD_ARGUMENT
    assert library.c.net_load(ctypes.byref(ctypes.c_void_p()), None, weights[1]) == Status.BAD_ARGUMENT
    assert (
        library.c.net_arena_size(None, None, size)
        == library.c.net_arena_size(inputs, None, None)
        == Status.BAD_ARGUMENT
    )
    for address in (None, IMAGES.ctypes.data + 2):
        inputs[0].data = address
        assert library.run(inputs, arena)[0] == Status.BAD_ARGUMENT


def test_every_number_has_a_message(classifier):
    message = classifier[1].c.net_message
    assert {status: message(status).decode() for status in Status} == MESSAGES
    assert {message(number) for number in (-1, len(Status), 2**31 - 1)} == {b"there is no such status"}


@pytest.mark.parametrize(
    "shape", [(1, 3, 32, 31), (1, 4, 32, 32), *((n, 3, 32, 32) for n in (-1, 2**31, 2**62, -(2**63)))]
)
def test_other_shapes_are_refused(classifier, shape):
    assert refusal(classifier[1].arena_size, shaped(shape)) == Status.BAD_SHAPE


def test_sizes_whose_products_overflow_are_refused(tmp_path):
    def attention():
        x = fluid.data("x", [None, -1, 4])
        return ["x"], [layers.softmax(layers.matmul(x, x, transpose_y=True))]

    _, library = exported(tmp_path, attention)
    assert library.arena_size(shaped((2**10, 2**10, 4))) >= 4 * 2**30
    # In 64 bits, the bytes of the first two's scores come to exactly zero.
    for shape in [(4, 2**30, 4), (2**22, 2**20, 4), (2**31 - 1, 2**31 - 1, 4)]:
        assert refusal(library.arena_size, shaped(shape)) == Status.BAD_SHAPE


def sliced(x):
    return layers.slice(x, [0, 1, 2], [-(10**9)] * 3, [-1] * 3)


def filled(x):
    sizes = layers.elementwise_min(layers.shape(x), layers.fill_constant([3], "int32", 2**31 - 1))
    return layers.fill_constant(sizes, "float32", 1)


@pytest.mark.parametrize("clamped", [sliced, filled])
def test_huge_bounds_are_not_taken_for_sizes(tmp_path, clamped):
    model, library = exported(tmp_path, lambda: (["x"], [clamped(fluid.data("x", [None, -1, -1]))]))
    assert_close(library(normal(4, 5, 6)), expected(model, normal(4, 5, 6)))
    assert refusal(library.arena_size, shaped((2**22, 2**21, 2**21))) == Status.BAD_SHAPE


def test_an_empty_batch(tmp_path):
    assert exported(tmp_path, nets.dense)[1](normal(0, 4))[0].shape == (0, 5)


def test_the_arena_may_be_anywhere_but_no_smaller(classifier):
    model, library = classifier
    results = [library(IMAGES, offset=offset)[0] for offset in (0, 1, 8, 47, 63)]
    assert_close(results[:1], expected(model, IMAGES))
    assert library.attempts == 1 and all(np.array_equal(each, results[0]) for each in results)
    size = library.arena_size(tensors(IMAGES))
    assert library.run(tensors(IMAGES), np.empty(size - 1, np.uint8)) == (Status.ARENA_TOO_SMALL, [], size)


def test_an_input_in_the_arena_is_refused(classifier):
    _, library = classifier
    memory = np.zeros(IMAGES.nbytes + library.arena_size(tensors(IMAGES)), np.uint8)
    inputs = tensors(np.ndarray(IMAGES.shape, "float32", memory))
    assert library.run(inputs, memory[IMAGES.nbytes :])[0] == Status.OK
    assert library.run(inputs, memory[IMAGES.nbytes - 1 :])[0] == Status.INPUT_IN_ARENA


def test_it_says_how_much_to_try_where_the_data_decide(tmp_path):
    def counting():
        return ["n"], [layers.range(0, fluid.data("n", [1], "int64"), 1, "int64") * 2]

    _, library = exported(tmp_path, counting)
    assert library(np.array([5]))[0].tolist() == [0, 2, 4, 6, 8] and library.attempts == 1
    assert np.array_equal(library(np.array([10**6]))[0], 2 * np.arange(10**6)) and library.attempts == 2


@pytest.mark.parametrize("count", [2, 3, 64])
def test_results_do_not_depend_on_the_threads(classifier, count):
    _, library = classifier
    counts = []

    @PARALLEL_FOR
    def parallel_for(context, tasks, task, job):
        counts.append((context, tasks))
        list(pool.map(task, [job] * tasks, reversed(range(tasks))))

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(library(IMAGES, threads=Threads(count, parallel_for, 7))[0], library(IMAGES)[0])
    assert counts and all(context == 7 and 1 < tasks <= count for context, tasks in counts)


@pytest.mark.parametrize("count", [0, -1, 1025, 2])
def test_bad_threads_are_refused(classifier, count):
    assert refusal(classifier[1], IMAGES, threads=Threads(count)) == Status.BAD_THREADS


def test_many_threads_run_one_model(classifier):
    _, library = classifier
    batches = [normal(size, 3, 32, 32) for size in range(1, 9)] * 4
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(library, batches))
    assert all(np.array_equal(found[0], library(batch)[0]) for found, batch in zip(together, batches))


def test_sequences_of_any_lengths(tagger):
    model, library = tagger
    for lengths in [(1,), (7,), (3, 0, 40, 1), (0, 0)]:
        assert_close(library(sentences(*lengths)), expected(model, sentences(*lengths)))


@pytest.mark.parametrize("offsets", [[1, 5], [0, 4], [0, 6], [0, 4, 3, 5], [0, -1, 5], [0, 2**62, 5], [0]])
def test_bad_offsets_are_refused(tagger, offsets):
    assert refusal(tagger[1], Sequences(sentences(5).rows, [offsets])) == Status.BAD_OFFSETS


def test_offsets_cannot_be_empty(tagger):
    assert refusal(tagger[1].arena_size, shaped((0, 1), (0,))) == Status.BAD_SHAPE


def test_each_level_of_offsets_is_checked(tmp_path):
    def paragraphs():
        return ["x"], [layers.sequence_pool(fluid.data("x", [None, 2], lod_level=2), "sum")]

    model, library = exported(tmp_path, paragraphs)
    good = Sequences(normal(6, 2), [[0, 1, 3], [0, 2, 2, 6]])
    assert_close(library(good), expected(model, good))
    for levels in ([[0, 1, 4], [0, 2, 2, 6]], [[0, 1, 3], [0, 2, 2, 3]]):
        assert refusal(library, Sequences(good.rows, levels)) == Status.BAD_OFFSETS


@pytest.mark.parametrize("bad", [-5, 20, 2**40])
def test_an_id_out_of_range_is_refused(tagger, bad):
    ids, offsets = flat([sentences(3, 4)])
    ids[5] = bad
    assert refusal(tagger[1], ids, offsets) == Status.BAD_DATA
