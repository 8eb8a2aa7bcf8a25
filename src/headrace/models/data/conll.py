"""Tagged sentences, with a token on each line."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from headrace.errors import Origin
from headrace.models.data.labels import note_lookalikes
from headrace.models.data.tables import Row, usual_width
from headrace.models.data.text import place, read_lines
from headrace.models.data.vocabulary import is_unspaced

_CHUNK = re.compile(r"([BIMESLU])[-_](.+)|(?:(.+)-)?([BIMES])")
"""As in B-PER, PER-B or B."""
_CONLLU_COLUMNS = 10
_OUTSIDE = "O"


class Span(NamedTuple):
    start: int
    end: int
    tag: str


class Tagged(NamedTuple):
    text: str
    spans: tuple[Span, ...] = ()


def read_conll(path: Path, encoding: str) -> list[Tagged]:
    """The token is in the first column and its tag in the last. One that is in no chunk takes the second's."""
    lines = [(place(path, number), line) for number, line in enumerate(read_lines(path, encoding, " \t"), 1)]
    groups = (list(_token_rows(group)) for is_text, group in groupby(lines, lambda each: bool(each[1])) if is_text)
    if not (sentences := list(filter(None, groups))):
        return []
    rows = [row for sentence in sentences for row in sentence]
    width = max(usual_width(rows), 2)
    for origin, cells in (row for row in rows if len(row.cells) != width):
        raise origin.error(f"a token's line should have {width} columns, but this has {len(cells)}")
    for origin, _ in (row for row in rows if not all(row.cells)):
        raise origin.error("a column is empty")
    odd = [row for row in rows if row.cells[-1] != _OUTSIDE and not _CHUNK.fullmatch(row.cells[-1])]
    if (has_chunks := 2 * len(odd) < len(rows)) and odd:
        raise odd[0].origin.error(f"most tags are like B-PER, I-PER and O, but this is {odd[0].cells[-1]!r}")
    note_lookalikes((row.origin, _without_position(row.cells[-1], has_chunks)) for row in rows)
    is_spaced = 2 * sum(is_unspaced(row.cells[0]) for row in rows) < len(rows)
    return [_tagged([row.cells for row in sentence], has_chunks, is_spaced) for sentence in sentences]


def _token_rows(lines: Iterator[tuple[Origin, str]]) -> Iterator[Row]:
    for origin, line in lines:
        cells = re.split(" *\t *" if "\t" in line else " +", line)
        is_comment = line.startswith("#") and "\t" not in line and ("=" in line or line.startswith("# new"))
        if len(cells) == _CONLLU_COLUMNS and re.fullmatch(r"\d+([-.]\d+)?", cells[0]):
            yield from [Row(origin, [cells[1], cells[3]])] * cells[0].isdecimal()  # a range repeats its words
        elif not is_comment and cells[0] != "-DOCSTART-":
            yield Row(origin, cells)


def _without_position(tag: str, has_chunks: bool) -> str:
    return (chunk[2] or chunk[3] or "word") if has_chunks and (chunk := _CHUNK.fullmatch(tag)) else tag


def _tagged(tokens: Sequence[Sequence[str]], has_chunks: bool, is_spaced: bool) -> Tagged:
    text, spans, open_tag = "", list[Span](), None
    for token, *tags in tokens:
        text += " " * (is_spaced and bool(text))
        start, text = len(text), text + token
        if chunk := _CHUNK.fullmatch(tags[-1]) if has_chunks else None:
            position, tag = chunk[1] or chunk[4], _without_position(tags[-1], has_chunks)
            if position in "IMEL" and tag == open_tag:
                start = spans.pop().start
            open_tag = tag if position in "BIM" else None
        else:
            tag, open_tag = tags[0 if has_chunks else -1], None
        spans.append(Span(start, len(text), tag))
    return Tagged(text, tuple(spans))
