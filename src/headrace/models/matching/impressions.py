"""Tables with a row for each time that something was shown, and whether it was clicked."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.errors import Origin
from headrace.models.data.tables import Row, find_header, read_rows, require_width, title, usual_width

_LABEL_TITLES = ("label", "click", "clicked", "is_click", "target", "y")
_LABELS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "0.0": False, "1.0": True}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_SURELY_DECIMAL = r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+)"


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


def read_impressions(
    path: Path, label: str, encoding: str, fields: Sequence[str] = (), features: int = 0
) -> list[Impression]:
    """With `fields`, only those are needed, and no label. A `label` that is a number says that there is no header.

    Such a file then has as many other columns as training had `features`.
    """
    rows = read_rows(path, encoding)
    label_titles = [title(label)] if label else _LABEL_TITLES
    if label.isdecimal():
        titles = [str(number + 1) for number in range(features + 1 if fields else usual_width(rows))]
        titles = [name for name in titles if name != label] if fields and usual_width(rows) == features else titles
    elif header := find_header(rows, [[name] for name in fields] or [label_titles]):
        titles, rows = list(map(title, rows[header[0]].cells)), rows[header[0] + 1 :]
    elif fields:
        raise rows[0].origin.error(f"there is no header with the columns {', '.join(fields)}")
    else:
        hint = "name it with --label, or give its number from 1 if the file has no header"
        raise rows[0].origin.error(f"there is no header with the column {label or 'label or click'}", hint)
    for at, name in enumerate(titles):
        if name and name in titles[:at]:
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


def check_numbers(impressions: Sequence[Impression], name: str) -> None:
    """A column that has decimal commas may have no points, and 1,200 alone could be either."""
    has_commas = any(re.fullmatch(_SURELY_DECIMAL, each.values[name]) for each in impressions)
    for values, _, line in impressions:
        try:
            bucket(text := values[name])
            is_clear = ("." if has_commas else ",") not in text
        except (ValueError, OverflowError):
            is_clear = False
        if not is_clear and line is not None:
            hint = "write it with no separator of thousands, or leave it empty"
            raise line.origin.error(f"{name} must be a number, but is {values[name]!r}", hint)


def bucket(text: str) -> str:
    """A number's magnitude, to within a quarter."""
    if text.casefold() in _MISSING:
        return ""
    number = float(text.replace(",", "."))
    return f"{'-' * (number < 0)}{round(3 * math.log2(abs(number)))}" if number else "zero"
