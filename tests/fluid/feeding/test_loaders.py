import copy
import itertools
import signal
import threading

import numpy as np
import pytest
from fluid.feeding.scenarios import batches, inputs, regression, rows, start, until_the_end

from headrace import fluid
from headrace.fluid import layers, paddle, prefetch
from headrace.fluid.core import EnforceNotMet, EOFException

PLACE = fluid.CPUPlace()


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


def counting():
    return ([np.full((1, 1), number, "float32")] for number in itertools.count())


def loader_of(reader, **options):
    loader = fluid.io.DataLoader.from_generator([fluid.data("x", [None, 1])], 2, **options)
    return loader.set_batch_generator(reader, PLACE)


def number_in(feeds):
    return np.array(feeds[0]["x"]).item()


def test_reads_ahead_as_far_as_its_capacity(executor):
    fourth = threading.Event()

    def reader():
        for number, batch in enumerate(counting()):
            if number == 3:
                fourth.set()
            yield batch

    loader = loader_of(reader, iterable=False)
    loader.start()
    executor.run()
    assert fourth.wait(20)
    assert loader.queue.size() == loader.queue.capacity() == 2
    assert not loader.queue.is_closed()
    loader.reset()
    assert loader.queue.size() == 0


def test_leaving_a_loop_ends_its_thread_and_the_next_loop_starts_again():
    loader = loader_of(counting)
    for _ in range(2):
        assert [number_in(feeds) for feeds in itertools.islice(loader(), 3)] == [0, 1, 2]
        assert loader.queue.is_closed()


def test_next_on_the_loader_itself():
    loader = loader_of(lambda: itertools.islice(counting(), 2))
    iter(loader)
    assert [number_in(next(loader)), number_in(loader.next())] == [0, 1]
    with pytest.raises(StopIteration):
        next(loader)


def test_reset_in_the_middle_drops_what_was_read_ahead(executor):
    loader = loader_of(counting, iterable=False)
    for _ in range(2):
        loader.start()
        assert [executor.run(fetch_list=["x"])[0].item() for _ in range(3)] == [0, 1, 2]
        loader.reset()


def test_a_generator_may_reuse_its_array():
    def reader():
        array = np.zeros((1, 1), "float32")
        for _ in range(5):
            array += 1
            yield [array]

    assert [number_in(feeds) for feeds in list(loader_of(reader))] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("error", [KeyError("label"), SystemExit(3)])
def test_an_error_reaches_the_consumer_after_the_batches_before_it(executor, error):
    def failing():
        yield from itertools.islice(counting(), 1)
        raise error

    feeds = iter(loader_of(failing))
    assert number_in(next(feeds)) == 0
    with pytest.raises(type(error)):
        next(feeds)
    loader_of(failing, iterable=False).start()
    executor.run()
    with pytest.raises(type(error)):
        executor.run()


