"""Cutting text into tokens, and numbering them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
"""The scripts that put no spaces between words: Thai, Chinese and Japanese."""

_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # accents and Indic vowel signs, which \w leaves out
_TOKEN = re.compile(rf"(?:[^\W{UNSPACED}]|[{_MARKS}])+|\S")


def tokens_of(text: str) -> list[str]:
    """Words in lower case, and marks of punctuation. In unspaced scripts, each character is one."""
    return _TOKEN.findall(text.lower())


def is_unspaced(text: str) -> bool:
    return re.search(f"[{UNSPACED}]", text) is not None


def pairs_of(tokens: Sequence[str]) -> list[str]:
    """Each token with the next."""
    return [f"{token} {following}" for token, following in pairwise([*tokens, ""])]


def frequent(texts: Iterable[Iterable[str]], least_count: int, most: int) -> list[str]:
    """The commonest first."""
    counts = Counter(token for tokens in texts for token in tokens)
    return [token for token, count in counts.most_common(most) if count >= least_count]


class Vocabulary:
    """Unknown tokens are 0."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._ids = {token: number for number, token in enumerate(tokens, 1)}

    def __len__(self) -> int:
        return len(self._ids) + 1

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, 0) for token in tokens]
