import os
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fluid.data import slots
from fluid.data.recording import recorded
from hypothesis import given
from hypothesis import strategies as st
from legacy.launching import run_script, write

from headrace import fluid
from headrace.fluid.dataset import slot_files
from headrace.fluid.dataset.parsing import BadLine, Parser
from headrace.fluid.dataset.samples import Slot
from headrace.fluid.incubate import data_generator

KINDS = ["QueueDataset", "InMemoryDataset"]
CLEAN = "2 4 7 2 0.5 1\n1 3 2 2 3\n3 1 2 3 2 4 5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dataset_of(*contents, **options):
    """Of lines that hold a sequence of ids and two floats."""
    files = {f"part-é{number}": content for number, content in enumerate(contents)}
    write(Path(), {name: each.encode() if isinstance(each, str) else each for name, each in files.items()})
    variables = [fluid.data("ids", [None, 1], "int64", 1), fluid.data("x", [None, 2])]
    return slots.dataset_of(fluid, variables, files, **options)


def numbered(numbers):
    return "".join(f"1 {number} 2 {number} 0\n" for number in numbers)


def batches_of(dataset, name="ids"):
    return [np.ravel(feed[name]).tolist() for feed in dataset._feeds()]


@pytest.mark.parametrize("name", slots.TRAININGS)
def test_training_is_the_originals(name, tmp_path):
    for ours, theirs in zip(slots.trained(fluid, tmp_path, *slots.TRAININGS[name]), recorded("slots")[name]):
        np.testing.assert_allclose(ours.ravel(), theirs["values"], rtol=1e-5, atol=1e-7)


def test_descriptions_and_generated_lines_are_the_originals(tmp_path):
    assert slots.descriptions(fluid, tmp_path) == recorded("slots")["descriptions"]
    assert slots.generated(data_generator) == recorded("slots")["generated"]


def test_a_loader_groups_batches_as_the_original_does(tmp_path):
    assert slots.loaded(fluid, tmp_path) == recorded("slots")["loaded"]


def test_a_compiled_program_and_its_loader(executor, capsys):
    dataset, main = dataset_of(numbered([1, 2]), numbered([3, 4])), fluid.default_main_program()
    total = fluid.layers.reduce_sum(main.global_block().var("x"))
    compiled = fluid.CompiledProgram(main).with_data_parallel(places=fluid.cpu_places(2))
    [feeds] = fluid.io.DataLoader.from_dataset(dataset, fluid.cpu_places(2))
    assert executor.run(compiled, feeds, [total])[0].tolist() == [3, 7]
    executor.infer_from_dataset(compiled, dataset, fetch_list=[total], fetch_info=["total"], print_period=1)
    assert re.findall(r"data: (.*)", capsys.readouterr().out) == ["[3]", "[7]"]


IDS, FLOATS = st.integers(-(2**63), 2**64 - 1), st.floats(width=32, allow_nan=False)


@given(st.lists(st.tuples(st.lists(IDS, min_size=1, max_size=3), st.lists(FLOATS, min_size=1, max_size=3)), max_size=4))
def test_numbers_are_read_exactly(samples):
    text = "\n".join(" ".join(map(str, [len(ids), *ids, len(floats), *floats])) for ids, floats in samples)
    ids, floats = Parser(text.encode()).samples([Slot("ids", False, False, ()), Slot("x", True, False, ())])
    assert ids.values.view(np.uint64).tolist() == [each % 2**64 for sample in samples for each in sample[0]]
    assert floats.values.tolist() == [each for sample in samples for each in sample[1]]
    assert np.diff(ids.offsets).tolist() == [len(sample[0]) for sample in samples]


