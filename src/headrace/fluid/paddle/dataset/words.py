"""Dictionaries from words to ids, and pairs of sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from headrace.fluid.paddle.dataset.archives import lines

Word = TypeVar("Word")


def numbered(words: Iterable[Word]) -> dict[Word, int]:
    return {word: number for number, word in enumerate(words)}


def inverted(ids: dict[Word, int]) -> dict[int, Word]:
    return {number: word for word, number in ids.items()}


def frequent_words(counts: Counter[Any], cutoff: int) -> dict[Any, int]:
    """Ids for the words seen more than `cutoff` times: commonest first, then by spelling. The last is "<unk>"."""

    def rank(word: str | bytes) -> tuple[int, bytes]:
        return -counts[word], word.encode() if isinstance(word, str) else word

    return numbered([*sorted((word for word, count in counts.items() if count > cutoff), key=rank), "<unk>"])


def sentence_pairs(content: bytes) -> Iterator[list[list[str]]]:
    """The words of the two sentences on each line. Lines that are not two sentences with a tab between are left out."""
    for line in lines(content):
        if len(sentences := line.decode().strip().split("\t")) == 2:
            yield [sentence.split() for sentence in sentences]
