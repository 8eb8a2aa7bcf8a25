"""Pairs of texts: a table of two columns, or two files whose lines correspond."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.errors import Origin
from headrace.models.data.parts import with_any_suffix
from headrace.models.data.tables import read_columns
from headrace.models.data.text import place, read_lines
from headrace.models.progress import say


class Pair(NamedTuple):
    first: str
    second: str = ""


def read_pairs(path: Path, roles: Mapping[str, Sequence[str]], chosen: str, encoding: str) -> list[Pair]:
    """For two files, `path` lacks their suffixes and `chosen` has them."""
    if path.exists():
        rows, is_guess = read_columns(path, roles, chosen, encoding)
        if is_guess:
            say(f"{path} has no header that names {' and '.join(roles)}, so its first row is read as a pair")
        return [Pair(*row.cells) for row in rows]
    by_suffix = {each.suffix[1:]: each for each in with_any_suffix(path)}
    suffixes = [word.strip() for word in chosen.split(",")]
    if len(suffixes) != 2 or not set(suffixes) <= by_suffix.keys():
        hint = f"give the suffixes of the {' and the '.join(roles)}, as in --columns {','.join(list(by_suffix)[:2])}"
        raise Origin(str(path)).error(f"there are files that end in {', '.join(by_suffix)}", hint)
    files = [by_suffix[suffix] for suffix in suffixes]
    firsts, seconds = (read_lines(file, encoding) for file in files)
    if len(firsts) != len(seconds):
        raise Origin(str(files[0])).error(f"it has {len(firsts)} lines, but {files[1]} has {len(seconds)}")
    for line, pair in enumerate(zip(firsts, seconds), 1):
        if any(pair) and not all(pair):
            raise place(files[pair.index("")], line).error("the line is empty, but the other file's is not")
    return [Pair(*pair) for pair in zip(firsts, seconds) if all(pair)]
