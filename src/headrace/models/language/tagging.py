"""Cutting text into words, tagging them and finding names, all as one tag on each character."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from headrace import fluid
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.data.batches import sequences
from headrace.models.data.conll import Span, Tagged, read_conll
from headrace.models.data.queries import texts_in
from headrace.models.data.vocabulary import Vocabulary, frequent, pairs_of
from headrace.models.encoders import Embedding, Hidden, bidirectional_gru, dropped, embedded
from headrace.models.metrics import f1
from headrace.models.recipe import Answer, Dropout, Feed, Metrics, Models, Outputs, Random, ReadsText
from headrace.models.settings import About
from headrace.runtime.scope import Array

_MOST_TOKENS = 500_000
_BETWEEN = 0
"""The class of the spaces between words. Each tag has the next two: one begins a word, and one goes on with it."""


@dataclass
class Tagger(ReadsText[Tagged]):
    name = "tagger"
    summary = "Segments Chinese, tags its words and finds names in one pass, with a bi-GRU and a CRF"
    reads = "CoNLL: a word or character and its tag on each line, and a blank line after a sentence"
    gradient_norm = 5.0

    epochs: int = 3
    batch_size: int = 32
    learning_rate: float = 0.006
    embedding: Embedding = 96
    hidden: Hidden = 128
    depth: Annotated[int, About("layers of bi-GRU")] = 1
    dropout: Dropout = 0.2
    names: Annotated[str, About("the tags that are scored as names")] = "PER,LOC,ORG,nr,ns,nt"

    tokens: list[str] = field(init=False)
    tags: list[str] = field(init=False)

    def read(self, path: Path) -> list[Tagged]:
        return read_conll(path, self.encoding)

    def inputs(self, given: Path | str) -> list[Tagged]:
        return list(map(Tagged, texts_in(given, ("text", "sentence"), self.encoding)))

    def fit(self, examples: Sequence[Tagged]) -> None:
        self.tokens = frequent(([*each.text, *pairs_of(each.text)] for each in examples), 2, _MOST_TOKENS)
        self.tags = sorted({span.tag for example in examples for span in example.spans})

    def emissions(self) -> Variable:
        x = embedded(fluid.data("tokens", [None, 2], "int64", 1), len(self._vocabulary), self.embedding, "embedding")
        for _ in range(self.depth):
            x = bidirectional_gru(dropped(x, self.dropout), self.hidden)
        return layers.fc(x, self._classes)

    def loss(self) -> Variable:
        emissions, label = self.emissions(), fluid.data("label", [None, 1], "int64", 1)
        return layers.mean(layers.linear_chain_crf(emissions, label, "transitions"))

    def outputs(self) -> Outputs:
        layers.create_parameter([self._classes + 2, self._classes], "float32", "transitions")
        return {"tags": layers.crf_decoding(self.emissions(), ParamAttr("transitions"))}

    def feed(self, examples: Sequence[Tagged]) -> Feed:
        return {"tokens": sequences([self._ids(example.text) for example in examples], width=2)}

    def training_feed(self, examples: Sequence[Tagged], random: Random) -> Feed:
        """Some pairs are made unknown, as many are in new text."""
        ids = [self._ids(example.text) for example in examples]
        ids = [each * (random.random(each.shape) >= (0, self.dropout)) for each in ids]
        return {"tokens": sequences(ids, width=2), "label": sequences(list(map(self._labels, examples)))}

    def evaluate(self, models: Models, examples: Sequence[Tagged]) -> Metrics:
        both = (self._spans(models, examples), [example.spans for example in examples])
        found, truth = ({(at, *span) for at, spans in enumerate(each) for span in spans} for each in both)
        names = [name.strip() for name in self.names.split(",")]
        return {
            "F1": f1(found, truth),
            "segmentation F1": f1({each[:3] for each in found}, {each[:3] for each in truth}),
            "names F1": f1({each for each in found if each[3] in names}, {each for each in truth if each[3] in names}),
        }

    def predict(self, models: Models, examples: Sequence[Tagged], top: int) -> Iterable[Answer]:
        for (text, _), spans in zip(examples, self._spans(models, examples)):
            yield {"input": text, "words": [[text[start:end], tag] for start, end, tag in spans]}

    def _ids(self, text: str) -> Array:
        return np.column_stack([self._vocabulary.ids(text), self._vocabulary.ids(pairs_of(text))])

    def _labels(self, example: Tagged) -> Array:
        labels = np.full(len(example.text), _BETWEEN)
        for start, end, tag in example.spans:
            labels[start:end] = 2 * self.tags.index(tag) + 2
            labels[start] -= 1
        return labels

    def _spans(self, models: Models, examples: Sequence[Tagged]) -> list[list[Span]]:
        return [self._words(x.text, found) for x, found in zip(examples, self.results(models, examples, "tags"))]

    def _words(self, text: str, labels: Array) -> list[Span]:
        """Every character but a space is in one, whatever its label."""
        spans, is_open = list[Span](), False
        for at, (character, label) in enumerate(zip(text, labels.ravel().tolist())):
            goes_on = is_open and label != _BETWEEN and label % 2 == 0
            if not character.isspace():
                start, _, tag = spans.pop() if goes_on else (at, at, self.tags[max(label - 1, 0) // 2])
                spans.append(Span(start, at + 1, tag))
            is_open = goes_on or not character.isspace()
        return spans

    @property
    def _classes(self) -> int:
        return 2 * len(self.tags) + 1

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokens)
