"""Text files."""

import re
from pathlib import Path

from headrace.errors import Origin, user_line
from headrace.extras import library

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *_JSON_SUFFIXES)

_LINE_END = re.compile(r"(?:\r{0,2}\n|\r)\ufeff?")
"""Windows doubles the CR when CRLF is written as text. Where files were joined, each may have begun with a mark."""


def is_json(path: Path) -> bool:
    """Such a table always has a header, made of its keys."""
    return path.suffix.lower() in _JSON_SUFFIXES


def place(path: Path, line: int) -> Origin:
    """Errors there do not quote the line, which may be long or not be text."""
    return Origin(f"{path}:{line}")


def read_text(path: Path, encoding: str) -> str:
    if path.is_dir():
        raise Origin(str(path)).error("this is a folder with no part called train", "name a file in it")
    return decoded_text(path.read_bytes(), path, encoding)


def decoded_text(data: bytes, path: Path, encoding: str) -> str:
    """A byte-order mark overrides `encoding`. All lines end in LF."""
    webencodings = library("webencodings", "models")
    if webencodings.lookup(encoding) is None:
        raise user_line().error(f"there is no encoding {encoding!r}")
    try:
        text, _ = webencodings.decode(data, encoding, "strict")
    except UnicodeDecodeError as error:
        hint = "save it as UTF-8 text (a workbook as CSV), or name its encoding, as in --encoding cp1252 or gb18030"
        line = error.object.count(b"\n", 0, error.start) + 1
        raise place(path, line).error(f"the text is not {error.encoding}", hint) from None
    text = _LINE_END.sub("\n", text)
    if (at := text.find("\0")) >= 0:
        raise place(path, text.count("\n", 0, at) + 1).error("there is a zero byte, so this is not a text file")
    return text


def read_lines(path: Path, encoding: str, spaces: str | None = None) -> list[str]:
    """All of them, stripped, but for the blank ones at the end."""
    return [line.strip(spaces) for line in read_text(path, encoding).rstrip().split("\n")]
