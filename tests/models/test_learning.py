"""Each model learns its toy data's rule, and its saved files answer rightly."""

import math

import numpy as np
import pytest
from models import toy_data

import headrace
from headrace.errors import ProgramError
from headrace.models.catalogue import MODELS

GOOD = {
    "resnet": ("accuracy", 0.9, 1),
    "mobilenet": ("accuracy", 0.9, 1),
    "image-search": ("recall@1", 0.9, 1),
    "ssd": ("mAP", 0.85, 1),
    "faces": ("mAP", 0.85, 1),
    "crnn": ("character error rate", 0, 0.05),
    "sentiment": ("accuracy", 0.95, 1),
    "tagger": ("F1", 0.95, 1),
    "ngram-lm": ("perplexity", 2.1, 2.5),  # anything lower would have seen the word that it predicts
    "lstm-lm": ("perplexity", 2.1, 2.5),
    "transformer": ("BLEU", 75, 100.001),
    "two-tower": ("recall@1", 0.9, 1),
    "deepfm": ("AUC", 0.95, 1),
}


@pytest.mark.parametrize("model", MODELS)
def test_it_learns(model, toys):
    run, (metric, least, most) = toys.run(model), GOOD[model]
    assert next(iter(run.metrics)) == metric
    assert least <= run.metrics[metric] <= most
    assert run.evaluate() == run.metrics
    CHECKS[model](run, toys.data(model))


def classifier(run, data):
    answers = list(run.predict([data / "upright" / "3.png", str(data / "checks" / "5.png")], top=3))
    assert [each["label"] for each in answers[::3]] == ["upright", "checks"]
    assert sum(each["probability"] for each in answers[:3]) == pytest.approx(1)
    served = headrace.load(run.folder / "model")
    assert [port.name for port in served.inputs + served.outputs] == ["image", "probabilities", "logits", "features"]
    assert served.run(run.feed([data / "upright" / "3.png"]))["probabilities"].max() == pytest.approx(
        answers[0]["probability"]
    )


def image_search(run, data):
    answers = list(run.predict([data / "level" / "7.png"], top=5))
    assert [each["rank"] for each in answers] == [1, 2, 3, 4, 5]
    assert all("level" in each["match"] for each in answers)


def detector(run, data):
    for name, _, things in list(toy_data.scenes(12)):
        answers = sorted(run.predict([next(data.rglob(name))]), key=lambda each: each["box"])
        things = sorted(things, key=lambda each: each[1])
        assert [each["label"] for each in answers] == ["face" if run.model == "faces" else label for label, _ in things]
        np.testing.assert_allclose([each["box"] for each in answers], [box for _, box in things], atol=4)


def recognizer(run, data):
    files = [data.parent / f"{number}.png" for number in range(6)]
    assert [each["text"] for each in run.predict(files)] == [
        row.split()[1] for row in data.read_text().split("\n")[1:7]
    ]


def sentiment(run, data):
    answers = run.predict(["Cat not BAD", "bad", "a good zebra", "not good"])
    assert [each["label"] for each in answers] == ["pos", "neg", "pos", "neg"]


def tagger(run, data):
    [answer] = run.predict(["王小明研究研究生北京"])
    assert answer["words"] == [["王小明", "nr"], ["研究", "v"], ["研究生", "n"], ["北京", "ns"]]
    assert run.metrics["names F1"] > 0.95
    [answer] = run.predict(["张三 喜欢 jazz!"])
    assert "".join(word for word, _ in answer["words"]).replace(" ", "") == "张三喜欢jazz!"


def language_model(run, data):
    every = [f"{noun} {verb} {noun}" for noun in toy_data.NOUNS for verb in toy_data.VERBS]
    assert 0.8 < sum(math.exp(each["log_probability"]) for each in run.predict(every)) <= 1
    right, wrong = run.predict(["cat sees cat", "cat sees dog"])
    assert wrong["perplexity"] > 2 * right["perplexity"]


def translator(run, data):
    answers = list(run.predict(["cat sees dog"], top=4))
    assert answers[0]["translation"] == "chien voit chat"
    assert len({each["translation"] for each in answers}) == 4
    assert [each["score"] for each in answers] == sorted((each["score"] for each in answers), reverse=True)
    beside_longer = list(run.predict(["cat sees dog", "horse finds mouse hears fish likes bird"], top=4))[:4]
    assert [each["score"] for each in beside_longer] == pytest.approx([each["score"] for each in answers], abs=1e-4)
    with pytest.raises(ProgramError, match="has 600 pieces, and the most is 512"):
        list(run.predict(["cat " * 600]))


def two_tower(run, data):
    query, document = data.read_text().split("\n")[1].split("\t")
    [answer] = run.predict([query], top=1)
    assert set(answer["match"].split()) == set(document.split())


def deepfm(run, data):
    rows = [row.split(",") for row in data.read_text().split()[1:]]
    assert np.mean([round(each["probability"]) == int(row[-1]) for each, row in zip(run.predict([data]), rows)]) > 0.95
    assert (run.folder / "model" / "features" / "table.json").exists()


CHECKS = {
    "resnet": classifier,
    "mobilenet": classifier,
    "image-search": image_search,
    "ssd": detector,
    "faces": detector,
    "crnn": recognizer,
    "sentiment": sentiment,
    "tagger": tagger,
    "ngram-lm": language_model,
    "lstm-lm": language_model,
    "transformer": translator,
    "two-tower": two_tower,
    "deepfm": deepfm,
}


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("two-tower", {"encoder": "cnn", "scoring": "cosine", "hidden": 32, "epochs": 8}),
        ("two-tower", {"encoder": "gru", "hidden": 16, "epochs": 8}),
        pytest.param("sentiment", {"encoder": "bow"}, marks=pytest.mark.slow),
        pytest.param("sentiment", {"encoder": "gru"}, marks=pytest.mark.slow),
        pytest.param("tagger", {"depth": 2}, marks=pytest.mark.slow),
        pytest.param("lstm-lm", {"depth": 2, "epochs": 12}, marks=pytest.mark.slow),
        pytest.param("transformer", {"beams": 1, "depth": 2}, marks=pytest.mark.slow),
        pytest.param("image-search", {"backbone": "mobilenet", "depth": 0}, marks=pytest.mark.slow),
        pytest.param("ssd", {"size": 32}, marks=pytest.mark.slow),
        pytest.param(
            "mobilenet", {"size": 66, "epochs": 20, "crop": 0.0, "learning_rate": 0.01}, marks=pytest.mark.slow
        ),
    ],
)
def test_other_forms_learn(model, changes, toys, tmp_path):
    metric, least, most = GOOD[model]
    assert least <= toys.train(model, tmp_path, **changes).metrics[metric] <= most


def test_a_batch_does_not_change_what_is_read_in_a_line(toys):
    run, folder = toys.run("crnn"), toys.data("crnn").parent
    files = [folder / f"{number}.png" for number in range(20)]
    assert list(run.predict(files)) == [answer for file in files for answer in run.predict([file])]
