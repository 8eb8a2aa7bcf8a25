"""A script that is killed and started again ends with the bits of one that was not, however it reads its data."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from recovery.runs import BATCH, SAMPLES, checkpoint, feed, inputs, model, numbers, run, samples

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import paddle
from headrace.fluid.dataloader import Dataset

EPOCHS = 3
STEPS = EPOCHS * SAMPLES // BATCH


def assert_resumes(script, deaths=(4, 8), every=3):
    """`script` takes its Checkpoints' arguments. Each death is counted in the steps of its own run."""
    expected, steps, result = run(lambda: script())
    for death in deaths:
        run(lambda: script("saved", every=every), death)
    saved = json.loads((checkpoint(numbers()[-1]) / "manifest.json").read_text())["steps"]
    found, last_steps, last_result = run(lambda: script("saved", every=every))
    assert (found, last_result) == (expected, result)
    assert last_steps == steps - saved and saved >= sum(death - every - 1 for death in deaths)


def shuffled():
    return paddle.batch(paddle.reader.shuffle(samples, 8), BATCH)


def in_place():
    rows = samples()

    def read():
        np.random.shuffle(rows)
        yield from rows

    return paddle.batch(read, BATCH)


def with_own_generator():
    generator, rows = np.random.default_rng(5), samples()
    return paddle.batch(lambda: (rows[at] for at in generator.permutation(SAMPLES)), BATCH)


def augmented():
    def noisy():
        return ((x + np.float32(np.random.randn()), y) for x, y in samples())

    return paddle.batch(paddle.reader.shuffle(noisy, 8), BATCH)


def read_ahead():
    return paddle.reader.buffered(paddle.reader.buffered(augmented(), 1), 1)


def listed():
    return list(shuffled()())


@pytest.mark.parametrize(
    ("make_reader", "body_draws"),
    [
        *((each, True) for each in (shuffled, in_place, with_own_generator, augmented, listed)),
        *((each, False) for each in (in_place, augmented, read_ahead)),
    ],
)
def test_readers(make_reader, body_draws):
    def script(*args, **kwargs):
        executor = model()
        for _, batch in fluid.Checkpoints(*args, **kwargs).resume(make_reader(), EPOCHS):
            noise = np.float32(random.random() + np.random.rand() if body_draws else 0)
            executor.run(feed=feed([(x + noise, y) for x, y in batch]))
        return random.random(), np.random.rand()

    assert_resumes(script)


def test_the_loops_change_nothing_of_what_a_reader_gives():
    def script(has_checkpoints):
        executor, reader = model(), augmented()
        plain = ((epoch, batch) for epoch in range(EPOCHS) for batch in reader())
        for _, batch in fluid.Checkpoints("saved", every=2).resume(reader, EPOCHS) if has_checkpoints else plain:
            executor.run(feed=feed(batch))

    assert run(lambda: script(True)) == run(lambda: script(False))
    assert numbers() == [6, 7, 8]


def from_generator(fields):
    loader = fluid.io.DataLoader.from_generator(fields, capacity=2)
    return loader.set_sample_list_generator(augmented(), fluid.CPUPlace())


def by_index(fields):
    class Rows(Dataset):
        __len__, __getitem__ = samples().__len__, samples().__getitem__

    return fluid.io.DataLoader(Rows(), fields, fluid.CPUPlace(), batch_size=BATCH, shuffle=True, num_workers=2)


@pytest.mark.parametrize("make_loader", [from_generator, by_index])
def test_iterable_loaders(make_loader):
    def script(*args, **kwargs):
        executor = model(fields := inputs())
        drawn = None
        for _, batch in fluid.Checkpoints(*args, **kwargs).resume(make_loader(fields), EPOCHS):
            executor.run(feed=batch)
            drawn = make_loader is by_index and np.random.rand()  # whose threads draw nothing
        return drawn

    assert_resumes(script)


