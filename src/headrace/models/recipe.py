"""What each model of the library defines. Training, evaluation and prediction know nothing else of it."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from headrace import fluid
from headrace.errors import Origin
from headrace.fluid import Variable
from headrace.inference import Model
from headrace.models.data.batches import chunks, for_each_example
from headrace.models.data.queries import texts_in
from headrace.models.data.vocabulary import tokens_of
from headrace.models.settings import About
from headrace.runtime.scope import Array

Example = TypeVar("Example")
"""Its `repr` is its content and not its place, since the data's checksum is made from that."""

Feed: TypeAlias = dict[str, Any]
Outputs: TypeAlias = dict[str, Variable]
Metrics: TypeAlias = dict[str, float | None]
"""The headline comes first. One that the data leaves undefined is None."""
Answer: TypeAlias = dict[str, Any]
Models: TypeAlias = Mapping[str, Model]
"""The saved models, by the names of their `graphs`."""
Random: TypeAlias = np.random.Generator

MAIN = "model"

Dropout = Annotated[float, About("the share of activations that is dropped", below=1)]


@dataclass
class Recipe(ABC, Generic[Example]):
    """Its fields are its settings or, with `init=False`, what `fit` learns from the data."""

    name: ClassVar[str]
    summary: ClassVar[str]
    reads: ClassVar[str]
    gradient_norm: ClassVar[float | None] = None
    scored_with: ClassVar[tuple[str, ...]] = ()
    """Libraries that evaluation needs, and that should be missed before training and not after."""
    default_top: ClassVar[int | None] = None
    """How many answers `predict` gives for an input. None if there is no choice."""

    epochs: Annotated[int, About("passes over the training data")] = 10
    batch_size: Annotated[int, About("examples in a step, over all processes")] = 64
    learning_rate: Annotated[float, About("Adam's rate, after a warm-up and before it falls to zero")] = 0.002
    seed: Annotated[int, About("of the first weights, the order of the data and all else", 0, 2**31 - 1)] = 1

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that follow from the settings that the user gave."""
        return {}

    @property
    def learned(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.init}

    @abstractmethod
    def read(self, path: Path) -> list[Example]: ...

    @abstractmethod
    def inputs(self, given: Path | str) -> list[Example]:
        """Examples with no labels, from one argument of `headrace predict`."""

    @abstractmethod
    def fit(self, examples: Sequence[Example]) -> None:
        """Learn the vocabulary, the classes and the like."""

    def check(self, examples: Sequence[Example], origin: Origin) -> None:
        """After `fit`, refuse what could not be trained on or scored. `origin` is where the examples are from."""
        return

    def first_weights(self) -> Mapping[str, Array]:
        return {}

    @abstractmethod
    def loss(self) -> Variable:
        """Build the network for training."""

    @abstractmethod
    def outputs(self) -> Outputs:
        """Build it for prediction, with its parameters in the same order."""

    def graphs(self) -> dict[str, Callable[[], Outputs]]:
        return {MAIN: self.outputs}

    def optimizer(self, rate: Variable) -> fluid.optimizer.Optimizer:
        clip = fluid.clip.GradientClipByGlobalNorm(self.gradient_norm) if self.gradient_norm else None
        return fluid.optimizer.Adam(rate, beta2=0.99, grad_clip=clip, lazy_mode=True)

    def padded_length(self, example: Example) -> float:
        """A model that pads its batches gets examples of like length together."""
        return 0

    @abstractmethod
    def feed(self, examples: Sequence[Example]) -> Feed:
        """For the saved model."""

    @abstractmethod
    def training_feed(self, examples: Sequence[Example], random: Random) -> Feed: ...

    @abstractmethod
    def evaluate(self, models: Models, examples: Sequence[Example]) -> Metrics: ...

    @abstractmethod
    def predict(self, models: Models, examples: Sequence[Example], top: int) -> Iterable[Answer]: ...

    def results(self, models: Models, examples: Sequence[Example], output: str) -> list[Array]:
        """Each example's part of that output."""
        return [each[output] for each in self.all_results(models, examples, [output])]

    def all_results(self, models: Models, examples: Sequence[Example], outputs: list[str]) -> list[dict[str, Array]]:
        found: list[dict[str, Array]] = [{} for _ in examples]
        order = sorted(range(len(examples)), key=lambda at: self.padded_length(examples[at]))
        for places in chunks(order, self.batch_size):
            results = models[MAIN].run(self.feed([examples[at] for at in places]))
            for name in outputs:
                for at, part in zip(places, for_each_example(results[name]), strict=True):
                    found[at][name] = part
        return found


@dataclass
class ReadsText(Recipe[Example]):
    encoding: Annotated[str, About("of text files that have no byte-order mark, such as gb18030 or cp1252")] = "utf-8"


@dataclass
class ReadsWords(ReadsText[Example]):
    composes_accents: bool = field(init=False, default=False)
    """An accent may be saved as a character of its own. A run that does not record this was trained on them apart."""

    def fit(self, examples: Sequence[Example]) -> None:
        self.composes_accents = True

    def words(self, text: str) -> list[str]:
        return tokens_of(unicodedata.normalize("NFC", text) if self.composes_accents else text)


@dataclass
class ReadsTable(ReadsText[Example]):
    columns: Annotated[str, About("which columns to read, by name or by number from 1, as in review,stars")] = ""
    asked_columns = ""
    """`columns`, if that was given for the file in hand and not for training."""

    def texts(self, given: Path | str, titles: Sequence[str], position: int = 0) -> list[str]:
        """One of the columns that training reads."""
        trained_on, asked = (each.split(",")[position] for each in (self.columns, self.asked_columns))
        return texts_in(given, titles, self.encoding, trained_on, asked)
