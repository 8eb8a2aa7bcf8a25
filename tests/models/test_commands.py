import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from headrace.models import Run
from headrace.models.catalogue import MODELS


def flags(settings):
    return [str(word) for name, value in settings.items() for word in ("--" + name.replace("_", "-"), value)]


def test_models_are_listed(command):
    assert [line.split()[0] for line in command("models").splitlines()[: 2 * len(MODELS) : 2]] == list(MODELS)
    listed = [json.loads(line) for line in command("models", "--json").splitlines()]
    assert listed[0]["settings"]["flip"] is True


@pytest.mark.parametrize("model", MODELS)
def test_help_lists_the_settings(model, command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("train", model, "--help")
    assert "--learning-rate X" in capsys.readouterr().out


def test_train_then_compare(toys, command, tmp_path):
    first, data = toys.run("sentiment").folder, toys.data("sentiment")
    settings = flags(toys.settings("sentiment") | {"learning_rate": 0.0})
    metrics = json.loads(command("train", "sentiment", "--data", data, "-o", tmp_path / "idle", "--json", *settings))
    rows = {row[0]: row[1:] for row in map(str.split, command("eval", first, tmp_path / "idle").splitlines())}
    assert rows["--learning-rate"] == ["0.02", "0"]
    assert "--seed" not in rows
    assert list(map(float, rows["accuracy"])) == [1, metrics["accuracy"]]
    assert "different data" in command("eval", first, toys.run("tagger").folder)
    assert json.loads(command("eval", first, "--data", data, "--json"))["metrics"]["accuracy"] == 1


def test_predict_takes_texts_files_and_standard_input(toys, command, tmp_path, monkeypatch):
    folder = toys.run("sentiment").folder
    (tmp_path / "new.txt").write_text("\ufeffbad\r\n\r\nnot bad\r\n", "utf-8")
    (tmp_path / "new.csv").write_text('id;review\n1;"good;\n\x1b[2J"\n')
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfnot good\r\n")))
    lines = command("predict", folder, "good", tmp_path / "new.txt", tmp_path / "new.csv", "-").splitlines()
    assert [line.split("\t")[:2] for line in lines] == [
        ["good", "pos"],
        ["bad", "neg"],
        ["not bad", "pos"],
        [r"good;\n\x1b[2J", "pos"],
        ["not good", "neg"],
    ]
    assert command("predict", toys.run("tagger").folder, "张三看书").split("\t")[1] == "张三/nr 看/v 书/n\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "RUN", "missing.txt"], "No such file or directory: 'missing.txt'"),
        (["predict", "RUN", "my reviews.csv"], "No such file"),
        (["predict", "RUN", " "], "the input is empty"),
        (["predict", "RUN", "good", "--top", "0"], "--top must be at least 1"),
        (["predict", "RUN", "good", "--draw", "out"], "--draw needs boxes"),
        (["index", "RUN", "corpus.txt"], "sentiment searches nothing"),
        (["eval", "."], "this is not a run folder"),
        (["eval", "RUN", "--data", "nowhere"], "nowhere: there is no such file or folder"),
        (["train", "vgg", "-o", "out"], "(?s)there is no model 'vgg'.*hint: choose one of resnet"),
        (["train", "tagger", "-o", "out"], "tagger needs --data: CoNLL"),
    ],
)
def test_a_mistake_is_one_message(words, message, toys, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        command(*(toys.run("sentiment").folder if word == "RUN" else word for word in words))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_boxes_are_drawn(toys, command, tmp_path):
    images = toys.data("ssd") / "JPEGImages"
    lines = command("predict", toys.run("ssd").folder, images, "--json", "--draw", tmp_path, "--top", "1").splitlines()
    assert len(list(tmp_path.iterdir())) == 200
    answer = json.loads(lines[0])
    drawn = Image.open(tmp_path / os.path.basename(answer["input"]).replace(".png", ".boxes.png"))
    changed = (np.array(drawn) != np.array(Image.open(answer["input"]))).any(2)
    left, _, right, bottom = map(int, answer["box"])
    assert changed[min(bottom, 39), left:right].all()
    assert not changed[bottom - 2, left + 2 : right - 2].any()


def test_another_corpus_can_be_indexed(toys, command, tmp_path):
    shutil.copytree(toys.run("two-tower").folder, folder := tmp_path / "run")
    pairs = [line.split("\t") for line in toys.data("two-tower").read_text().splitlines()[1:4]]
    (tmp_path / "corpus.txt").write_text("".join(f"{document}\n" for _, document in pairs * 2))
    assert command("index", folder, tmp_path / "corpus.txt") == "indexed 3 documents\n"
    matches = [line.split("\t")[3] for line in command("predict", folder, pairs[1][0]).splitlines()]
    assert (len(matches), matches[0]) == (3, pairs[1][1])


@pytest.mark.parametrize("model", ["deepfm", "transformer"])
@pytest.mark.slow
def test_a_run_can_be_shown(model, toys, command, tmp_path):
    command("show", toys.run(model).folder, "-o", tmp_path / "page.html")
    assert {"deepfm": "lookup_table", "transformer": "while"}[model] in (tmp_path / "page.html").read_text("utf-8")


def test_a_terminal_gets_a_bar(toys, tmp_path):
    ours, theirs = pty.openpty()
    words = ["train", "sentiment", "--data", toys.data("sentiment"), "-o", tmp_path, *flags(toys.settings("sentiment"))]
    shown, environment = b"", os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen([sys.executable, "-m", "headrace", *words], stderr=theirs, env=environment) as process:
        os.close(theirs)
        with pytest.raises(OSError, match="Input/output"):  # which is how a terminal ends
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert re.search(r"epoch 1 of 5 [━·]{24} \d+ of 45", shown.decode())
    assert "epoch 5 of 5, at" in shown.decode()


RING, SERVERS = ["--nproc", "2"], ["--servers", "2", "--trainers", "2"]


@pytest.mark.parametrize(
    ("model", "job"),
    [
        ("sentiment", RING),
        ("deepfm", SERVERS),
        *(
            pytest.param(model, job, marks=pytest.mark.slow)
            for model, job in [("deepfm", RING), ("two-tower", RING), ("resnet", SERVERS), ("lstm-lm", SERVERS)]
        ),
    ],
)
@pytest.mark.slow
def test_it_trains_under_launch(model, job, toys, tmp_path):
    words = ["train", model, "--data", toys.data(model), "-o", tmp_path / "run", *flags(toys.settings(model))]
    launch = [sys.executable, "-m", "headrace", "launch", *job, "-m", "headrace", *words]
    done = subprocess.run(launch, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    (metric, alone), run = next(iter(toys.run(model).metrics.items())), Run(tmp_path / "run")
    assert run.evaluate()[metric] == pytest.approx(run.metrics[metric]) == pytest.approx(alone, rel=0.1)
    assert json.loads((run.folder / "run.json").read_text())["processes"] == 2
    assert (done.stdout + done.stderr).count("epoch 1 of") == 1