@pytest.mark.parametrize("places", [1, 2])
def test_a_loader_that_is_not_iterable(places):
    def script(*args, **kwargs):
        loader = fluid.io.DataLoader.from_generator(fields := inputs(), capacity=2, iterable=False)
        loader.set_sample_list_generator(augmented())
        executor, main = model(fields), fluid.default_main_program()
        program = fluid.CompiledProgram(main).with_data_parallel("mean_0.tmp_0", places=fluid.cpu_places(places))
        means = []
        for _ in fluid.Checkpoints(*args, **kwargs).epochs(EPOCHS * places):
            loader.start()
            with pytest.raises(fluid.core.EOFException):
                while True:
                    means = executor.run(program, fetch_list=["batch_norm_0.w_1"])[0].tolist()
            loader.reset()
        return means  # each place has its own

    assert_resumes(script)


@pytest.mark.parametrize("kind", ["QueueDataset", "InMemoryDataset"])
def test_datasets(kind):
    for number in range(2):
        lines = (f"3 {' '.join(map(str, x))} 1 {y[0]}\n" for x, y in samples()[number::2])
        Path(f"part{number}").write_text("".join(lines))

    def script(*args, **kwargs):
        executor, dataset = model(fields := inputs()), fluid.DatasetFactory().create_dataset(kind)
        dataset.set_use_var(fields)
        dataset.set_batch_size(BATCH)
        dataset.set_filelist(files := ["part0", "part1"])
        if kind == "InMemoryDataset":
            dataset.load_into_memory()
        for _ in fluid.Checkpoints(*args, **kwargs).epochs(EPOCHS):
            if kind == "InMemoryDataset":
                dataset.local_shuffle()
                executor.train_from_dataset(dataset=dataset)
            for file in random.sample(files, 2) if kind == "QueueDataset" else ():
                dataset.set_filelist([file])
                executor.train_from_dataset(dataset=dataset)

    assert_resumes(script, deaths=(5, 7), every=2)


