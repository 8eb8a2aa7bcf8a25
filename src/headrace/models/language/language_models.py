"""Models of how likely a sentence is."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from headrace import fluid
from headrace.fluid import Variable, layers
from headrace.models.data.batches import sequences
from headrace.models.data.queries import texts_in
from headrace.models.data.vocabulary import Vocabulary, frequent
from headrace.models.encoders import Embedding, Hidden, dropped, embedded
from headrace.models.recipe import Answer, Dropout, Feed, Metrics, Models, Outputs, Random, ReadsWords
from headrace.models.settings import About

_END = "</s>"


@dataclass
class _LanguageModel(ReadsWords[str]):
    reads = "a text file with a sentence on each line"
    gradient_norm = 1.0

    epochs: int = 3
    batch_size: int = 32
    learning_rate: float = 0.005
    embedding: Embedding = 128
    hidden: Hidden = 256
    dropout: Dropout = 0.1
    vocabulary: Annotated[int, About("the most words. The rest, and those seen only once, are one unknown word")] = (
        10_000
    )

    tokens: list[str] = field(init=False)

    def read(self, path: Path) -> list[str]:
        return self.inputs(path)

    def inputs(self, given: Path | str) -> list[str]:
        return texts_in(given, ("text", "sentence"), self.encoding)

    def fit(self, examples: Sequence[str]) -> None:
        super().fit(examples)
        self.tokens = [_END, *frequent(map(self.words, examples), 2, self.vocabulary)]

    @abstractmethod
    def contexts(self, words: Variable) -> Variable:
        """For each word, what came before it."""

    def surprises(self) -> Variable:
        """Minus the log probability of each word. The embedding is the last layer too."""
        ids, count = fluid.data("tokens", [None, 1], "int64", lod_level=1), len(self._vocabulary)
        words = embedded(ids, count, self.embedding, "embedding", is_sparse=False)
        guesses = layers.fc(dropped(self.contexts(dropped(words, self.dropout)), self.dropout), self.embedding)
        logits = layers.matmul(guesses, ids.block.var("embedding"), transpose_y=True)
        logits += layers.create_parameter([count], "float32", "frequencies", is_bias=True)
        return layers.lod_reset(layers.softmax_with_cross_entropy(logits, ids), ids)  # type: ignore[arg-type]

    def loss(self) -> Variable:
        return layers.mean(self.surprises())

    def outputs(self) -> Outputs:
        return {"log_probability": -layers.sequence_pool(self.surprises(), "sum")}

    def feed(self, examples: Sequence[str]) -> Feed:
        return {"tokens": sequences([self._vocabulary.ids([*self.words(text), _END]) for text in examples])}

    def training_feed(self, examples: Sequence[str], random: Random) -> Feed:
        return self.feed(examples)

    def evaluate(self, models: Models, examples: Sequence[str]) -> Metrics:
        total = sum(each.item() for each in self.results(models, examples, "log_probability"))
        return {"perplexity": self._perplexity(total, examples)}

    def predict(self, models: Models, examples: Sequence[str], top: int) -> Iterable[Answer]:
        for text, score in zip(examples, self.results(models, examples, "log_probability")):
            total = score.item()
            yield {"input": text, "log_probability": total, "perplexity": self._perplexity(total, [text])}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokens)

    def _perplexity(self, log_probability: float, texts: Sequence[str]) -> float:
        return math.exp(min(-log_probability / sum(len(self.words(text)) + 1 for text in texts), 700))


@dataclass
class NgramLanguageModel(_LanguageModel):
    name = "ngram-lm"
    summary = "Scores sentences, with a network over the last few words"

    order: Annotated[int, About("a word and those before it that are looked at", 2, 100)] = 5

    def contexts(self, words: Variable) -> Variable:
        before = self.order - 1
        return layers.sequence_conv(words, self.hidden, before, padding_start=-before, act="relu")


@dataclass
class LSTMLanguageModel(_LanguageModel):
    name = "lstm-lm"
    summary = "Scores sentences, with an LSTM"

    depth: Annotated[int, About("layers of LSTM")] = 1

    def contexts(self, words: Variable) -> Variable:
        x = words
        for layer in range(self.depth):
            # The first layer is given the word before.
            gates = layers.sequence_conv(x, 4 * self.hidden, 1, padding_start=0 if layer else -1, bias_attr=False)
            x, _ = layers.dynamic_lstm(gates, 4 * self.hidden, use_peepholes=False)
        return x
