"""Reading a line of text from its image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from headrace import fluid
from headrace.fluid import Variable, layers
from headrace.models.data.batches import sequences
from headrace.models.data.images import image_files, read_pictures
from headrace.models.data.tables import read_columns
from headrace.models.data.vocabulary import Vocabulary
from headrace.models.encoders import bidirectional_gru
from headrace.models.metrics import character_error_rate
from headrace.models.recipe import Answer, Feed, Metrics, Models, Outputs, Random, ReadsTable
from headrace.models.settings import About
from headrace.models.vision.backbones import conv_bn, normalized
from headrace.models.vision.image_models import Labelled

_ROLES = {
    "image": ("image", "file", "filename", "file_name", "path", "image_path"),
    "text": ("text", "label", "words", "transcription"),
}
_HEIGHT, _STEP, _WIDEST = 32, 4, 8192
_MARGIN = 16
"""The convolutions see no further than this past a line's end, so its batch cannot change its result."""
_BLANK = 0


@dataclass
class CRNN(ReadsTable[Labelled]):
    name = "crnn"
    summary = "Reads a line of text from an image, with convolutions, a bi-GRU and CTC"
    reads = "CSV or TSV of an image's path and its text"
    gradient_norm = 5.0
    scored_with = ("rapidfuzz",)

    batch_size: int = 32
    learning_rate: float = 0.004
    width: Annotated[int, About("channels of the first layer")] = 16
    hidden: Annotated[int, About("the size of the GRU")] = 96

    characters: list[str] = field(init=False)

    def read(self, path: Path) -> list[Labelled]:
        rows = read_columns(path, _ROLES, self.columns, self.encoding).rows
        files = [path.parent / row.cells[0].replace("\\", "/") for row in rows]
        pictures = read_pictures(files, 2 * _HEIGHT, [row.origin for row in rows])
        return [Labelled(picture, row.cells[1]) for picture, row in zip(pictures, rows)]

    def inputs(self, given: Path | str) -> list[Labelled]:
        return [Labelled(picture) for picture in read_pictures(image_files(given), 2 * _HEIGHT)]

    def fit(self, examples: Sequence[Labelled]) -> None:
        self.characters = sorted({character for example in examples for character in example.label})

    def logits(self) -> Variable:
        """A sequence for each line, with a row for every four columns."""
        x = normalized(fluid.data("image", [None, _HEIGHT, None, 1], "uint8"))
        x = conv_bn(x, "{}1", self.width, stride=2)
        x = conv_bn(x, "{}2", 2 * self.width, stride=2)
        x = conv_bn(x, "{}3", 4 * self.width)
        x = conv_bn(x, "{}4", 4 * self.width, stride=(2, 1))
        columns = layers.reshape(layers.transpose(x, [0, 3, 2, 1]), [0, 0, x.shape[1] * x.shape[2]])
        columns = layers.sequence_unpad(columns, fluid.data("width", [None], "int64") // _STEP)
        return layers.fc(bidirectional_gru(columns, self.hidden), len(self.characters) + 1)

    def loss(self) -> Variable:
        return layers.mean(layers.warpctc(self.logits(), fluid.data("label", [None, 1], "int32", 1), _BLANK))

    def outputs(self) -> Outputs:
        return {"characters": layers.ctc_greedy_decoder(self.logits(), _BLANK)}  # type: ignore[dict-item]

    def padded_length(self, example: Labelled) -> float:
        width, height = example.picture.size
        return width / height * _HEIGHT

    def feed(self, examples: Sequence[Labelled]) -> Feed:
        return self._scaled(examples, [min(self.padded_length(example), _WIDEST) for example in examples])

    def training_feed(self, examples: Sequence[Labelled], random: Random) -> Feed:
        widths = [min(self.padded_length(example) * random.uniform(0.9, 1.1), _WIDEST) for example in examples]
        # CTC needs a step for each character, and one between two that are the same.
        steps = [len(x.label) + sum(map(str.__eq__, x.label, x.label[1:])) for x in examples]
        labels = sequences([self._vocabulary.ids(example.label) for example in examples], "int32")
        return self._scaled(examples, np.maximum(widths, _STEP * np.array(steps)).tolist()) | {"label": labels}

    def evaluate(self, models: Models, examples: Sequence[Labelled]) -> Metrics:
        found, truth = self._texts(models, examples), [example.label for example in examples]
        right = sum(map(str.__eq__, found, truth)) / len(truth)
        return {"character error rate": character_error_rate(found, truth), "line accuracy": right}

    def predict(self, models: Models, examples: Sequence[Labelled], top: int) -> Iterable[Answer]:
        return (
            {"input": str(x.picture.path), "text": text} for x, text in zip(examples, self._texts(models, examples))
        )

    def _texts(self, models: Models, examples: Sequence[Labelled]) -> list[str]:
        found = self.results(models, examples, "characters")
        return ["".join(self.characters[at - 1] for at in ids.ravel()).strip() for ids in found]

    def _scaled(self, examples: Sequence[Labelled], widths: Sequence[float]) -> Feed:
        rounded = [max(round(width / _STEP), 1) * _STEP for width in widths]
        images = np.empty((len(examples), _HEIGHT, max(rounded) + _MARGIN, 1), np.uint8)
        for image, example, width in zip(images[..., 0], examples, rounded):
            image[:, :width] = example.picture.image().convert("L").resize((width, _HEIGHT))
            image[:, width:] = image[:, width - 1].mean()
        return {"image": images, "width": np.array(rounded, "int64")}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.characters)
