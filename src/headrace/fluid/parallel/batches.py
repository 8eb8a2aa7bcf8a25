"""Sharing a batch among places, and joining what they give."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from headrace.errors import user_line
from headrace.execution import Sequences
from headrace.execution.sequences import checked_offsets, plain_rows
from headrace.fluid.feeding.feeds import Fed
from headrace.program.desc import VarDesc


def split_feed(variables: Sequence[VarDesc], values: list[Fed], count: int, fill_every_place: bool) -> list[list[Fed]]:
    """The values for each place that gets any. A single row for a persistable variable goes to all of them."""
    if count == 1:
        return [values]
    parts = {
        var.name: _split(var.name, value, count, fill_every_place)
        for var, value in zip(variables, values)
        if not (var.persistable and _samples(value) == 1)
    }
    counts = {name: len(each) for name, each in parts.items()}
    if len(set(counts.values())) > 1:
        raise user_line().error(f"the feeds are enough for different numbers of the {count} places: {counts}")
    return [
        [parts[var.name][place] if var.name in parts else value for var, value in zip(variables, values)]
        for place in range(min(counts.values(), default=count))
    ]


def _samples(value: Fed) -> int:
    return len(value.levels[0]) - 1 if isinstance(value, Sequences) else len(value)


def _split(name: str, value: Fed, count: int, fill_every_place: bool) -> list[Fed]:
    if isinstance(value, Sequences):
        value = Sequences(value.rows, checked_offsets(name, value))
    if not (samples := _samples(value)):
        return [value] * count
    bounds = [*range(0, samples, -(-samples // count)), samples]
    if fill_every_place and len(bounds) <= count:
        if samples < count:
            hint = "drop the last batch with drop_last=True, or lower CPU_NUM"
            raise user_line().error(f"{name} was fed {samples} samples, too few to train on {count} places", hint)
        bounds = [-(-samples * place // count) for place in range(count + 1)]
    return [_part(value, start, end) for start, end in pairwise(bounds)]


def _part(value: Fed, start: int, end: int) -> Fed:
    if not isinstance(value, Sequences):
        return value[start:end]
    levels = []
    for level in map(np.asarray, value.levels):
        levels.append(level[start : end + 1] - level[start])
        start, end = level[start], level[end]
    return Sequences(value.rows[start:end], levels)


def merged(name: str, parts: Sequence[Fed]) -> Fed:
    """The places' values of a variable, one after another."""
    if len(parts) == 1:
        return parts[0]
    arrays = list(map(plain_rows, parts))
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = [list(array.shape) for array in arrays]
        raise user_line().error(f"cannot join the places' values of {name}: {shapes}", "pass return_merged=False")
    by_level = zip(*(part.levels for part in parts if isinstance(part, Sequences)))
    levels = [np.cumsum(np.concatenate([[0], *map(np.diff, each)]), dtype=np.int64) for each in by_level]
    return Sequences(np.concatenate(arrays), levels) if levels else np.concatenate(arrays)
