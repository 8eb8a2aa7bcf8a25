"""Film reviews. A sample is a list of word ids, and 0 for a positive review or 1 for a negative one."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import frequent_words
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = ["build_dict", "fetch", "reader_creator", "test", "tokenize", "train", "word_dict"]

URL, MD5 = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz", "7c2ac02c03563afcf9b574c7e56c153a"


def tokenize(pattern: re.Pattern[str]) -> Iterator[list[bytes]]:
    """The words, in lower case and with no punctuation, of each review whose name in the archive matches."""
    for _, review in archives.tar_files(fetch(), pattern.match):
        yield b" ".join(archives.lines(review)).lower().translate(None, string.punctuation.encode()).split()


def build_dict(pattern: re.Pattern[str], cutoff: int) -> dict[Any, int]:
    """Ids for the words that those reviews use more than `cutoff` times. The keys are bytes, but for "<unk>"."""
    return frequent_words(Counter(chain.from_iterable(tokenize(pattern))), cutoff)


def word_dict() -> dict[Any, int]:
    return build_dict(_reviews("(train|test)/(pos|neg)"), 150)


def reader_creator(pos_pattern: re.Pattern[str], neg_pattern: re.Pattern[str], word_idx: Mapping[Any, int]) -> Reader:
    """All the positive reviews, and then the negative ones."""
    unknown = word_idx["<unk>"]
    samples = [
        ([word_idx.get(word, unknown) for word in review], label)
        for label, pattern in enumerate([pos_pattern, neg_pattern])
        for review in tokenize(pattern)
    ]
    return lambda: iter(samples)


def _reviews(folder: str) -> re.Pattern[str]:
    return re.compile(rf"aclImdb/{folder}/.*\.txt$")


def train(word_idx: Mapping[Any, int]) -> Reader:
    return reader_creator(_reviews("train/pos"), _reviews("train/neg"), word_idx)


def test(word_idx: Mapping[Any, int]) -> Reader:
    return reader_creator(_reviews("test/pos"), _reviews("test/neg"), word_idx)


def fetch() -> str:
    return common.download(URL, "imdb", MD5)


__getattr__ = missing_names("paddle.dataset.imdb")
