"""Tables with a JSON object on each line."""

import json
from pathlib import Path
from typing import Any

from headrace.errors import Origin
from headrace.models.data.text import place

_MOST_KEYS = 1000
"""Every row gets a cell for each."""


def json_rows(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """A header of all the keys, and then the objects' values, with their lines."""
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    objects = [(number, _object(line, path, number)) for number, line in lines]
    keys = list(dict.fromkeys(key for _, each in objects for key in each))
    if len(keys) > _MOST_KEYS:
        raise Origin(str(path)).error(f"the objects have {len(keys)} different keys, and may have {_MOST_KEYS}")
    return [(1, keys), *((number, [each.get(key, "") for key in keys]) for number, each in objects)]


def _object(line: str, path: Path, number: int) -> dict[str, str]:
    try:
        if isinstance(found := json.loads(line), dict):
            return {_cell(key): _cell(value) for key, value in found.items()}
        reason = "it holds another kind of value"
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", str(error))
    hint = "write each row as one object, on a line of its own, or save the table as CSV"
    raise place(path, number).error(f"the line is not a JSON object: {reason}", hint)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # a text that was cut short may end in half an emoji
