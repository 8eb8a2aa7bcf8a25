"""Sequences as they are fed and fetched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace.errors import user_line
from headrace.graph.core import Array


class Sequences(NamedTuple):
    rows: Array
    levels: Sequence[Sequence[int] | Array]
    """The offsets of each level, outermost first."""


def plain_rows(value: Array | Sequences) -> Array:
    return value.rows if isinstance(value, Sequences) else value


def _falls(level: Array) -> bool:
    """A single sequence is the commonest case in serving, and needs no NumPy call."""
    return len(level) > 2 and bool((level[1:] < level[:-1]).any())


def checked_offsets(name: str, given: Sequences) -> list[Array]:
    """Graphs rely on offsets that cover their items exactly."""
    levels = [np.ascontiguousarray(level, np.int64) for level in given.levels]
    counts = [*(level.size - 1 for level in levels[1:]), len(given.rows) if given.rows.ndim else -1]
    for number, (level, items) in enumerate(zip(levels, counts)):
        if level.ndim != 1 or not level.size or items < 0 or level[0] != 0 or level[-1] != items or _falls(level):
            noun = "rows" if number == len(levels) - 1 else "sequences of the next level"
            shown = np.array2string(level, threshold=12, separator=", ")
            raise user_line().error(
                f"the offsets of {name} must rise from 0 to its {items} {noun}, but level {number} is {shown}"
            )
    return levels
