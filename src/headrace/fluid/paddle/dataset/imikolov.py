"""The Penn Treebank, for language models."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from headrace.errors import user_line
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import frequent_words
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = ["DataType", "build_dict", "fetch", "test", "train"]

URL, MD5 = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz", "30177ea32e27c525793142b6bf2c8e2d"


class DataType:
    """A sample is a tuple of `n` ids in a row (NGRAM), or a sentence's ids and those that follow each (SEQ)."""

    NGRAM = 1
    SEQ = 2


def _sentences(part: str) -> Iterator[list[Any]]:
    text = archives.tar_file(fetch(), f"simple-examples/data/ptb.{part}.txt")
    return (["<s>", *line.split(), "<e>"] for line in archives.lines(text))


def build_dict(min_word_freq: int = 50) -> dict[Any, int]:
    """Ids for the words used more than `min_word_freq` times. The keys are bytes, but for "<s>", "<e>" and "<unk>"."""
    return frequent_words(Counter(chain(*_sentences("train"), *_sentences("valid"))), min_word_freq)


def _reader(part: str, word_idx: Mapping[Any, int], n: int, data_type: int) -> Reader:
    if data_type not in (DataType.NGRAM, DataType.SEQ):
        raise user_line().error(f"data_type must be DataType.NGRAM or DataType.SEQ, got {data_type!r}")
    if data_type == DataType.NGRAM and n < 0:
        raise user_line().error(f"n is the number of words in a sample, got {n}")

    def read() -> Iterator[tuple[Any, ...]]:
        unknown = word_idx["<unk>"]
        for sentence in _sentences(part):
            ids = [word_idx.get(word, unknown) for word in sentence]
            if data_type == DataType.NGRAM:
                yield from zip(*(ids[start:] for start in range(n)))
            elif not 0 < n < len(ids) - 1:
                yield ids[:-1], ids[1:]

    return read


def train(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """For SEQ, a positive `n` leaves out the samples that are longer."""
    return _reader("train", word_idx, n, data_type)


def test(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return _reader("valid", word_idx, n, data_type)


def fetch() -> str:
    return common.download(URL, "imikolov", MD5)


__getattr__ = missing_names("paddle.dataset.imikolov")
