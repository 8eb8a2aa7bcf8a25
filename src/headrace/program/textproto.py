"""Protobuf's text format: the limits that its parser lacks, and where each field stands, which it does not tell."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from headrace.errors import Origin, abridged

_LONGEST_TOKEN = 1 << 20
"""Protobuf takes over 100 bytes for each character. A Python layer's `param_str` may list thousands of classes."""
_TOO_MANY_BACKSLASHES = "\\" * 257
"""Protobuf takes the square of their number to read them."""
_DEEPEST = 32

_STRINGS = "|".join(rf"{quote}(?:\\.|[^{quote}\\\n]){{0,{_LONGEST_TOKEN}}}{quote}?" for quote in "\"'")
_TOKENS = re.compile(rf"(\s*)(?:\#.*|({_STRINGS}|[\w.+-]+|\S)|\Z)")
"""A gap and then a token, which is empty for a comment. Every try matches, so the search takes linear time."""
_OPENING, _CLOSING = ("{", "<", "["), ("}", ">", "]")


@dataclass
class Field:
    path: tuple[str, ...]
    """The names of the fields that hold it, and then its own."""
    line: int
    start: int
    end: int
    """Known only once the fields after it have been read. It stays at `start` if the field is not whole."""
    value: str = ""
    """Its first token, which is a bracket for a message or a list."""
    is_item: bool = False
    """A message in a list, whose path it shares."""


def decoded(data: bytes, file: str) -> str:
    """Text that is safe to parse, whose lines end in LF."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()  # comments may be in any encoding
    for number, line in enumerate(io.StringIO(text), 1):
        if len(line) > _LONGEST_TOKEN or _TOO_MANY_BACKSLASHES in line:
            _require_modest(line, Origin(file, number))
    return text


def _require_modest(line: str, origin: Origin) -> None:
    for gap, token in (match.groups("") for match in _TOKENS.finditer(line)):
        if max(len(gap), len(token)) > _LONGEST_TOKEN:
            raise origin.error(f"a word, string or gap has over {_LONGEST_TOKEN:,} characters")
        if _TOO_MANY_BACKSLASHES in token:
            raise origin.error(f"a string has over {len(_TOO_MANY_BACKSLASHES) - 1} backslashes in a row")


def fields_in(text: str, file: str) -> Iterator[Field]:
    """Each before those inside it. This works on faulty text too, whose faults it leaves to the parser."""
    opened: list[Field] = []
    named: Field | None = None
    finished: Field | None = None
    line, previous = 1, ""
    for match in _TOKENS.finditer(text):
        gap, token = match.groups("")
        line += gap.count("\n")
        if not token:
            continue
        path, start = opened[-1].path if opened else (), match.start(2)
        if token in _OPENING:
            if len(opened) == _DEEPEST:
                raise Origin(file, line).error(f"brackets are nested over {_DEEPEST} deep: is a closing one missing?")
            opened.append(named or Field(path, line, start, start, is_item=True))
            opened[-1].value, named, finished = token, None, None
            yield opened[-1]
        elif token in _CLOSING:
            named, finished = None, opened.pop() if opened else None
        elif token in (",", ";") or (token[0] in "\"'" and previous[:1] in "\"'" and not named):
            named = None  # the field before takes its separator, and the rest of its string
        elif named is None:
            is_name = token.isidentifier() and not (opened and opened[-1].value == "[")
            named, finished = Field((*path, token), line, start, start) if is_name else None, None
        elif token != ":":
            named.value = token
            yield named
            named, finished = None, named if previous == ":" else None
        if finished:
            finished.end = match.end()
        previous = token


def message_holding(field: Field, root: Any) -> Any:
    """The descriptor that should declare the field's name. None if it has no name, or lies in an unknown field."""
    message = None if field.is_item else root
    for name in field.path[:-1]:
        message = getattr(message and message.fields_by_name.get(name), "message_type", None)
    return message


def without(fields: Iterable[Field], text: str) -> str:
    """All the rest keeps its line. The fields are in order, and none is inside another."""
    pieces, at = [], 0
    for field in fields:
        pieces += [text[at : field.start], "\n" * text.count("\n", field.start, field.end)]
        at = field.end
    return "".join([*pieces, text[at:]])


def cause_of(error: Exception) -> str:
    """What a ParseError says, without its place and its copy of the line."""
    return abridged(re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error)))
