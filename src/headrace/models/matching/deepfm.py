"""Predicting clicks."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np

from headrace import fluid
from headrace.errors import Origin, user_line
from headrace.files import as_path
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.data.batches import nested_sequences
from headrace.models.data.tables import title
from headrace.models.encoders import Embedding, Hidden, dropped
from headrace.models.matching.impressions import Impression, bucket, check_numbers, read_impressions
from headrace.models.metrics import area_under_roc
from headrace.models.recipe import Answer, Dropout, Feed, Metrics, Models, Outputs, Random, ReadsText
from headrace.models.settings import About


@lru_cache(1 << 20)
def _ids(name: str, cell: str) -> list[int]:
    """Anywhere in int64. A cell may have several values, between bars."""
    digests = (hashlib.blake2b(f"{name}={value.strip()}".encode(), digest_size=8).digest() for value in cell.split("|"))
    return [int.from_bytes(digest, "little", signed=True) for digest in digests]


def _titles(listed: str) -> list[str]:
    return [title(word.strip()) for word in listed.split(",") if word.strip()]


@dataclass
class DeepFM(ReadsText[Impression]):
    name = "deepfm"
    summary = "Predicts clicks, with a factorization machine and a network on one growing table"
    reads = "CSV or TSV with a label of 0 or 1, whose other columns are features"

    epochs: int = 3
    batch_size: int = 256
    learning_rate: float = 0.005
    label: Annotated[str, About("the label's column, or its number from 1 if there is no header")] = ""
    numeric: Annotated[str, About("the columns that are amounts and not categories, as in price,age")] = ""
    ignore: Annotated[str, About("the columns that are not features, as in id,time")] = ""
    embedding: Embedding = 16
    hidden: Hidden = 64
    dropout: Dropout = 0.1
    penalty: Annotated[float, About("on the squares of the rows that a step looks up")] = 0.02

    fields: list[str] = field(init=False)
    columns: int = field(init=False)
    """How many the file had, besides its label."""

    def read(self, path: Path) -> list[Impression]:
        return self._checked(read_impressions(path, self.label, self.encoding))

    def inputs(self, given: Path | str) -> list[Impression]:
        return self._checked(read_impressions(as_path(given), self.label, self.encoding, self.fields, self.columns))

    def fit(self, examples: Sequence[Impression]) -> None:
        self.columns = len(examples[0].values)
        self.fields = [name for name in examples[0].values if name not in _titles(self.ignore)]
        for name in set(_titles(self.ignore) + _titles(self.numeric)) - examples[0].values.keys():
            raise user_line().error(f"there is no column {name}", f"the features are {', '.join(examples[0].values)}")
        if not self.fields:
            raise user_line().error("there is no column but the label")

    def check(self, examples: Sequence[Impression], origin: Origin) -> None:
        if missing := [name for name in self.fields if name not in examples[0].values]:
            raise origin.error(f"there is no column {', '.join(missing)}")

    def rows(self) -> Variable:
        """For each field, its own weight and then its factors."""
        ids = fluid.data("ids", [None, 1], "int64", lod_level=2)
        table = ParamAttr("features", fluid.initializer.Normal(0, 0.02))
        rows = layers.embedding(ids, [2**62, 1 + self.embedding], True, is_distributed=True, param_attr=table)
        return layers.reshape(layers.sequence_pool(rows, "average"), [-1, len(self.fields), 1 + self.embedding])

    def logit(self, rows: Variable) -> Variable:
        weights, factors = layers.split(rows, [1, self.embedding], 2)
        twice_pairs = layers.square(layers.reduce_sum(factors, 1)) - layers.reduce_sum(layers.square(factors), 1)
        deep = factors
        for _ in range(2):
            deep = dropped(layers.fc(deep, self.hidden, act="relu"), self.dropout)
        return layers.reduce_sum(weights, 1) + layers.reduce_sum(twice_pairs, 1, keep_dim=True) / 2 + layers.fc(deep, 1)

    def loss(self) -> Variable:
        rows = self.rows()
        losses = layers.sigmoid_cross_entropy_with_logits(self.logit(rows), fluid.data("label", [None, 1]))
        return layers.mean(losses) + self.penalty * layers.mean(layers.reduce_sum(layers.square(rows), [1, 2]))

    def outputs(self) -> Outputs:
        return {"probability": layers.sigmoid(self.logit(self.rows()))}

    def feed(self, examples: Sequence[Impression]) -> Feed:
        numeric = _titles(self.numeric)
        ids = [
            [_ids(name, bucket(x.values[name]) if name in numeric else x.values[name]) for name in self.fields]
            for x in examples
        ]
        return {"ids": nested_sequences(ids)}

    def training_feed(self, examples: Sequence[Impression], random: Random) -> Feed:
        return self.feed(examples) | {"label": np.array([[each.is_click] for each in examples], "float32")}

    def evaluate(self, models: Models, examples: Sequence[Impression]) -> Metrics:
        chances = np.concatenate(self.results(models, examples, "probability"), dtype=float)
        is_click = np.array([each.is_click for each in examples])
        log_loss = -np.log(np.where(is_click, chances, 1 - chances).clip(1e-7)).mean()
        return {"AUC": area_under_roc(chances, is_click), "log loss": float(log_loss)}

    def predict(self, models: Models, examples: Sequence[Impression], top: int) -> Iterable[Answer]:
        for example, chance in zip(examples, self.results(models, examples, "probability")):
            yield {"input": [example.values[name] for name in self.fields], "probability": chance.item()}

    def _checked(self, examples: list[Impression]) -> list[Impression]:
        """So that a bad number is found before training."""
        for name in (name for name in _titles(self.numeric) if examples and name in examples[0].values):
            check_numbers(examples, name)
        return examples
