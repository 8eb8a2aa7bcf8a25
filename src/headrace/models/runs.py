"""Using what `train` has written."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from headrace.errors import Origin, user_line
from headrace.files import PathName, as_path
from headrace.loading import load
from headrace.models.catalogue import recipe_named
from headrace.models.data import parts
from headrace.models.data.batches import chunks
from headrace.models.progress import say
from headrace.models.recipe import Answer, Feed, Metrics, Models, Recipe
from headrace.models.records import RECORD_FILE, read_learned, read_record
from headrace.models.search import Index, Searches
from headrace.models.settings import checked_settings, flag_of
from headrace.sealed import parsing

_READING = ("encoding", "columns")
_ANSWERED_TOGETHER = 1024


def saved_models(recipe: Recipe[Any], folder: Path) -> Models:
    return {name: load(folder / name) for name in recipe.graphs()}


class Run:
    """A run folder. `reading` may change its settings `encoding` and `columns`, for files of another form."""

    def __init__(self, folder: PathName, **reading: str) -> None:
        self.folder = as_path(folder)
        self._record = record = read_record(self.folder)
        self.model, self.settings, self.metrics = record.model, record.settings, record.metrics
        for name in reading.keys() - _READING:
            raise user_line().error(f"{flag_of(name)} cannot be changed after training")
        with parsing(self.folder / RECORD_FILE, "it does not describe a run"):
            checked_settings(kind := recipe_named(record.model), record.settings)
        self._recipe = kind(**checked_settings(kind, record.settings | reading))
        vars(self._recipe).update(read_learned(self.folder), asked_columns=reading.get("columns", ""))

    def evaluate(self, data: PathName | None = None) -> Metrics:
        """On that data or, by default, on what training held out."""
        return self._recipe.evaluate(self._saved, self._held_out() if data is None else self._unseen(as_path(data)))

    def predict(self, inputs: Iterable[Path | str], top: int | None = None) -> Iterator[Answer]:
        """A Path is a file or folder. So is a str, except for a model of text, to which it is a text."""
        recipe, models = self._recipe, self._models
        if top is not None and (recipe.default_top is None or top < 1):
            reason = f"must be at least 1, got {top}" if recipe.default_top else f"does not apply to {self.model}"
            raise user_line().error(f"--top {reason}")
        for examples in chunks(self._examples(inputs), _ANSWERED_TOGETHER):
            yield from recipe.predict(models, examples, top or recipe.default_top or 1)

    def feed(self, inputs: Iterable[Path | str]) -> Feed:
        """What the saved model takes for those inputs."""
        return self._recipe.feed(self._examples(inputs))

    def index(self, corpus: PathName) -> int:
        """Replace what `predict` searches. Returns the number of documents."""
        if not isinstance(recipe := self._recipe, Searches):
            raise user_line().error(f"{self.model} searches nothing, so it has no index")
        index = recipe.index_of(self._saved, parts.read_part(recipe.read_corpus, as_path(corpus)))
        index.write(self.folder, self._record.epochs_done, is_users=True)
        recipe.index = index
        return len(index.names)

    def _examples(self, inputs: Iterable[Path | str]) -> list[Any]:
        if isinstance(inputs, str | Path):
            raise user_line().error("inputs must be a list", "put a single one in brackets")
        if not (examples := [example for each in inputs for example in self._recipe.inputs(each)]):
            raise user_line().error(f"there is no input that {self.model} can read")
        return examples

    def _read(self, path: Path) -> list[Any]:
        return parts.read_part(self._recipe.read, parts.held_out_part(path) or path)

    def _unseen(self, path: Path) -> list[Any]:
        self._recipe.check(examples := self._read(path), Origin(str(path)))
        trained = self._record.data.get("train", {})
        part = parts.split(examples, path)[0] if trained.get("is_split") and len(examples) > 1 else examples
        if parts.checksum(part) == trained.get("sha256"):
            say(f"{self.folder} was trained on {path}, so its score there is too good")
        return examples

    def _held_out(self) -> list[Any]:
        if (described := self._record.data.get("held_out")) is None:
            raise Origin(str(self.folder)).error("this run had no data", "name some with --data")
        examples = self._read(path := as_path(described["path"]))
        if described["is_split"]:
            examples = parts.split(examples, path)[1]
        if parts.checksum(examples) != described["sha256"]:
            raise Origin(str(path)).error(
                "the data has changed since training", "to use it as it is, give it as --data"
            )
        return examples

    @cached_property
    def _saved(self) -> Models:
        if self._record.epochs_done is None:
            raise Origin(str(self.folder)).error("training has saved no model yet", "give its command again to go on")
        return saved_models(self._recipe, self.folder)

    @cached_property
    def _models(self) -> Models:
        if isinstance(self._recipe, Searches) and self._recipe.index is None:
            self._recipe.index = Index.read(
                self.folder, self._record.epochs_done, self._recipe.vector_width(self._saved)
            )
        return self._saved
