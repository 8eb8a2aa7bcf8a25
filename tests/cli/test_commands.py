"""What all commands have in common. A new one fails here until it has a row."""

import io
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from deploying import nets
from legacy.launching import HEADRACE, launch
from models import toy_data

from headrace.cli import main, parsed, parsers
from headrace.cli.caffe import _parsed as parsed_by_caffe
from headrace.models import train
from headrace.models.catalogue import MODELS


class Row(NamedTuple):
    flags: str
    """Those of SHARED that it takes."""
    keys: str = ""
    """Of a line of its JSON."""
    reads: str = ""
    """A word of its first example that names a file."""
    status_if_absent: int = 1


MACHINE = "-q --quiet --threads --device --half --tf32"
SHARED = {"--json", "-o", "--output", *MACHINE.split()}
COMMANDS = {
    "run": Row(MACHINE, reads="train.py", status_if_absent=2),
    "launch": Row(MACHINE, reads="train.py"),
    "caffe": Row(""),
    "check": Row("--json", "file problems notes", "train.py", status_if_absent=2),
    "submit": Row(f"--json -o --output {MACHINE}", "name output job warnings", "train.py"),
    "devices": Row("--json", "device kind name units memory_mb float64"),
    "models": Row("--json", "name summary reads settings"),
    "train": Row(f"--json -o --output {MACHINE}", "accuracy", "reviews.csv"),
    "eval": Row(f"--json {MACHINE}", "run model data seconds settings metrics", "runs/reviews"),
    "predict": Row(f"--json {MACHINE}", "label probability", "runs/reviews"),
    "index": Row(f"--json {MACHINE}", "documents", "runs/search"),
    "serve": Row(f"--json {MACHINE}", "http grpc warnings", "model"),
    "convert": Row("--json -q --quiet -o --output", "output format warnings", "model"),
    "quantize": Row(
        "--json -q --quiet -o --output --threads", "output method layers relative_errors warnings", "model"
    ),
    "export": Row(
        "--json -q --quiet -o --output --threads --half", "output target bytes inputs outputs warnings", "model"
    ),
    "show": Row("--json -q --quiet -o --output", "output warnings", "model"),
}
WITH_RESULTS = [name for name, row in COMMANDS.items() if row.keys and name != "serve"]
OF_THE_LIBRARY = ("train", "eval", "predict", "index")


def each(names):
    """The library's need trained runs, which take a while."""
    marked = (pytest.param(name, marks=[pytest.mark.slow] * (name in OF_THE_LIBRARY)) for name in names)
    return pytest.mark.parametrize("name", list(marked))


class Output(io.TextIOWrapper):
    """Standard output, at which `trouble` is raised."""

    def __init__(self, trouble=None):
        super().__init__(io.BytesIO(), "utf-8", write_through=True)
        self.trouble = trouble

    def write(self, text):
        if self.trouble:
            raise self.trouble
        return super().write(text)


def headrace(*words, trouble=None):
    """The exit status, or the message that stands for 1, and the output."""
    with patch("sys.argv", ["headrace", *words]), patch.dict(os.environ), redirect_stdout(output := Output(trouble)):
        try:
            status = main()
        except SystemExit as ended:
            status = ended.code
    return status or 0, output.buffer.getvalue().decode()


def examples_of(*words):
    status, text = headrace(*words, "--help")
    assert status == 0
    lines = re.split(r"\nexamples?:\n", text)[1].replace("\\\n", " ").splitlines()
    assert all(line.startswith("  headrace ") for line in lines)
    return [shlex.split(line)[1:] for line in lines]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train("sentiment", toy_data.reviews(folder / "a", 40), folder / "reviews", epochs=1)
    train("two-tower", toy_data.questions(folder / "b", 40), folder / "search", epochs=1, buckets=500)
    return folder


@pytest.fixture
def example(name, request, tmp_path, monkeypatch):
    """The command's first, in a folder with the files that it names."""
    monkeypatch.chdir(tmp_path)
    nets.saved(tmp_path / "model", lambda: (["image"], [nets.conv_bn(nets.fluid.data("image", [None, 3, -1, -1]), 4)]))
    np.save("images.npy", nets.normal(2, 3, 8, 8))
    Path("train.py").write_text("import os, sys; print(*sys.argv[1:], os.environ['HEADRACE_THREADS'])")
    Path("documents.txt").write_text("1 2\n3 4\n")
    shutil.copy(toy_data.reviews(tmp_path / "data", 40), "reviews.csv")
    if name in OF_THE_LIBRARY and name != "train":
        shutil.copytree(request.getfixturevalue("runs"), "runs")
    first = examples_of(name)[0]
    assert name != "submit" or "--dry-run" in first  # no test may reach a real cluster
    return first


def with_flags(example, *flags):
    """Before a script, whose own they would otherwise be."""
    return [example[0], *flags, *example[1:]]


def test_the_table_has_every_command_and_its_shared_flags():
    taken = {name: SHARED.intersection(parser._option_string_actions) for name, parser in parsers()[1].items()}
    assert taken == {name: set(row.flags.split()) for name, row in COMMANDS.items()}


def test_the_manual_lists_every_command():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"`{name}`" not in page] == []


