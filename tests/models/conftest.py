import sys

import pytest
from models import toy_data

from headrace.cli import main
from headrace.models import Run, train

SMALL_IMAGES = {"width": 8, "batch_size": 16, "epochs": 8}
SMALL_TEXT = {"hidden": 32, "embedding": 16, "batch_size": 8, "learning_rate": 0.02, "epochs": 5}
TOYS = {
    "resnet": (toy_data.stripes, SMALL_IMAGES | {"depth": 8}),
    "mobilenet": (toy_data.stripes, SMALL_IMAGES),
    "image-search": (toy_data.stripes, SMALL_IMAGES | {"depth": 8}),
    "ssd": (toy_data.voc, {"width": 8, "epochs": 16, "batch_size": 8}),
    "faces": (toy_data.coco, {"width": 8, "epochs": 16, "batch_size": 8}),
    "crnn": (toy_data.numbers, {"width": 8, "hidden": 16, "batch_size": 8}),
    "sentiment": (toy_data.reviews, SMALL_TEXT | {"dropout": 0.1}),
    "tagger": (toy_data.tagged, SMALL_TEXT),
    "ngram-lm": (toy_data.sentences, SMALL_TEXT),
    "lstm-lm": (toy_data.sentences, SMALL_TEXT),
    "transformer": (
        toy_data.translations,
        {"width": 32, "depth": 1, "batch_size": 16, "epochs": 25, "pieces": 400, "learning_rate": 0.01, "dropout": 0},
    ),
    "two-tower": (toy_data.questions, {"batch_size": 32, "embedding": 32, "buckets": 5000}),
    "deepfm": (toy_data.clicks, {"batch_size": 32, "numeric": "price", "epochs": 4, "penalty": 0.01}),
}


class Toys:
    """Each model's toy data and its run, made when they are first asked for. Tests must change neither."""

    def __init__(self, folder):
        self._folder, self._data = folder, {}

    def settings(self, model):
        return TOYS[model][1]

    def data(self, model):
        make = TOYS[model][0]
        if make not in self._data:
            self._data[make] = make(self._folder / make.__name__)
        return self._data[make]

    def train(self, model, folder, **changes):
        train(model, self.data(model), folder, **self.settings(model) | changes)
        return Run(folder)

    def run(self, model):
        folder = self._folder / "runs" / model
        return Run(folder) if folder.exists() else self.train(model, folder)


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    return Toys(tmp_path_factory.mktemp("toys"))


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `headrace` in this process, and gives its output. A failure raises SystemExit."""

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["headrace", *map(str, words)])
        main()
        return capsys.readouterr().out

    return run
