"""Matching queries with documents."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from headrace import fluid
from headrace.errors import user_line
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.data.batches import nested_sequences
from headrace.models.data.pairs import Pair, read_pairs
from headrace.models.encoders import Embedding, Encoder, Hidden, dropped, summarized
from headrace.models.recipe import Dropout, Feed, Metrics, Models, Outputs, Random, ReadsTable, ReadsWords
from headrace.models.search import Searches
from headrace.models.settings import About
from headrace.runtime.scope import Array

_ROLES = {
    "query": ("query", "question", "text_a", "source"),
    "document": ("document", "doc", "answer", "passage", "positive", "text_b", "target"),
}


@lru_cache(1 << 18)
def _pieces(word: str, buckets: int) -> list[int]:
    """The word and its runs of three letters, hashed, so that a word that training never saw still matches itself."""
    marked = f"<{word}>"
    parts = {marked, *(marked[at : at + 3] for at in range(len(word)))}
    return sorted(zlib.crc32(part.encode("utf-8", "replace")) % buckets for part in parts)


@dataclass
class TwoTower(ReadsTable[Pair], ReadsWords[Pair], Searches[Pair]):
    name = "two-tower"
    summary = "Finds the documents that match a query, by vectors that are computed beforehand"
    reads = "CSV or TSV of a query and a document that matches it"

    epochs: int = 5
    batch_size: int = 256
    learning_rate: float = 0.01
    encoder: Encoder = "bow"
    scoring: Annotated[Literal["cosine", "mlp"], About("with mlp, a network reranks the nearest by cosine")] = "mlp"
    embedding: Embedding = 128
    hidden: Hidden = 128
    buckets: Annotated[int, About("rows of the table that words are hashed into")] = 100_000
    margin: Annotated[float, About("by which a query's document should lead the others")] = 0.3
    dropout: Dropout = 0.1

    def read(self, path: Path) -> list[Pair]:
        return read_pairs(path, _ROLES, self.columns, self.encoding)

    def inputs(self, given: Path | str) -> list[Pair]:
        return list(map(Pair, self.texts(given, _ROLES["query"])))

    def read_corpus(self, path: Path) -> list[Pair]:
        texts = self.texts(path, (*_ROLES["document"], "text"), -1)
        return list(map(Pair, dict.fromkeys(texts)))

    def fit(self, examples: Sequence[Pair]) -> None:
        super().fit(examples)
        if self.batch_size < 2 or len(self.documents(examples)) < 2:
            raise user_line().error("a batch needs two different documents, since each is the others' wrong answer")

    def outputs(self) -> Outputs:
        """Both towers have the same weights, so queries and documents can go through together."""
        table = ParamAttr("embedding", fluid.initializer.Normal(0, 0.1))
        pieces = fluid.data("pieces", [None, 1], "int64", lod_level=2)
        words = layers.sequence_pool(
            layers.embedding(pieces, [self.buckets, self.embedding], True, param_attr=table), "sqrt"
        )
        vector = summarized(dropped(words, self.dropout), self.encoder, self.hidden)
        return {
            "vector": layers.l2_normalize(vector if self.encoder == "bow" else layers.fc(vector, self.embedding), 1)
        }

    def score(self, queries: Variable, documents: Variable) -> Variable:
        """It starts as the cosine."""
        both = layers.concat([queries * documents, layers.abs(queries - documents), queries, documents], 1)
        hidden = layers.fc(both, self.hidden, 1, "scorer.hidden.weight", "scorer.hidden.bias", "relu")
        change = layers.fc(hidden, 1, 1, ParamAttr("scorer.out.weight", fluid.initializer.Constant(0)), False)
        return layers.reduce_sum(queries * documents, 1, keep_dim=True) + 0.1 * layers.tanh(change)

    def scorer(self) -> Outputs:
        return {"score": self.score(*(fluid.data(name, [None, self.embedding]) for name in ("query", "document")))}

    def graphs(self) -> dict[str, Callable[[], Outputs]]:
        return super().graphs() | ({"scorer": self.scorer} if self.scoring == "mlp" else {})

    def loss(self) -> Variable:
        """The other documents of the batch are a query's wrong answers. The scorer learns from the nearest of them."""
        vectors, is_wrong = self.outputs()["vector"], fluid.data("is_wrong", [None, None])
        queries, documents = layers.unstack(layers.reshape(vectors, [-1, 2, self.embedding]), 1)
        right = layers.reduce_sum(queries * documents, 1, keep_dim=True)
        wrong = layers.matmul(queries, documents, transpose_y=True) - (1 - is_wrong) * (self.margin + 3)
        shortfalls = layers.relu(wrong - right + self.margin)
        loss = layers.mean(layers.sqrt(layers.reduce_sum(layers.square(shortfalls), 1) + 1e-6))
        if self.scoring == "cosine":
            return loss
        queries, documents = layers.assign(queries), layers.assign(documents)
        queries.stop_gradient = documents.stop_gradient = True
        lead = self.score(queries, documents) - self.score(queries, layers.gather(documents, layers.argmax(wrong, 1)))
        return loss + layers.mean(layers.relu(self.margin - lead) * layers.reduce_max(is_wrong, 1, keep_dim=True))

    def feed(self, examples: Sequence[Pair]) -> Feed:
        texts = [[_pieces(word, self.buckets) for word in self.words(pair.first)] for pair in examples]
        return {"pieces": nested_sequences(texts)}

    def training_feed(self, examples: Sequence[Pair], random: Random) -> Feed:
        queries, documents = (np.unique(texts, return_inverse=True)[1] for texts in zip(*examples))
        is_wrong = (queries != queries[:, None]) & (documents != documents[:, None])
        return self.feed([Pair(text) for pair in examples for text in pair]) | {"is_wrong": is_wrong.astype("float32")}

    def name_of(self, example: Pair) -> str:
        return example.first

    def documents(self, examples: Sequence[Pair]) -> list[Pair]:
        return list(dict.fromkeys(Pair(pair.second) for pair in examples))

    def rescored(self, models: Models, queries: Array, candidates: Array, cosines: Array) -> Array:
        if self.scoring == "cosine":
            return cosines
        pairs = (queries.repeat(cosines.shape[1], 0), candidates.reshape(-1, queries.shape[1]))
        return np.reshape(models["scorer"](*pairs), cosines.shape)

    def evaluate(self, models: Models, examples: Sequence[Pair]) -> Metrics:
        """Each query searches all these pairs' documents."""
        wanted = defaultdict[str, set[Hashable]](set)
        for query, document in examples:
            wanted[query].add(document)
        index, queries = self.index_of(models, self.documents(examples)), self.vectors(models, list(map(Pair, wanted)))
        return self.recalls(models, index, queries, index.names, list(wanted.values()))