@pytest.mark.parametrize("deaths", [(3, 6), (7, 7), (11, 3)])
def test_work_around_the_batches_is_done_once(deaths):
    def script(*args, **kwargs):
        executor, checkpoints, rows = model(), fluid.Checkpoints(*args, **kwargs), samples()
        bias = fluid.global_scope().find_var("fc_0.b_0").get_tensor()
        for phase in range(2):
            bias.set(np.array(bias) + phase, fluid.CPUPlace())
            for epoch in checkpoints.epochs(2):
                bias.set(np.array(bias) * 0.5, fluid.CPUPlace())
                checkpoints.extra["epochs"] = [*checkpoints.extra.get("epochs", []), epoch]
                for batch in checkpoints.batches(np.split(np.random.permutation(SAMPLES), SAMPLES // BATCH)):
                    if 0 in batch:
                        continue
                    executor.run(feed=feed([rows[at] for at in batch]))
                    if checkpoints.step == 7:
                        break
        return checkpoints.extra, checkpoints.step

    assert_resumes(script, deaths, every=2)


def test_a_run_after_the_last_step_only_finishes():
    def script():
        executor, checkpoints = model(), fluid.Checkpoints("saved")
        for _, batch in checkpoints.resume(shuffled(), EPOCHS):
            executor.run(feed=feed(batch))
        checkpoints.save()
        return random.random()

    expected, _, drawn = run(script)
    assert run(script) == (expected, 0, drawn)


def test_a_save_that_falls_at_the_end_of_a_pass_waits_for_one_step():
    def script(folder, count):
        executor, checkpoints = model(), fluid.Checkpoints(folder, every=2)
        for _, batch in checkpoints.resume(list(shuffled()())[:count], epochs=4 // count):
            executor.run(feed=feed(batch))
        return json.loads((checkpoint(1, folder) / "manifest.json").read_text())["steps"]

    assert [run(lambda: script("two", 2))[2], run(lambda: script("one", 1))[2]] == [3, 3]


def test_a_script_may_choose_its_own_moments():
    def script(folder):
        executor, checkpoints = model(), fluid.Checkpoints(folder)
        for epoch in range((checkpoints.restore() or {"done": 0})["done"], EPOCHS):
            for batch in shuffled()():
                executor.run(feed=feed(batch))
            checkpoints.save(done=np.int64(epoch + 1))

    expected, _, _ = run(lambda: script("other"))
    run(lambda: script("saved"), dies_in_step=9)
    assert run(lambda: script("saved")) == (expected, STEPS - 6, None)


def test_saving_after_a_loop_was_left_skips_no_data():
    model()
    checkpoints = fluid.Checkpoints("saved")
    for position in checkpoints.resume("ab", epochs=3):
        if position == (1, "a"):
            break
    checkpoints.save()
    assert list(fluid.Checkpoints("saved").resume("ab", epochs=2)) == [(1, "a"), (1, "b")]


def test_a_reader_that_does_not_repeat_itself_is_reported(capsys):
    def script(seed):
        executor, rows = model(), samples()
        random.Random(seed).shuffle(rows)
        for _, batch in fluid.Checkpoints("saved", every=2).resume(paddle.batch(lambda: rows, BATCH)):
            executor.run(feed=feed(batch))

    run(lambda: script(1), dies_in_step=3)
    assert run(lambda: script(2))[1] == 4 and "does not repeat its batches" in capsys.readouterr().err


@pytest.mark.parametrize("is_in_place", [False, True])
def test_an_order_that_each_epoch_shuffles_must_be_a_copy(is_in_place, capsys):
    def script():
        executor, checkpoints, rows = model(), fluid.Checkpoints("saved", every=2), samples()
        for _ in checkpoints.epochs(2):
            random.shuffle(order := rows if is_in_place else list(rows))
            for batch in checkpoints.batches(paddle.batch(order.__iter__, BATCH)):
                executor.run(feed=feed(batch))

    run(script, dies_in_step=10)
    run(script)
    assert ("no order left by earlier epochs" in capsys.readouterr().err) == is_in_place


def test_the_index_in_a_pass_goes_on():
    def script():
        executor, checkpoints, seen = model(), fluid.Checkpoints("saved", every=2), []
        for epoch, batch in checkpoints.resume(shuffled(), 2):
            executor.run(feed=feed(batch))
            seen.append((epoch, checkpoints.index))
        return seen, checkpoints.index

    run(script, dies_in_step=5)
    assert run(script)[2] == ([(0, 4), (0, 5), *((1, index) for index in range(6))], None)


def test_a_loader_that_is_started_before_the_epochs_is_reported_once(capsys):
    loader = fluid.io.DataLoader.from_generator(fields := inputs(), capacity=2, iterable=False)
    executor = model(fields)
    loader.set_sample_list_generator(shuffled()).start()
    for _ in fluid.Checkpoints("saved").epochs(3):
        executor.run()
    loader.reset()
    assert capsys.readouterr().err.count("do not keep the position of the reader made at") == 1


def test_each_that_takes_the_default_folder_has_its_own(monkeypatch):
    def script():
        executor = model()
        for _ in range(2):
            for _, batch in (checkpoints := fluid.Checkpoints()).resume(shuffled()):
                executor.run(feed=feed(batch))
            folder = checkpoints.save()
        return folder

    expected, steps, folder = run(script)
    assert (steps, folder, list(Path().iterdir())) == (12, None, [])
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("HEADRACE_CHECKPOINT_DIR", "~/saved")
    assert run(script) == (expected, 12, checkpoint(1, "saved/model-2"))
    assert run(script)[:2] == (expected, 0)


def test_a_second_reader_is_read_and_reported():
    model()
    checkpoints = fluid.Checkpoints("saved")
    with pytest.warns(RuntimeWarning, match="one reader at a time"):
        assert list(zip(checkpoints.batches([1, 2]), checkpoints.batches([3, 4]))) == [(1, 3), (2, 4)]


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda: fluid.Checkpoints("saved", keep=0), "keep must be a whole number from 1"),
        (lambda: fluid.Checkpoints("saved", every="soon"), r"test_resuming.py:\d+: every must be a number of steps"),
        (lambda: fluid.Checkpoints("saved").resume(shuffled()(), 2), "an iterator lasts for only one epoch"),
        (lambda: fluid.Checkpoints("saved", fluid.Program()).restore(), "the program keeps no variables"),
        (lambda: fluid.Checkpoints("saved", scope=fluid.Scope()).restore(), "run the startup program first"),
        (lambda: fluid.Checkpoints(__file__).restore(), "cannot keep checkpoints in"),
        (lambda: [each.restore() for each in [fluid.Checkpoints("saved")] for _ in each.epochs(1)], "inside the loops"),
    ],
)
def test_misuse_is_named(use, reason):
    model()
    with pytest.raises(ProgramError, match=reason):
        use()
