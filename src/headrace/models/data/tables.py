"""CSV, TSV and JSON Lines, as programs and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.errors import Origin, user_line
from headrace.models.data.json_lines import json_rows
from headrace.models.data.text import is_json, place, read_text
from headrace.models.progress import say

_SEPARATORS = "\t;,"
_FIRST_ROWS = 50
"""The separator and the header are looked for among these."""

_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Row(NamedTuple):
    origin: Origin
    cells: list[str]


def read_rows(path: Path, encoding: str) -> list[Row]:
    """With stripped cells, and without the rows that are all empty."""
    text = read_text(path, encoding)
    numbered = json_rows(text, path) if is_json(path) else _separated(text, path)
    rows = [Row(place(path, line), [cell.strip() for cell in cells]) for line, cells in numbered]
    if not (rows := [row for row in rows if any(row.cells)]):
        raise Origin(str(path)).error("the file has no rows")
    return rows


def _separated(text: str, path: Path) -> list[tuple[int, list[str]]]:
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to say it
        text, separator = text[stated.end() - 1 :], stated[1]
    else:
        separator = _separator(text, path)
    return (_plain_tabs(text, path) if separator == "\t" else None) or _quoted(text, separator, path)


def _separator(text: str, path: Path) -> str:
    agreements = {each: _agreement(text, each) for each in _SEPARATORS}
    best = max(agreements, key=agreements.__getitem__)
    if best == ";" and agreements[best] == agreements[","]:
        hint = "add a header, or a first line that says sep=; or sep=,"
        raise Origin(str(path)).error("semicolons and commas cut the rows equally well", hint)
    return best


def _agreement(text: str, separator: str) -> int:
    """How many of the first lines it cuts into the same number of cells."""
    lines = _QUOTED.sub("", text[: 1 << 20]).split("\n") if separator != "\t" else text[: 1 << 20].split("\n")
    counts = Counter(line.count(separator) for line in [line for line in lines if line.strip()][:_FIRST_ROWS])
    return max((lines for count, lines in counts.items() if count), default=0)


def _plain_tabs(text: str, path: Path) -> list[tuple[int, list[str]]] | None:
    """Programs write TSV with no quoting, so there a stray quote is text. None if some cell seems to span lines."""
    rows = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(widths := {len(cells) for _, cells in rows}) > 1:
        spans_lines = any(cell.count('"') % 2 for _, cells in rows for cell in cells)
    else:  # with one column, only the file's name tells a stray quote from one that opens a cell
        is_csv = widths == {1} and path.suffix.lower() == ".csv"
        spans_lines = is_csv and any(cell.startswith('"') and cell.count('"') % 2 for _, (cell,) in rows)
    if spans_lines:
        return None
    return [(number, [_unquoted(cell) for cell in cells]) for number, cells in rows]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _quoted(text: str, separator: str, path: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        hint = 'inside a quoted cell, write " as ""'
        raise place(path, line).error(f"the row cannot be read: {error}", hint) from None
    return rows


def title(cell: str) -> str:
    """What is compared, when a column is looked for by name."""
    return re.sub(r"[\s_-]+", "_", cell.casefold())


def find_header(rows: Sequence[Row], wanted: Sequence[Collection[str]]) -> tuple[int, list[int]] | None:
    """The first row that has one of each group of titles, and their columns. What is above it is a heading."""
    for at, row in enumerate(rows[:_FIRST_ROWS]):
        titles = list(map(title, row.cells))
        columns = [next((titles.index(name) for name in names if name in titles), -1) for names in wanted]
        if -1 not in columns and len(set(columns)) == len(columns):
            if all(sum(map(bool, above.cells)) < sum(map(bool, titles)) for above in rows[:at]):
                return at, columns
            say(f"{row.origin} is like a header, but is read as data: if the rows above it are a heading, delete them")
            break
    return None


def require_width(rows: Sequence[Row], width: int) -> None:
    for origin, cells in rows:
        if len(cells) < width or any(cells[width:]):
            hint = "put a cell that holds the separator in quotes" if len(cells) > width else ""
            raise origin.error(f"the row has {len(cells)} cells, and should have {width}", hint)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def used_columns(rows: Sequence[Row], width: int) -> list[int]:
    return sorted({at for row in rows for at, cell in enumerate(row.cells[:width]) if cell})


class Columns(NamedTuple):
    rows: list[Row]
    is_guess: bool
    """No names said which column is which, so the first row may be a header that we do not know."""


def read_columns(path: Path, roles: Mapping[str, Sequence[str]], chosen: str, encoding: str) -> Columns:
    """A cell for each role, none of them empty. `roles` gives their usual titles, and `chosen` the user's choice."""
    rows, words = read_rows(path, encoding), [title(word.strip()) for word in chosen.split(",") if word.strip()]
    how = f"name them with --columns {','.join(roles).upper()}, by title or by number from 1"
    if words and len(words) != len(roles):
        raise user_line().error(f"--columns needs {len(roles)} columns, got {chosen!r}", how)
    is_by_number = bool(words) and all(word.isdecimal() for word in words)
    header = None if is_by_number else find_header(rows, [[word] for word in words] or list(roles.values()))
    width = usual_width(rows) if header is None else len(rows[header[0]].cells)
    if header is not None:
        rows, columns, is_guess = rows[header[0] + 1 :], header[1], False
    else:
        columns = [int(word) - 1 for word in words] if is_by_number else used_columns(rows, width)
        if not all(0 <= at < width for at in columns) or len(columns) != len(roles) or (words and not is_by_number):
            sought = " and ".join(words or roles)
            raise rows[0].origin.error(f"cannot find the columns {sought} in {_abridged(rows[0].cells)}", how)
        known = {at: role for at in columns for role, names in enumerate(roles.values()) if _titled(rows[0], at, names)}
        if known and not is_by_number:
            columns.sort(key=lambda at: known.get(at, len(roles) - 1 - min(known.values())))
        if is_json(path) and not known and not is_by_number:
            raise rows[0].origin.error(f"cannot find the keys {' and '.join(roles)} in {_abridged(rows[0].cells)}", how)
        is_guess = not (known or is_json(path))
        rows = rows if is_guess else rows[1:]
    require_width(rows, width)
    rows = [Row(origin, [cells[at] for at in columns]) for origin, cells in rows]
    for origin, cells in rows:
        if not all(cells):
            raise origin.error(f"the {list(roles)[cells.index('')]} is empty")
    return Columns(rows, is_guess)


def _titled(row: Row, at: int, names: Collection[str]) -> bool:
    return at < len(row.cells) and title(row.cells[at]) in names


def _abridged(cells: Sequence[str]) -> list[str]:
    return [cell[:30] + "..." * (len(cell) > 30) for cell in cells[:12]]
