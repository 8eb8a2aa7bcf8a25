"""Classifying texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.fluid import Variable, layers
from headrace.models.classes import check_labels, class_loss, class_metrics, likeliest
from headrace.models.data.batches import sequences
from headrace.models.data.labels import note_lookalikes
from headrace.models.data.tables import read_columns
from headrace.models.data.vocabulary import Vocabulary, frequent, pairs_of
from headrace.models.encoders import Embedding, Encoder, Hidden, dropped, embedded, summarized
from headrace.models.progress import say
from headrace.models.recipe import Answer, Dropout, Feed, Metrics, Models, Outputs, Random, ReadsTable, ReadsWords

_ROLES = {
    "text": ("text", "text_a", "sentence", "review", "comment", "content", "message", "tweet"),
    "label": ("label", "sentiment", "class", "category", "polarity", "target"),
}
_MOST_TOKENS = 500_000


class Opinion(NamedTuple):
    text: str
    label: str = ""


@dataclass
class Sentiment(ReadsTable[Opinion], ReadsWords[Opinion]):
    name = "sentiment"
    summary = "Classifies texts, from their words and pairs of words"
    reads = "CSV or TSV of a text and its label"
    default_top = 1

    epochs: int = 6
    learning_rate: float = 0.003
    batch_size: int = 32
    encoder: Encoder = "cnn"
    embedding: Embedding = 64
    hidden: Hidden = 128
    dropout: Dropout = 0.5

    classes: list[str] = field(init=False)
    tokens: list[str] = field(init=False)

    def read(self, path: Path) -> list[Opinion]:
        rows, is_guess = read_columns(path, _ROLES, self.columns, self.encoding)
        cells = [row.cells for row in rows]
        if is_guess and not self.columns and len({row[0] for row in cells}) < len({row[1] for row in cells}):
            cells = [row[::-1] for row in cells]  # the labels are what repeats
        is_header = is_guess and len(cells) > 2 and all(label != cells[0][1] for _, label in cells[1:])
        if is_header:
            say(f"{rows[0].origin} is taken for a header, since its label {cells[0][1]!r} does not recur")
        note_lookalikes((row.origin, label) for row, (_, label) in zip(rows[is_header:], cells[is_header:]))
        return [Opinion(*row) for row in cells[is_header:]]

    def inputs(self, given: Path | str) -> list[Opinion]:
        return list(map(Opinion, self.texts(given, _ROLES["text"])))

    def fit(self, examples: Sequence[Opinion]) -> None:
        super().fit(examples)
        self.classes = sorted({example.label for example in examples})
        if len(self.classes) < 2:
            raise user_line().error(f"training needs two labels or more, but has only {self.classes}")
        texts = (self.words(example.text) for example in examples)
        self.tokens = frequent((tokens + pairs_of(tokens) for tokens in texts), 2, _MOST_TOKENS)

    def check(self, examples: Sequence[Opinion], origin: Origin) -> None:
        check_labels((example.label for example in examples), self.classes, origin)

    def logits(self) -> Variable:
        ids = fluid.data("tokens", [None, 2], "int64", lod_level=1)
        words = embedded(ids, len(self._vocabulary), self.embedding, "embedding", 0.02)
        return layers.fc(dropped(summarized(words, self.encoder, self.hidden), self.dropout), len(self.classes))

    def loss(self) -> Variable:
        return class_loss(self.logits())

    def outputs(self) -> Outputs:
        return {"probabilities": layers.softmax(self.logits())}

    def feed(self, examples: Sequence[Opinion]) -> Feed:
        return {"tokens": sequences([self._ids(example) for example in examples], width=2)}

    def training_feed(self, examples: Sequence[Opinion], random: Random) -> Feed:
        """Some tokens are made unknown, so that no text can be told by its rarest ones."""
        ids = [each * (random.random(each.shape) >= self.dropout) for each in map(self._ids, examples)]
        labels = np.array([[self.classes.index(example.label)] for example in examples], "int64")
        return {"tokens": sequences(ids, width=2), "label": labels}

    def evaluate(self, models: Models, examples: Sequence[Opinion]) -> Metrics:
        labels = [example.label for example in examples]
        return class_metrics(self.results(models, examples, "probabilities"), self.classes, labels)

    def predict(self, models: Models, examples: Sequence[Opinion], top: int) -> Iterable[Answer]:
        texts = (example.text for example in examples)
        return likeliest(texts, self.results(models, examples, "probabilities"), self.classes, top)

    def _ids(self, example: Opinion) -> np.ndarray:
        tokens = self.words(example.text)
        return np.column_stack([self._vocabulary.ids(tokens), self._vocabulary.ids(pairs_of(tokens))])

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokens)
