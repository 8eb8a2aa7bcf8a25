"""Translating sentences."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.extras import library
from headrace.fluid import Variable, layers
from headrace.models.data.batches import sequences
from headrace.models.data.pairs import Pair, read_pairs
from headrace.models.data.vocabulary import is_unspaced
from headrace.models.language.beam_search import END, START, beam_search
from headrace.models.language.transformer import NEVER, Transformer, padded, places
from headrace.models.metrics import bleu
from headrace.models.recipe import Answer, Dropout, Feed, Metrics, Models, Outputs, Random, ReadsTable
from headrace.models.settings import About

_ROLES = {
    "source": ("source", "src", "source_text", "input"),
    "target": ("target", "tgt", "trg", "translation", "output"),
}
_SMOOTHING = 0.1
_LONGEST = 512
"""Pieces in a sentence. Attention's memory grows with the square of this."""


@dataclass
class Translator(ReadsTable[Pair]):
    name = "transformer"
    summary = "Translates, with a Transformer and beam search"
    reads = "CSV or TSV of a source and its translation, or two files such as train.en and train.fr"
    gradient_norm = 1.0
    default_top = 1
    scored_with = ("sacrebleu",)

    learning_rate: float = 0.003
    pieces: Annotated[int, About("the most pieces of words, for both languages together", 300)] = 3000
    width: Annotated[int, About("the size of a piece's vector")] = 128
    heads: Annotated[int, About("of each attention")] = 4
    depth: Annotated[int, About("layers of the encoder, and of the decoder")] = 2
    dropout: Dropout = 0.05
    beams: Annotated[int, About("translations that the search keeps", below=100)] = 4

    sentencepiece: str = field(init=False)
    """Its model, in base64."""

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise user_line().error(
                f"--width must be even and a multiple of --heads, got {self.width} and {self.heads}"
            )

    def read(self, path: Path) -> list[Pair]:
        return read_pairs(path, _ROLES, self.columns, self.encoding)

    def inputs(self, given: Path | str) -> list[Pair]:
        return list(map(Pair, self.texts(given, _ROLES["source"])))

    def fit(self, examples: Sequence[Pair]) -> None:
        options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity", "minloglevel": 2}
        try:
            library("sentencepiece", "models").SentencePieceTrainer.train(
                sentence_iterator=(text for pair in examples for text in pair),
                model_writer=(model := io.BytesIO()),
                vocab_size=self.pieces,
                hard_vocab_limit=False,
                **options,
            )
        except RuntimeError as error:
            raise user_line().error(f"cannot learn {self.pieces} pieces: {error}", "raise --pieces") from None
        self.sentencepiece = base64.b64encode(model.getvalue()).decode()

    def check(self, examples: Sequence[Pair], origin: Origin) -> None:
        for text in (text for pair in examples for text in pair if 4 * len(text) >= _LONGEST):
            self._pieces(text, origin)

    def loss(self) -> Variable:
        source, before, after = (fluid.data(name, [None, 1], "int64", 1) for name in ("source", "before", "after"))
        net, (ids, lengths) = self._net, padded(before)
        encoded, steps = net.encode(source), places(ids)
        ahead = layers.reshape(steps, [1, 1, 1, -1]) - layers.reshape(steps, [1, 1, -1, 1])
        future = layers.clip(ahead, 0, 1) * NEVER
        x = layers.sequence_unpad(net.decode(net.embed(ids, steps), encoded, future)[0], lengths)
        losses = layers.softmax_with_cross_entropy(layers.matmul(x, net.table(), transpose_y=True), after)
        # Label smoothing adds how far the right logit is above the mean one, which needs no further pass over them all.
        lead = x * (layers.gather(net.table(), layers.reshape(after, [-1])) - layers.reduce_mean(net.table(), 0))
        return layers.mean(losses) + _SMOOTHING * layers.mean(layers.reduce_sum(lead, 1))

    def outputs(self) -> Outputs:
        encoded = self._net.encode(fluid.data("source", [None, 1], "int64", 1))
        return dict(zip(("translations", "scores"), beam_search(self._net, encoded, self.beams)))

    def padded_length(self, example: Pair) -> float:
        return max(map(len, self._cutter.encode(list(example), num_threads=1)))

    def feed(self, examples: Sequence[Pair]) -> Feed:
        return {"source": sequences([[*self._pieces(pair.first), END] for pair in examples])}

    def training_feed(self, examples: Sequence[Pair], random: Random) -> Feed:
        targets = [[START, *self._pieces(pair.second), END] for pair in examples]
        before, after = sequences([ids[:-1] for ids in targets]), sequences([ids[1:] for ids in targets])
        return self.feed(examples) | {"before": before, "after": after}

    def evaluate(self, models: Models, examples: Sequence[Pair]) -> Metrics:
        found = [answer["translation"] for answer in self.predict(models, examples, 1)]
        truth = [pair.second for pair in examples]
        by_characters = 2 * sum(map(is_unspaced, truth)) > len(truth)
        return {"BLEU": bleu(found, truth, by_characters), "exact": sum(map(str.__eq__, found, truth)) / len(truth)}

    def predict(self, models: Models, examples: Sequence[Pair], top: int) -> Iterable[Answer]:
        if top > self.beams:
            raise user_line().error(f"--top is {top}, but the model was saved with {self.beams} beams")
        for pair, found in zip(examples, self.all_results(models, examples, ["translations", "scores"])):
            for beam in np.argsort(-found["scores"], kind="stable")[:top]:
                text = self._cutter.decode(found["translations"][beam].tolist())
                yield {"input": pair.first, "translation": text, "score": float(found["scores"][beam])}

    def _pieces(self, text: str, origin: Origin | None = None) -> list[int]:
        pieces: list[int] = self._cutter.encode(text)
        if len(pieces) > _LONGEST:
            raise (origin or user_line()).error(
                f"{text[:60]!r}... has {len(pieces)} pieces, and the most is {_LONGEST}", "split it"
            )
        return pieces

    @cached_property
    def _cutter(self) -> Any:
        return library("sentencepiece", "models").SentencePieceProcessor(
            model_proto=base64.b64decode(self.sentencepiece)
        )

    @property
    def _net(self) -> Transformer:
        return Transformer(len(self._cutter), self.width, self.heads, self.depth, self.dropout)
