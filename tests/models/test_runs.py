"""Run folders: what they hold, resuming, and refusing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fuzz.folders import resealed, write_files
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from headrace.errors import ProgramError
from headrace.models import Run, train
from headrace.models.catalogue import MODELS
from headrace.models.search import Index

SAMPLE = Path(__file__).with_name("sample")


def record(folder):
    return json.loads((folder / "run.json").read_text())


def model_files(folder):
    return {path.name: path.read_bytes() for path in (folder / "model").iterdir()}


def test_a_run_describes_itself(toys):
    found = record(toys.run("sentiment").folder)
    assert (found["model"], found["version"], found["epochs_done"]) == ("sentiment", 1, 5)
    assert found["settings"].items() >= (toys.settings("sentiment") | {"seed": 1, "encoder": "cnn"}).items()
    assert [(part["examples"], len(part["sha256"])) for part in found["data"].values()] == [(360, 64), (40, 64)]
    assert [each["epoch"] for each in found["history"]] == [1, 2, 3, 4, 5]
    assert found["history"][-1]["loss"] < found["history"][0]["loss"] / 2


def test_tensorboard_reads_its_logs(toys):
    run = toys.run("sentiment")
    events = EventAccumulator(str(run.folder / "logs")).Reload()
    assert [each.step for each in events.Scalars("train/loss")] == list(range(0, 225, 20))
    assert events.Scalars("held_out/accuracy")[-1].value == pytest.approx(run.metrics["accuracy"])
    assert "weights/embedding" in events.Tags()["histograms"]
    assert any(node.op == "sequence_conv" for node in events.Graph().node)


def test_the_seed_decides_the_bits(toys, tmp_path):
    expected = model_files(toys.run("sentiment").folder)
    assert model_files(toys.train("sentiment", tmp_path / "same").folder) == expected
    assert model_files(toys.train("sentiment", tmp_path / "other", seed=0).folder)["embedding"] != expected["embedding"]


@pytest.mark.parametrize("step", [0, 44, 100])
def test_an_interrupted_run_ends_with_the_same_bits(step, toys, tmp_path, monkeypatch):
    expected, kind, calls = toys.run("sentiment").folder, MODELS["sentiment"], []
    feed = kind.training_feed

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == step + 1:
            raise KeyboardInterrupt
        return feed(*arguments)

    monkeypatch.setenv("HEADRACE_CHECKPOINT_EVERY", "7")
    monkeypatch.setattr(kind, "training_feed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        toys.train("sentiment", tmp_path)
    toys.train("sentiment", tmp_path)
    assert len(calls) < 225 + 15
    assert model_files(tmp_path) == model_files(expected)
    assert record(tmp_path)["history"] == record(expected)["history"]


def test_a_finished_run_is_left_alone_unless_it_is_given_more_epochs(toys, tmp_path, capsys):
    shutil.copytree(toys.run("sentiment").folder, folder := tmp_path / "moved")
    before = record(folder)
    assert toys.train("sentiment", folder).metrics == before["metrics"]
    assert "has finished its 5 epochs already" in capsys.readouterr().err
    assert record(folder) == before
    toys.train("sentiment", folder, epochs=6)
    assert record(folder)["history"][:-1] == before["history"]
    assert record(folder)["epochs_done"] == 6


def test_another_run_is_not_overwritten(toys, tmp_path):
    folder = toys.run("sentiment").folder
    with pytest.raises(ProgramError, match="another run, which has --epochs 5, --seed 1"):
        toys.train("sentiment", folder, seed=2, epochs=4)
    with pytest.raises(ProgramError, match="another run, which has the model sentiment"):
        toys.train("tagger", folder)
    (other := tmp_path / "other.csv").write_text(toys.data("sentiment").read_text() + "good,pos\n")
    with pytest.raises(ProgramError, match="another run, which has other data"):
        train("sentiment", other, folder, **toys.settings("sentiment"))
    with pytest.raises(ProgramError, match="neither a run nor an empty folder"):
        toys.train("sentiment", tmp_path)
    assert list(tmp_path.iterdir()) == [other]


def test_parts_and_changed_data(toys, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(toys.data("sentiment"), data / "train.csv")
    (data / "dev.csv").write_text("text,label\ngood,pos\nbad,neg\nbad,mixed\nnot bad,pos\n")
    (data / "test.csv").write_text("text,label\ngood,neg\n")
    assert train("sentiment", data, tmp_path / "run", **toys.settings("sentiment"))["accuracy"] == 0.75
    assert Run(tmp_path / "run").evaluate(data / "test.csv")["accuracy"] == 0
    (data / "dev.csv").write_text("text,label\ngood,pos\n")
    with pytest.raises(ProgramError, match=r"dev.csv: the data has changed since training"):
        Run(tmp_path / "run").evaluate()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("sentiment", {"epoch": 3}, "(?s)sentiment has no setting --epoch.*hint: did you mean --epochs"),
        ("sentiment", {"batch_size": 0}, "--batch-size must be at least 1, got 0"),
        ("sentiment", {"dropout": 1}, "--dropout must be at least 0 and under 1"),
        ("sentiment", {"learning_rate": float("nan")}, "--learning-rate must be at least 0"),
        ("sentiment", {"hidden": "3"}, "--hidden must be of type int"),
        ("sentiment", {"encoder": "rnn"}, "--encoder must be one of bow, cnn, gru"),
        ("transformer", {"heads": 5}, "--width must be even and a multiple of --heads"),
        ("resnet", {"freeze": True}, "--freeze needs --pretrained"),
        ("deepfm", {"ignore": "usr"}, "there is no column usr"),
        ("two-tower", {"batch_size": 1}, "a batch needs two different documents"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(model, settings, message, toys, tmp_path):
    with pytest.raises(ProgramError, match=message):
        toys.train(model, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error(toys, tmp_path):
    with pytest.raises(ProgramError, match=r"(?s)the loss is (nan|inf) at step \d+.*hint: lower --learning-rate"):
        toys.train("sentiment", tmp_path, learning_rate=1e30)
    with pytest.raises(ProgramError, match="training has saved no model yet"):
        Run(tmp_path).evaluate()
    assert toys.train("sentiment", tmp_path).metrics["accuracy"] > 0.95  # there was nothing to lose


def test_version_1_opens():
    [answer] = Run(SAMPLE).predict(["red apple"], top=1)
    assert answer["match"] == "pomme rouge"


def test_a_stored_run_keeps_accents_apart_if_it_was_trained_so():
    together, apart = (Run(SAMPLE).feed([text])["pieces"] for text in ("é", "e\u0301"))
    assert (len(np.array(together)), len(np.array(apart))) == (1, 3)


@pytest.mark.parametrize("name", ["run.json", "learned.json", "index.npz"])
def test_damage_is_named(name, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "run")
    (path := tmp_path / "run" / name).write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ProgramError, match=f"{name} is damaged"):
        list(Run(tmp_path / "run").predict(["red apple"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": []}, r"it\['settings'\] cannot be \[\]"),
        ({"settings": {"dropout": "none"}}, "--dropout must be of type float"),
        ({"model": "tower"}, "there is no model 'tower'"),
    ],
)
def test_a_record_that_makes_no_sense_is_named(change, message, tmp_path):
    write_files(tmp_path, resealed({"run.json": json.dumps(record(SAMPLE) | change).encode()}))
    with pytest.raises(ProgramError, match=f"run.json is damaged: .*{message}"):
        Run(tmp_path)


@pytest.mark.parametrize(
    ("names", "shape", "message"),
    [
        ([], (0, 4), "0 names"),
        (["a"], (2, 4), r"1 names for float32\[2, 4\]"),
        (["a"], (1, 3), "3 elements, and not 4"),
    ],
)
def test_an_index_that_makes_no_sense_is_named(names, shape, message, tmp_path):
    shutil.copytree(SAMPLE, run := tmp_path / "run")
    Index(names, np.ones(shape, "float32")).write(run, record(run)["epochs_done"], is_users=True)
    with pytest.raises(ProgramError, match=f"index.npz is damaged: .*{message}"):
        list(Run(run).predict(["red apple"]))


def test_the_nearest_are_exact():
    vectors, queries = np.random.default_rng(0).normal(size=(2, 50, 8)).astype("float32")
    index = Index(list(map(str, range(50))), vectors)
    for count in (1, 7, 50, 80):
        places, scores = index.nearest(queries, count)
        np.testing.assert_array_equal(places, np.argsort(-(queries @ vectors.T))[:, :count])
        np.testing.assert_allclose(scores, np.take_along_axis(queries @ vectors.T, places, 1), atol=1e-5)


def test_recall_counts_what_reranking_changes_and_never_the_query_itself():
    recipe, angles = MODELS["image-search"](), np.radians([0, 10, 30, 90])
    index = Index(list("abcd"), np.column_stack([np.cos(angles), np.sin(angles)]))
    recipe.rescored = lambda models, queries, candidates, cosines: -cosines
    found = recipe.recalls({}, index, index.vectors, "xxyy", [{label} for label in "xxyy"])
    assert (found["recall@1 before reranking"], found["recall@1"], found["recall@10"]) == (0.75, 0.25, 1)


@pytest.mark.parametrize(
    ("model", "contents", "message"),
    [
        ("sentiment", "text,label\ngood,1\nbad,0\n", r"training saw the labels \['neg', 'pos'\], and not \['0', '1'\]"),
        ("deepfm", "user,tags,price,click\nu1,cat,3,1\n", "there is no column item"),
        ("transformer", f"source,target\n{'cat ' * 600},chat\n", "'cat cat .* has 600 pieces"),
    ],
)
def test_held_out_data_that_cannot_be_scored_is_refused_before_training(model, contents, message, toys, tmp_path):
    (tmp_path / "held.csv").write_text(contents)
    with pytest.raises(ProgramError, match=f"held.csv: {message}"):
        train(model, toys.data(model), tmp_path / "run", tmp_path / "held.csv", **toys.settings(model))
    assert not (tmp_path / "run").exists()


def test_a_score_on_training_data_is_marked(toys, capsys):
    toys.run("sentiment").evaluate(toys.data("sentiment"))
    assert "so its score there is too good" in capsys.readouterr().err


def test_more_epochs_lose_neither_the_model_nor_the_users_index(toys, tmp_path):
    shutil.copytree(toys.run("two-tower").folder, folder := tmp_path / "run")
    (tmp_path / "corpus.txt").write_text("mine\n")
    Run(folder).index(tmp_path / "corpus.txt")
    with pytest.raises(ProgramError, match="no index of its present model"):
        list(toys.train("two-tower", folder, epochs=6).predict(["anything"]))
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(ProgramError, match="its checkpoints are gone"):
        toys.train("two-tower", folder, epochs=7)
