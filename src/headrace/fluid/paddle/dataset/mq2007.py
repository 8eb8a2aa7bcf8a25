"""LETOR's MQ2007, for learning to rank: documents with 46 features, and their relevance to a query."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from headrace.errors import Origin, user_line
from headrace.extras import library
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.runtime.scope import Array

__all__ = [
    "Query",
    "QueryList",
    "fetch",
    "gen_list",
    "gen_pair",
    "gen_plain_txt",
    "gen_point",
    "load_from_text",
    "query_filter",
    "test",
    "train",
]

URL = "http://www.bigdatalab.ac.cn/benchmark/upload/download_source/7b6dbbe2-842c-11e4-a536-bcaec51b9163_MQ2007.rar"
MD5 = "7be1640ae95c6408dab0ae7207bdc706"

_FEATURES = 46


class Query:
    """One document's features, and its relevance to one query."""

    def __init__(
        self,
        query_id: int = -1,
        relevance_score: int = -1,
        feature_vector: list[float] | None = None,
        description: str = "",
    ) -> None:
        self.query_id, self.relevance_score, self.description = query_id, relevance_score, description
        self.feature_vector = [] if feature_vector is None else feature_vector

    def __str__(self) -> str:
        return " ".join(map(str, [self.relevance_score, self.query_id, *self.feature_vector]))


class QueryList(list[Query]):
    """The documents of one query."""

    def __init__(self, querylist: Iterable[Query] | None = None) -> None:
        super().__init__(querylist or ())
        if len(ids := {each.query_id for each in self}) > 1:
            raise user_line().error(f"a QueryList is for one query, got the ids {sorted(ids)}")
        self.query_id, self.querylist = min(ids, default=-1), self


def _best_first(documents: Iterable[Query]) -> list[Query]:
    return sorted(QueryList(documents), key=lambda each: -each.relevance_score)


def gen_plain_txt(querylist: Iterable[Query]) -> Iterator[tuple[int, int, Array]]:
    """The query's id, the relevance and the features of each document, most relevant first."""
    return ((each.query_id, each.relevance_score, np.array(each.feature_vector)) for each in _best_first(querylist))


def gen_point(querylist: Iterable[Query]) -> Iterator[tuple[int, Array]]:
    """The same without the id."""
    return (sample[1:] for sample in gen_plain_txt(querylist))


def gen_pair(querylist: Iterable[Query], partial_order: str = "full") -> Iterator[tuple[Array, Array, Array]]:
    """For every two documents that differ in relevance: `[1]`, the better's features, and the worse's.

    `partial_order` has no effect, as in Fluid.
    """
    for better, worse in combinations(_best_first(querylist), 2):
        if better.relevance_score != worse.relevance_score:
            yield np.array([1]), np.array(better.feature_vector), np.array(worse.feature_vector)


def gen_list(querylist: Iterable[Query]) -> Iterator[tuple[Array, Array]]:
    """One sample: a column of relevances, and a row of features for each."""
    ranked = _best_first(querylist)
    yield np.array([[each.relevance_score] for each in ranked]), np.array([each.feature_vector for each in ranked])


def query_filter(querylists: Iterable[QueryList]) -> list[QueryList]:
    """The queries that have a relevant document."""
    return [documents for documents in querylists if sum(each.relevance_score for each in documents)]


def _content(filepath: str) -> bytes:
    if (unpacked := Path(common.DATA_HOME, "MQ2007", filepath)).is_file():
        return unpacked.read_bytes()
    path, rarfile = fetch(), library("rarfile")
    with archives.reading(path, rarfile.Error), rarfile.RarFile(path) as archive:
        try:
            return bytes(archive.read(filepath))
        except rarfile.RarCannotExec:
            hint = f"install unrar, unar or bsdtar, or unpack it so that {unpacked} exists"
            raise Origin(path).error("no program here can unpack it", hint) from None


def _document(line: str) -> Query:
    numbers, _, description = line.partition("#")
    relevance, query_id, *features = (field.rpartition(":")[2] for field in numbers.split())
    if len(features) != _FEATURES:
        raise ValueError(f"a line has {len(features)} features, not {_FEATURES}: {line[:60]}")
    return Query(int(query_id), int(relevance), [float(each) for each in features], description.strip())


def load_from_text(filepath: str, shuffle: bool = False, fill_missing: int = -1) -> list[QueryList]:
    """The queries in a file of the archive. A copy that is unpacked beside the archive is preferred.

    `shuffle` and `fill_missing` have no effect, as in Fluid.
    """
    lines = archives.lines(_content(filepath))
    with archives.reading(filepath):
        documents = [_document(line.decode()) for line in lines]
    return [QueryList(group) for _, group in groupby(documents, key=lambda each: each.query_id)]


_FORMATS: dict[str, Callable[[QueryList], Iterator[Any]]] = {
    "plain_txt": gen_plain_txt,
    "pointwise": gen_point,
    "pairwise": gen_pair,
    "listwise": gen_list,
}


def _samples(filepath: str, format: str = "pairwise", shuffle: bool = False, fill_missing: int = -1) -> Iterator[Any]:
    """As in Fluid, every format but "pairwise" gives one sample for a query."""
    if format not in _FORMATS:
        raise user_line().error(f"format must be one of {', '.join(_FORMATS)}, not {format!r}")
    for documents in query_filter(load_from_text(filepath, shuffle, fill_missing)):
        yield from islice(_FORMATS[format](documents), None if format == "pairwise" else 1)


train = partial(_samples, filepath="MQ2007/MQ2007/Fold1/train.txt")
test = partial(_samples, filepath="MQ2007/MQ2007/Fold1/test.txt")


def fetch() -> str:
    return common.download(URL, "MQ2007", MD5)


__getattr__ = missing_names("paddle.dataset.mq2007")
