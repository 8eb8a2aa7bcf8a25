"""Retrieval: an index of vectors, the nearest of them, a second look at those, and recall."""

import json
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np

from headrace.errors import Origin, user_line
from headrace.files import atomic_write
from headrace.json_types import require_type
from headrace.models.data.batches import chunks
from headrace.models.recipe import MAIN, Answer, Example, Metrics, Models, Recipe
from headrace.models.settings import About
from headrace.runtime.scope import Array
from headrace.sealed import Damaged, parsing

_FILE, _VERSION = "index.npz", 1
_SCORES_AT_ONCE = 1 << 25
_RECALL_AT = (1, 10)
_REMEDY = "make it again with `headrace index`"


class _Notes(TypedDict):
    epochs: int | None
    names: list[str]


class Index(NamedTuple):
    names: list[str]
    vectors: Array
    """Of length 1."""

    def nearest(self, queries: Array, count: int) -> tuple[Array, Array]:
        """The places and cosines of that many for each query, the best first. The search is exact."""
        count, found = min(count, len(self.names)), []
        for some in chunks(range(len(queries)), max(_SCORES_AT_ONCE // len(self.names), 1)):
            cosines = queries[some] @ self.vectors.T
            places = np.sort(np.argpartition(-cosines, count - 1)[:, :count])
            found.append(_best_first(places, np.take_along_axis(cosines, places, 1)))
        return np.concatenate([places for places, _ in found]), np.concatenate([scores for _, scores in found])

    def write(self, folder: Path, epochs: int | None, is_users: bool) -> None:
        notes = json.dumps({"version": _VERSION, "epochs": epochs, "is_users": is_users, "names": self.names}).encode()
        with atomic_write(folder / _FILE) as file:
            np.savez(file, notes=np.frombuffer(notes, np.uint8), vectors=self.vectors)

    @staticmethod
    def read(folder: Path, epochs: int | None, width: int) -> "Index | None":
        """None unless there is one that the model made after so many epochs."""
        notes, vectors = _stored(folder)
        if not notes or notes["epochs"] != epochs:
            return None
        if width not in (-1, vectors.shape[1]):
            raise Damaged(folder / _FILE, f"{_REMEDY}: its vectors have {vectors.shape[1]} elements, and not {width}")
        return Index(notes["names"], vectors)

    @staticmethod
    def is_users(folder: Path) -> bool:
        """Whether there is one of a corpus that the user chose."""
        return bool(_stored(folder)[0].get("is_users"))


def _stored(folder: Path) -> tuple[dict[str, Any], Array]:
    if not (path := folder / _FILE).is_file():
        return {}, np.empty(0)
    with path.open("rb") as file, parsing(path, _REMEDY), np.load(file) as arrays:
        notes, vectors = json.loads(arrays["notes"].tobytes()), arrays["vectors"]
        if (version := notes["version"]) == _VERSION:
            require_type(notes, _Notes, "it")
            if not notes["names"] or (vectors.shape[:-1], vectors.dtype.kind) != ((len(notes["names"]),), "f"):
                raise ValueError(f"it has {len(notes['names'])} names for {vectors.dtype}{list(vectors.shape)}")
            return notes, vectors
    raise Origin(str(path)).error(f"this is version {version} of an index, which needs a later headrace")


def _best_first(places: Array, scores: Array) -> tuple[Array, Array]:
    order = np.argsort(-scores, 1, "stable")
    return np.take_along_axis(places, order, 1), np.take_along_axis(scores, order, 1)


@dataclass
class Searches(Recipe[Example]):
    """Its saved model has the output `vector`, for a query and a document alike."""

    default_top = 10
    index = None  # type: Index | None

    candidates: Annotated[int, About("how many of the nearest documents are reranked")] = 50

    @abstractmethod
    def name_of(self, example: Example) -> str: ...

    @abstractmethod
    def documents(self, examples: Sequence[Example]) -> list[Example]:
        """The distinct documents of labelled examples."""

    @abstractmethod
    def read_corpus(self, path: Path) -> list[Example]: ...

    @abstractmethod
    def rescored(self, models: Models, queries: Array, candidates: Array, cosines: Array) -> Array:
        """Better scores, from the vectors of [queries, width] and of their [queries, candidates, width]."""

    def vectors(self, models: Models, examples: Sequence[Example]) -> Array:
        return np.stack(self.results(models, examples, "vector"))

    def vector_width(self, models: Models) -> int:
        """Of a vector, or -1 if the model does not declare it."""
        return next(port.shape[-1] for port in models[MAIN].outputs if port.name == "vector")

    def index_of(self, models: Models, documents: Sequence[Example]) -> Index:
        return Index(list(map(self.name_of, documents)), self.vectors(models, documents))

    def predict(self, models: Models, examples: Sequence[Example], top: int) -> Iterable[Answer]:
        if (index := self.index) is None:
            raise user_line().error("the run has no index of its present model", "make one with `headrace index`")
        queries = self.vectors(models, examples)
        found = self._reranked(models, index, queries, *index.nearest(queries, max(top, self.candidates)))
        for example, places, scores in zip(examples, *found):
            for rank, (at, score) in enumerate(zip(places[:top], scores), 1):
                yield {"input": self.name_of(example), "rank": rank, "score": float(score), "match": index.names[at]}

    def recalls(
        self, models: Models, index: Index, queries: Array, keys: Sequence[Hashable], wanted: Sequence[set[Hashable]]
    ) -> Metrics:
        """The share of queries that find a document with a `wanted` key. If the queries are the index's own vectors,
        none may find itself."""
        is_own = queries is index.vectors
        if is_own and len(queries) < 2:
            return {f"recall@{k}": None for k in _RECALL_AT}
        places, cosines = index.nearest(queries, max(self.candidates, *_RECALL_AT) + is_own)
        if is_own:
            others = np.argsort(places == np.arange(len(places))[:, None], 1, "stable")[:, :-1]
            places, cosines = (np.take_along_axis(each, others, 1) for each in (places, cosines))
        orders = {"": self._reranked(models, index, queries, places, cosines)[0], " before reranking": places}
        return {
            f"recall@{k}{when}": float(
                np.mean([any(keys[at] in good for at in row[:k]) for row, good in zip(order, wanted)])
            )
            for when, order in orders.items()
            for k in _RECALL_AT
        }

    def _reranked(
        self, models: Models, index: Index, queries: Array, places: Array, cosines: Array
    ) -> tuple[Array, Array]:
        batches = chunks(range(len(queries)), self.batch_size)
        scores = [self.rescored(models, queries[some], index.vectors[places[some]], cosines[some]) for some in batches]
        return _best_first(places, np.concatenate(scores))