@given(st.text("0112 \n\t-._e\0é", max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        columns = Parser(text.encode()).samples([Slot("x", True, False, ()), Slot("ids", False, False, ())])
    except BadLine as error:
        assert text.split("\n")[error.line].strip(" \t")
    else:
        assert len(columns[0].offsets) - 1 == sum(bool(line.strip(" \t")) for line in text.split("\n"))


@pytest.mark.parametrize("command", [None, "cat -"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(keepends=True)),
        "\n \n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(" ", " \t").replace("\n", " \r"),
        CLEAN.rstrip().replace(" 7 ", " 7.0 ").replace(" 4 ", " +4 ").replace(" 3 ", " 3.000000e+00 "),
    ],
)
def test_files_as_people_save_them(content, command, monkeypatch):
    monkeypatch.setattr(slot_files, "_PIECE", 16)
    dataset = dataset_of(content, "", command=command)
    assert batches_of(dataset) == [[4, 7, 3], [1, 2, 3]]
    assert batches_of(dataset, "x") == [[0.5, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3", "slot x is missing"),
        ("1 3 2 0.5", "the line ends inside slot x, whose count is '2'"),
        ("0 2 1 1", "slot ids needs at least one value"),
        ("9223372036854775807 1", "the line ends inside slot ids"),
        ("ids,x", "the count of slot ids must be a whole number of 64 bits, not 'ids,x'"),
        ("1 3.5 2 1 1", "slot ids must be a whole number of 64 bits, not '3.5'"),
        ("1 18446744073709551616 2 1 1", "slot ids must be a whole number"),
        ("1 nan 2 1 1", "slot ids must be a whole number"),
        ("1 3 2 1 0,5", "slot x must be a number, not '0,5'"),
        ("1 3 2 1 1_5", "slot x must be a number, not '1_5'"),
        ("1 3 2 1 1.5\0", r"slot x must be a number, not '1.5\x00'"),
        ("1 1_5 2 1 1", "slot ids must be a whole number of 64 bits, not '1_5'"),
        ("1 3 3 1 1 1", "slot x needs 2 values, and its count is '3'"),
        ("1 3 2 1 " + "1" * 99, "slot x takes numbers of up to 64 characters"),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_line_is_named(line, message, kind, monkeypatch):
    monkeypatch.setattr(slot_files, "_PIECE", 20)
    with pytest.raises(ValueError, match=re.escape(f"part-é1:5: {message}")):
        batches_of(dataset_of(CLEAN, f"{CLEAN}\n{line}\n{CLEAN}", kind=kind))


def test_a_line_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr("headrace.fluid.dataset.slot_files._LONGEST_LINE", 2 << 20)
    with pytest.raises(ValueError, match=r"line 4 from .*: the line is over 2 MiB"):
        batches_of(dataset_of(CLEAN, command="cat - /dev/zero"))


def test_an_id_that_may_be_rounded_is_read_with_a_warning():
    with pytest.warns(UserWarning, match=r"part-é0:2: slot ids may have lost the last digits of '1.000000e\+07'"):
        assert batches_of(dataset_of("1 1e3 2 0 0\n1 1.000000e+07 2 0 0\n")) == [[1000, 10**7]]


def test_what_follows_the_slots_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="part-é0:2: what follows the 2 slots"):
        assert batches_of(dataset_of("1 1 2 0 0\n1 2 2 0 0 1 9\n")) == [[1, 2]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("printf '1 3 2'; exit 3", "part-é0: the command `printf '1 3 2'; exit 3` failed with status 3"),
        ("kill -9 $$", "was killed by signal 9"),
        ("echo starting; cat", "part-é0: line 1 from `echo starting; cat`: the count of slot ids"),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_command_that_goes_wrong(command, message, kind):
    with pytest.raises(ValueError, match=re.escape(message)):
        batches_of(dataset_of(CLEAN, command=command, kind=kind))


def test_a_pass_that_is_abandoned_ends_its_command(monkeypatch):
    monkeypatch.setattr(slot_files, "_PIECE", 100)
    before = set(threading.enumerate())
    feeds = dataset_of("", command="echo $$ > pid; exec yes 1 1 2 0 0")._feeds()
    next(feeds)
    [reader] = set(threading.enumerate()) - before
    feeds.close()
    reader.join(60)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_threads_take_turns_and_batch_their_own_files():
    dataset = dataset_of(numbered([1, 2, 3]), numbered([4, 5, 6]), numbered([7, 8]))
    dataset.set_thread(2)
    assert batches_of(dataset) == [[1, 2], [4, 5], [3, 7], [6], [8]]


def test_shuffles_keep_samples_whole_unless_slots_are_shuffled():
    np.random.seed(0)
    numbers = list(range(1, 21))
    dataset = dataset_of(numbered(numbers[:9]), numbered(numbers[9:]), kind="InMemoryDataset", batch_size=99)
    assert (dataset.get_memory_data_size(), batches_of(dataset)) == (20, [numbers])
    dataset.global_shuffle()
    [ids], [x] = batches_of(dataset), batches_of(dataset, "x")
    assert sorted(ids) == numbers != ids == x[::2]
    dataset.set_fea_eval(100)
    dataset.slots_shuffle(["x"])
    assert batches_of(dataset) == [ids] and batches_of(dataset, "x") != [x]
    dataset.slots_shuffle([])
    assert batches_of(dataset, "x") == [x]


def test_loading_replaces_what_was_held_unless_it_fails():
    dataset = dataset_of(numbered([1]), kind="InMemoryDataset")
    Path("part-é0").write_text(numbered([2]))
    dataset.load_into_memory()
    Path("part-é0").write_text("1")
    with pytest.raises(ValueError, match="the line ends"):
        dataset.load_into_memory()
    assert batches_of(dataset) == [[2]]


def test_preloading_with_instance_ids():
    dataset = dataset_of("", kind="InMemoryDataset")
    Path("part-é0").write_text("1 line-a 1 text 1 5 2 0 0\n")
    dataset.set_parse_ins_id(True)
    dataset.set_parse_content(True)
    dataset.preload_into_memory(2)
    dataset.wait_preload_done()
    assert batches_of(dataset) == [[5]]
    dataset.release_memory()
    with pytest.raises(ValueError, match="call its load_into_memory"):
        batches_of(dataset)


@pytest.mark.parametrize("declared", [([None], "int64", 1), ([1], "int64", 1), ([None, 1], "int64", 0)])
def test_declarations_that_fluid_does_not_check(declared, executor, capsys):
    Path("ids").write_text("2 1 2\n1 5\n")
    ids = fluid.data("ids", *declared)
    executor.train_from_dataset(
        dataset=slots.dataset_of(fluid, [ids], ["ids"]), fetch_list=[ids], fetch_info=["got"], print_period=1
    )
    assert capsys.readouterr().out == (
        "got\tids\t\tlod: {{0, 2, 3}}\n\tdim: 3, 1\n\tlayout: NCHW\n\tdtype: int64_t\n\tdata: [1 2 5]\n\t\n"
    )


def test_printing_and_the_fetch_handler(executor, capsys):
    dataset = dataset_of(numbered(range(1, 6)), batch_size=1)
    half = fluid.layers.mean(fluid.default_main_program().global_block().var("x"))
    total = fluid.layers.create_global_var([1], 0.0, "float32", persistable=True)
    fluid.layers.sums([total, half], out=total)
    executor.run(fluid.default_startup_program())
    seen = []
    handler = fluid.executor.FetchHandler({"half": half, "total": total}, period_secs=0)
    handler.handler = lambda values: seen.append((values["half"].item(), values["total"].item()))
    executor.train_from_dataset(
        None, dataset, fetch_list=[half], fetch_info=["m"], print_period=2, fetch_handler=handler
    )
    assert re.findall(r"data: (.*)", capsys.readouterr().out) == ["[1]", "[2]"]
    assert seen == [(0.5, 0.5), (1, 1.5), (1.5, 3), (2, 5), (2.5, 7.5)]
    executor.infer_from_dataset(dataset=dataset, debug=True)
    assert "test_slots.py" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: fluid.DatasetFactory().create_dataset("BoxPSDataset"), "no dataset 'BoxPSDataset'"),
        (lambda: fluid.QueueDataset().set_use_var([fluid.data("a", [1], "int32")]), "a is int32"),
        (lambda: fluid.QueueDataset().set_pv_batch_size(2), "set_pv_batch_size belongs to"),
        (lambda: fluid.InMemoryDataset().global_shuffle(SimpleNamespace(worker_num=lambda: 2)), "several trainers"),
        (lambda: fluid.InMemoryDataset().load_into_memory(), "call its set_use_var"),
        (lambda: batches_of(slots.dataset_of(fluid, [fluid.data("a", [1])], ["absent"])), "absent: the dataset lists"),
        (lambda: fluid.Executor().train_from_dataset(dataset=dataset_of(), fetch_list=["x"]), "0 captions"),
        (lambda: data_generator.MultiSlotDataGenerator()._gen_str([("a", [])]), "slot a needs a list"),
        (lambda: data_generator.MultiSlotDataGenerator()._gen_str([("a", ["1"])]), "a slot holds numbers"),
        (lambda: data_generator.MultiSlotDataGenerator()._gen_str(("a", [1])), "a sample is a list such as"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_a_generator_as_the_command_of_an_old_script(tmp_path):
    reader = """
        import paddle.fluid.incubate.data_generator as dg

        class Reader(dg.MultiSlotDataGenerator):
            def generate_sample(self, line):
                def samples():
                    yield zip(["ids"], [[{"a": 1, "b": 2}[word] for word in line.rstrip("\\n").split(",")]])
                return samples

        Reader().run_from_stdin()
    """
    write(tmp_path, {"reader.py": reader, "raw.csv": "a,b\r\n\r\nb\r\n".encode("utf-8-sig")})
    source = """
        import paddle.fluid as fluid
        ids = fluid.layers.data("ids", [1], dtype="int64", lod_level=1)
        dataset = fluid.DatasetFactory().create_dataset()
        dataset.set_use_var([ids])
        dataset.set_pipe_command("python reader.py")
        dataset.set_filelist(["raw.csv"])
        fluid.Executor().train_from_dataset(fluid.default_main_program(), dataset, None, 1, False, [ids], ["got"], 1)
    """
    assert "\tdata: [1 2 2]" in run_script(tmp_path, source)