def test_ctrl_c_while_waiting_and_reset_of_a_stuck_generator(executor, monkeypatch):
    monkeypatch.setattr(prefetch, "_PATIENCE", 0.01)
    released, waiting = threading.Event(), threading.Event()
    wait = prefetch.Prefetch.wait
    monkeypatch.setattr(prefetch.Prefetch, "wait", lambda self: (waiting.set(), wait(self)))

    def stuck():
        waiting.wait()
        released.wait(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait()
        yield [np.full((1, 1), -1, "float32")]

    loader = loader_of(stuck, iterable=False)
    loader.start()
    with pytest.raises(KeyboardInterrupt):
        executor.run()
    loader.reset()
    loader.set_batch_generator(counting).start()
    released.set()
    assert [executor.run(fetch_list=["x"])[0].item() for _ in range(2)] == [0, 1]
    loader.reset()


def test_the_end_lasts_until_reset_and_then_it_must_be_started(executor):
    loader = loader_of(list, iterable=False)
    loader.start()
    for _ in range(2):
        with pytest.raises(EOFException):
            executor.run()
    loader.reset()
    with pytest.raises(EnforceNotMet, match=r"reader made at .*test_loaders.py:\d+, which is not started"):
        executor.run()


@pytest.mark.parametrize(
    ("batch", "message"), [([1, 2], "has 2 items, but needs one for each of"), ([[[1], [1, 2]]], "not an array")]
)
def test_a_bad_batch_names_the_line_that_set_the_generator(batch, message):
    with pytest.raises(EnforceNotMet, match=rf"(?s)test_loaders.py:\d+: .*{message}.*set_batch_generator"):
        list(loader_of(lambda: [batch]))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: fluid.io.DataLoader.from_generator([x]), "capacity must be"),
        (lambda x: fluid.io.DataLoader.from_generator(["x"], 2), "feed_list must be"),
        (lambda x: fluid.io.PyReader([x], 2).decorate_batch_generator(list), "places must be"),
        (lambda x: iter(fluid.io.PyReader([x], 2)), "nothing to read from"),
        (lambda x: fluid.io.PyReader([x], 2).start(), "iterable=False"),
        (lambda x: iter(fluid.io.PyReader([x], 2, iterable=False)), "iterable=True"),
        (lambda x: layers.py_reader(2, [[1]], []), "1 shapes, 0 dtypes"),
        (lambda x: fluid.io.DataLoader([], places=PLACE), "feed_list is needed"),
        (lambda x: fluid.dataloader.BatchSampler(), "either a dataset or indices"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(EnforceNotMet, match=message):
        misuse(fluid.data("x", [None, 1]))


def test_a_program_with_a_reader_is_saved_pruned_and_copied(tmp_path):
    fields = inputs(fluid)
    loader = fluid.io.DataLoader.from_generator(fields, 2, iterable=False).set_batch_generator(batches(2))
    output, loss = regression(fluid, *fields)
    exe, main = start(fluid), fluid.default_main_program()
    expected = [*until_the_end(fluid, loader, lambda: exe.run(fetch_list=[output], use_prune=True))]
    for program in (main.clone(), main._prune(loss), copy.deepcopy(main)):
        np.testing.assert_allclose(
            [*until_the_end(fluid, loader, lambda p=program: exe.run(p, {}, [output]))], expected
        )

    fluid.io.save_persistables(exe, tmp_path / "all")
    assert len(list((tmp_path / "all").iterdir())) == 3
    with pytest.warns(UserWarning, match="also needs"):
        fluid.io.save_inference_model(tmp_path / "loss", ["x"], [loss], exe)
    assert not any("read" in op.type for op in fluid.io.load_inference_model(tmp_path / "loss", exe)[0].block(0).ops)
    fluid.io.save_inference_model(tmp_path / "model", ["x"], [output], exe)
    loaded, _, outputs = fluid.io.load_inference_model(tmp_path / "model", exe)
    np.testing.assert_allclose(exe.run(loaded, {"x": rows(2)["x"]}, outputs), expected[0])
    with pytest.raises(EnforceNotMet, match="its reader was not saved"):
        exe.run(fluid.Program.parse_from_string(main.desc.serialize_to_string()))


def test_a_reader_inside_a_branch_is_refused(executor):
    reader = layers.py_reader(2, [[-1, 1]], ["float32"])
    result = layers.cond(fluid.data("flag", [1], "bool"), *[lambda: layers.read_file(reader)] * 2)
    with pytest.raises(EnforceNotMet, match="not inside a loop or branch"):
        executor.run(feed={"flag": [True]}, fetch_list=[result])


def test_workers_keep_the_order_of_an_indexed_data_set():
    started = []
    options = {"return_list": True, "batch_size": 2, "num_workers": 3, "worker_init_fn": started.append}
    loader = fluid.io.DataLoader(np.arange(5).reshape(5, 1), places=PLACE, **options)
    assert [np.array(tensor).ravel().tolist() for [[tensor]] in loader] == [[0, 1], [2, 3], [4]]
    assert started == [0, 1, 2]


def test_workers_time_out():
    released = threading.Event()
    options = {"return_list": True, "num_workers": 1, "timeout": 0.01, "collate_fn": lambda _: [released.wait()]}
    with pytest.raises(TimeoutError, match="no batch"):
        next(fluid.io.DataLoader([0], places=PLACE, **options)())
    released.set()


def test_a_feeder_decorates_a_reader():
    feeder = fluid.DataFeeder([fluid.data("x", [None, 1])], PLACE)
    reader = paddle.batch(lambda: ([number] for number in range(3)), 1)
    assert [number_in([feed]) for feed in feeder.decorate_reader(reader, False)()] == [0, 1, 2]
    assert [number_in(feeds[1:]) for feeds in feeder.decorate_reader(reader, True, 2)()] == [1]
    with pytest.raises(EnforceNotMet, match="1 batches are left for 2 places"):
        list(feeder.decorate_reader(reader, True, 2, drop_last=False)())


def test_checks_for_a_script_s_own_layers():
    check = fluid.data_feeder.check_variable_and_dtype
    check(x := fluid.data("x", [1]), "input", ["float32"], "mine")
    for value, message in ((x, "got float32"), (3, "got int")):
        with pytest.raises(TypeError, match=message):
            check(value, "input", ["int64"], "mine")


def test_each_trainer_takes_its_turn_at_the_batches(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    assert list(fluid.contrib.reader.distributed_batch_reader(lambda: range(8))()) == [1, 4]
    monkeypatch.setenv("PADDLE_TRAINER_ID", "3")
    with pytest.raises(EnforceNotMet, match="PADDLE_TRAINER_ID"):
        fluid.contrib.distributed_batch_reader(list)


def test_the_decorator_module_has_the_readers_with_workers():
    assert paddle.reader.decorator.xmap_readers is paddle.reader.xmap_readers


def test_a_dataset_s_batch_that_is_left_over_is_dropped_even_without_drop_last(tmp_path):
    (tmp_path / "slots").write_text("1 1\n1 2\n1 3\n")
    dataset = fluid.DatasetFactory().create_dataset()
    dataset.set_use_var([fluid.data("x", [None, 1], "int64")])
    dataset.set_filelist([str(tmp_path / "slots")])
    dataset.set_batch_size(1)
    [feeds] = fluid.io.DataLoader.from_dataset(dataset, fluid.cpu_places(2), drop_last=False)
    assert [number_in([feed]) for feed in feeds] == [1, 2]


def test_a_feed_list_may_be_the_values_of_a_dict():
    feeds = {"image": fluid.data("pixels", [None, 2])}
    loader = fluid.io.DataLoader.from_generator(feeds.values(), 2)
    loader.set_batch_generator(lambda: iter([[np.ones((3, 2), "float32")]]), fluid.CPUPlace())
    [[feed]] = list(loader)
    assert list(feed) == ["pixels"]
