"""Tables with a row for each time that something was shown, and whether it was clicked."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.errors import Origin
from headrace.models.data.tables import Row, find_header, read_rows, require_width, title, usual_width

_LABEL_TITLES = ("label", "click", "clicked", "is_click", "target", "y")
_LABELS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "0.0": False, "1.0": True}


class Impression(NamedTuple):
    values: dict[str, str]
    """By the titles of their columns."""
    is_click: bool = False
    line: "Line | None" = None


class Line(NamedTuple):
    origin: Origin

    def __repr__(self) -> str:
        """Nothing, since a checksum is of an example's content."""
        return ""


def read_impressions(path: Path, label: str, encoding: str, fields: Sequence[str] = ()) -> list[Impression]:
    """With `fields`, only those are needed, and no label. A `label` that is a number says that there is no header."""
    rows = read_rows(path, encoding)
    label_titles = [title(label)] if label else _LABEL_TITLES
    if label.isdecimal():
        titles = [str(number + 1) for number in range(usual_width(rows))]
    elif header := find_header(rows, [[name] for name in fields] or [label_titles]):
        titles, rows = list(map(title, rows[header[0]].cells)), rows[header[0] + 1 :]
    elif fields:
        raise rows[0].origin.error(f"there is no header with the columns {', '.join(fields)}")
    else:
        hint = "name it with --label, or give its number from 1 if the file has no header"
        raise rows[0].origin.error(f"there is no header with the column {label or 'label or click'}", hint)
    for name in (name for at, name in enumerate(titles) if name and name in titles[:at]):
        raise Origin(str(path)).error(f"two columns are called {name}")
    if not (fields or (label := next((name for name in label_titles if name in titles), ""))):
        raise Origin(str(path)).error(f"there is no column {label_titles[0]}")
    require_width(rows, len(titles))
    return [_impression(row, titles, "" if fields else label) for row in rows]


def _impression(row: Row, titles: Sequence[str], label: str) -> Impression:
    values = {name: cell for name, cell in zip(titles, row.cells) if name}
    if label and values[label].casefold() not in _LABELS:
        raise row.origin.error(f"the label must be 0 or 1, but is {values[label]!r}")
    return Impression(values, bool(label) and _LABELS[values.pop(label).casefold()], Line(row.origin))


def bucket(impression: Impression, name: str) -> str:
    """A number's magnitude, to within a quarter."""
    if not (text := impression.values[name]):
        return ""
    try:
        number = float(text)
        return f"{'-' * (number < 0)}{round(3 * math.log2(abs(number)))}" if number else "zero"
    except (ValueError, OverflowError):
        assert impression.line is not None
        hint = "write it with a decimal point, and no separator of thousands"
        raise impression.line.origin.error(f"{name} must be a number, but is {text!r}", hint) from None
