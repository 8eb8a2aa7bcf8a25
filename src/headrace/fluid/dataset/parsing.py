"""From lines of slots to arrays. Python loops over the slots and the digits, and NumPy over the lines."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from headrace.fluid.dataset.samples import Column, Samples, Slot
from headrace.runtime.scope import Array

_LONGEST_WORD = 64
_ROUNDED_DIGITS = 6
"""What a spreadsheet, or printf's %g, keeps of an id: 1.23457E+18."""
_LARGEST_ID = str(2**64 - 1).encode()


class BadLine(Exception):
    """`line` counts from 0, in the text that was parsed."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Parser:
    """Reads whole lines of text. A line holds, for each slot, a count and then that many values.

    Words are known by their numbers, so that one array can say where every line has got to.
    """

    def __init__(self, text: bytes) -> None:
        self._bytes = np.frombuffer(b"\n" + text + b"\n" * _LONGEST_WORD, np.uint8)
        is_break = self._bytes == ord("\n")
        is_gap = is_break | (self._bytes == ord(" ")) | (self._bytes == ord("\t"))
        edges = np.flatnonzero(is_gap[1:] != is_gap[:-1]) + 1
        self._starts, self._lengths = edges[::2].copy(), edges[1::2] - edges[::2]
        self._numbering = np.arange(len(self._starts))
        self._first_words = np.searchsorted(self._starts, np.flatnonzero(is_break))
        filled = np.flatnonzero(np.diff(self._first_words))
        self._next, self._ends = self._first_words[filled], self._first_words[filled + 1]
        self.rounded: BadLine | None = None
        """A whole number that has been read as it stands, but seems to have been rounded."""

    def samples(self, slots: Sequence[Slot], labels: Sequence[str] = ()) -> Samples:
        """`labels` name the fields of text that come before the slots, which are passed over."""
        for name in labels:
            self._field(name)
        return [self._column(slot) for slot in slots]

    def first_unfinished_line(self) -> int | None:
        """One that goes on after the slots that have been read."""
        unread = self._next[self._next < self._ends]
        return self._line_of(unread[0]) if len(unread) else None

    def _column(self, slot: Slot) -> Column:
        heads, counts = self._field(f"slot {slot.name}")
        self._refuse(heads, counts % slot.width != 0, f"slot {slot.name} needs {slot.width} values, and its count is")
        words, offsets = Column.gathered(self._numbering, heads + 1, counts)
        read = self._floats if slot.is_float else self._integers
        return Column(read(words, f"slot {slot.name}"), offsets)

    def _field(self, subject: str) -> tuple[Array, Array]:
        """Step over a count and its values on every line. It gives the words that are the counts, and their values."""
        heads = self._next
        self._refuse(heads - 1, heads == self._ends, f"{subject} is missing: the line ends with")
        counts = self._integers(heads, f"the count of {subject}")
        self._refuse(heads, counts < 1, f"{subject} needs at least one value, and its count is")
        self._refuse(heads, counts >= self._ends - heads, f"the line ends inside {subject}, whose count is")
        self._next = heads + 1 + counts
        return heads, counts

    def _characters(self, words: Array, subject: str) -> Array:
        """A row for each word, padded with zeros."""
        lengths = self._lengths[words]
        self._refuse(
            words, lengths > _LONGEST_WORD, f"{subject} takes numbers of up to {_LONGEST_WORD} characters, not"
        )
        width = int(lengths.max(initial=1))
        rows: Array = sliding_window_view(self._bytes, width)[self._starts[words]]
        rows *= np.arange(width, dtype=np.uint8) < lengths.astype(np.uint8)[:, np.newaxis]
        return rows

    def _integers(self, words: Array, subject: str) -> Array:
        """Ids run up to 2^64 - 1, and wrap around into int64."""
        rows, lengths = self._characters(words, subject), self._lengths[words]
        is_negative = rows[:, 0] == ord("-")
        values, digits_read = np.zeros(len(words), np.int64), is_negative.astype(np.uint8)
        for digits in np.ascontiguousarray(rows.T) - np.uint8(ord("0")):
            is_digit = digits < 10
            values = np.where(is_digit, values * 10 + digits, values)
            digits_read += is_digit
        values[is_negative] *= -1
        is_plain = (digits_read == lengths) & (lengths > is_negative) & (lengths + 2 * is_negative <= len(_LARGEST_ID))
        if rows.shape[1] >= len(_LARGEST_ID):
            is_plain &= (lengths < len(_LARGEST_ID)) | (_strings(rows) <= _LARGEST_ID)
        for at in np.flatnonzero(~is_plain):
            values[at] = self._unusual_integer(words[at], subject)
        return values

    def _unusual_integer(self, word: int, subject: str) -> int:
        """Such as 1.0, +1 or 1e3."""
        with suppress(ArithmeticError):
            number = Decimal(text := self._text(word))
            if "_" not in text and -(2**63) <= number < 2**64 and number == number.to_integral_value():
                _, digits, exponent = number.as_tuple()
                if self.rounded is None and int(exponent) > 0 and len(digits) >= _ROUNDED_DIGITS:
                    self.rounded = self._error(word, f"{subject} may have lost the last digits of")
                return (int(number) + 2**63) % 2**64 - 2**63
        raise self._error(word, f"{subject} must be a whole number of 64 bits, not")

    def _floats(self, words: Array, subject: str) -> Array:
        rows = self._characters(words, subject)
        # NumPy would pass over underscores, and zero bytes at the end.
        if np.count_nonzero(rows) == self._lengths[words].sum() and b"_" not in rows.tobytes():
            with suppress(ValueError), np.errstate(over="ignore"):
                return _strings(rows).astype(np.float64).astype(np.float32)
        culprit = next(word for word in words if not _is_float(self._text(word)))
        raise self._error(culprit, f"{subject} must be a number, not")

    def _refuse(self, words: Array, is_bad: Array, message: str) -> None:
        if is_bad.any():
            raise self._error(words[is_bad.argmax()], message)

    def _error(self, word: int, message: str) -> BadLine:
        return BadLine(self._line_of(word), f"{message} {self._text(word)!r}")

    def _line_of(self, word: int) -> int:
        return int(np.searchsorted(self._first_words, word, side="right")) - 1

    def _text(self, word: int) -> str:
        return (
            self._bytes[self._starts[word] :][: min(self._lengths[word], _LONGEST_WORD)]
            .tobytes()
            .decode(errors="replace")
        )


def _strings(rows: Array) -> Array:
    return rows.view(f"S{rows.shape[1]}").ravel()


def _is_float(text: str) -> bool:
    with suppress(ValueError):
        float(text.encode())
        return "_" not in text
    return False
