"""NLTK's film reviews. A sample is a list of word ids, and 0 for a negative review or 1 for a positive one."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import numbered

__all__ = ["fetch", "get_word_dict", "test", "train"]

URL, MD5 = "https://corpora.bj.bcebos.com/movie_reviews%2Fmovie_reviews.zip", "155de2b77c6834dd8eea7cbe88e93acb"

NUM_TRAINING_INSTANCES, NUM_TOTAL_INSTANCES = 1600, 2000

Review = list[str]


def _reviews() -> list[list[Review]]:
    """The negative reviews and the positive ones. A word is a run of letters and digits, or of punctuation."""
    path = fetch()
    with archives.reading(path), zipfile.ZipFile(path) as archive:

        def in_folder(folder: str) -> list[Review]:
            names = sorted(filter(re.compile(rf"movie_reviews/{folder}/.*\.txt").fullmatch, archive.namelist()))
            if not names:
                raise LookupError(f"it has no reviews in movie_reviews/{folder}")
            return [re.findall(r"\w+|[^\w\s]+", archive.read(name).decode("utf-8-sig").lower()) for name in names]

        return [in_folder("neg"), in_folder("pos")]


def _word_ids(reviews: list[list[Review]]) -> dict[str, int]:
    return numbered(word for word, _ in Counter(chain(*chain(*reviews))).most_common())


def get_word_dict() -> list[tuple[str, int]]:
    """Each word with its id, commonest first."""
    return list(_word_ids(_reviews()).items())


def _samples(start: int, stop: int | None) -> Iterator[tuple[list[int], int]]:
    reviews = _reviews()
    ids = _word_ids(reviews)
    alternating = (each for pair in zip(*reviews) for each in enumerate(pair))
    return (([ids[word] for word in review], label) for label, review in islice(alternating, start, stop))


def train() -> Iterator[tuple[list[int], int]]:
    """As in Fluid, this and `test` give the samples themselves, and not a reader."""
    return _samples(0, NUM_TRAINING_INSTANCES)


def test() -> Iterator[tuple[list[int], int]]:
    return _samples(NUM_TRAINING_INSTANCES, None)


def fetch() -> str:
    return common.download(URL, "corpora", MD5, "movie_reviews.zip")


__getattr__ = missing_names("paddle.dataset.sentiment")