def test_every_help_has_examples_that_it_takes():
    tools = re.findall(r"^    (\w+)", headrace("caffe", "--help")[1], re.MULTILINE)
    assert {"train", "link"} < set(tools)
    for words in [*([name] for name in COMMANDS), *(["caffe", x] for x in tools), *(["train", x] for x in MODELS)]:
        examples = examples_of(*words)
        assert examples[0][: len(words)] == words
        for example in examples:
            options = parsed(example)
            assert callable(parsed_by_caffe(options.arguments).tool if example[0] == "caffe" else options.command)
    assert headrace("help", "eval") == headrace("eval", "--help") == headrace("eval", "--h")


@each(WITH_RESULTS)
def test_the_first_example_works_and_gives_json(name, example):
    status, output = headrace(*with_flags(example, "--json"))
    results = [*map(json.loads, output.splitlines())]
    assert status == 0 and results
    for result in results:
        assert set(COMMANDS[name].keys.split()) <= set(result)
        assert os.path.exists(result.get("output") or ".")


@each(WITH_RESULTS)
@pytest.mark.parametrize(("trouble", "status"), [(KeyboardInterrupt, 130), (BrokenPipeError, 141)])
def test_ctrl_c_and_a_closed_pipe(example, trouble, status):
    assert headrace(*with_flags(example, "--json"), trouble=trouble) == (status, "")


def test_a_command_works_with_no_standard_output(tmp_path):
    (tmp_path / "a.py").touch()
    assert launch(tmp_path, "sh", "-c", '"$@" >&-', "sh", *HEADRACE, "check", "a.py") == (0, "", "")


@each(name for name, row in COMMANDS.items() if row.reads)
def test_a_missing_file_is_named(name, example):
    words = ["absent" if word == COMMANDS[name].reads else word for word in example]
    status, output, errors = launch(".", *HEADRACE, *words)
    assert (status, output) == (COMMANDS[name].status_if_absent, "")
    assert "absent" in errors and "Traceback" not in errors


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "caffe"])
def test_a_mistyped_flag_gets_the_commands_own_usage(name, capsys):
    assert headrace(*with_flags(examples_of(name)[0], "--hlep")) == (2, "")
    errors = capsys.readouterr().err
    assert errors.startswith(f"usage: headrace {name}") and errors.endswith("--hlep\nhint: did you mean --help?\n")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run --t --d cpu a.py --q", {"tf32": True, "device": "cpu", "script": "a.py", "arguments": ["--q"]}),
        ("submit --to slurm --np 1 --q long --d a.py", {"queue": "long", "dry_run": True, "script": "a.py"}),
        ("train --d photos -orun resnet", {"data": "photos", "output": "run", "model": "resnet"}),
        ("predict run a --t 3 --d=drawn --de cpu", {"top": 3, "draw": "drawn", "device": "cpu"}),
    ],
)
def test_a_shared_flag_takes_over_no_abbreviation(line, expected):
    assert vars(parsed(line.split())).items() >= expected.items()


@each(["run", "launch"])
def test_a_program_gets_its_arguments_and_threads(example):
    status, output, _ = launch(".", *HEADRACE, *with_flags(example, "--threads", "3"))
    assert status == 0 and output.endswith("--epochs 5 3\n")


@each(["train"])
@pytest.mark.parametrize("flags", [[], ["--quiet"]])
def test_quiet_leaves_a_terminal_empty(example, flags):
    ours, theirs = pty.openpty()
    command, shown = [*HEADRACE, *with_flags(example, *flags)], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        with suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 4096):
                shown += more
        assert b"accuracy" in child.stdout.read()
    os.close(ours)
    assert shown == b"" if flags else "·" in shown.decode()


@each(["submit"])
def test_a_job_gets_its_threads_and_device(example):
    job = headrace(*with_flags(example, "--half", "--device", "cuda", "--threads=3"))[1]
    assert re.findall(r"export HEADRACE_(?:THREADS|DEVICE|HALF|TF32)=(\w+)", job) == ["3", "cuda", "1"]


@each(name for name, row in COMMANDS.items() if "--device" in row.flags and name != "submit")
def test_a_device_that_is_not_there_is_refused(example):
    status, _, errors = launch(".", *HEADRACE, *with_flags(example, "--device", "abacus"))
    assert status == 1 and errors.endswith("or auto, not 'abacus'\n")


@each(["serve"])
def test_a_server_gives_its_address_as_json(name, example):
    command = [sys.executable, "-m", "headrace", *example, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            result = json.loads(server.stdout.readline())
        finally:
            server.terminate()
    assert list(result) == COMMANDS[name].keys.split() and re.fullmatch(r"127\.0\.0\.1:[1-9]\d+", result["http"])


@pytest.mark.parametrize(
    ("line", "status", "advice"),
    [
        ("", 2, "run an old script"),
        ("rnu train.py", 2, "did you mean run?"),
        ("train.py", 2, "write `headrace run train.py`"),
        ("run python3 train.py", 2, "takes the place of `python3`"),
        ("run solver.prototxt", 1, "headrace caffe train -solver"),
    ],
)
def test_a_newcomers_slip_gets_advice(tmp_path, line, status, advice):
    (tmp_path / "train.py").touch()
    ended, _, errors = launch(tmp_path, *HEADRACE, *line.split())
    assert ended == status and advice in errors


def test_check_gives_a_line_for_each_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text("import paddle.v2\nprint 1")
    (tmp_path / "b.py").touch()
    status, output = headrace("check", ".", "--json")
    found = [(x["file"], len(x["problems"]), len(x["notes"])) for x in map(json.loads, output.splitlines())]
    assert (status, found) == (1, [("a.py", 1, 1), ("b.py", 0, 0)])
