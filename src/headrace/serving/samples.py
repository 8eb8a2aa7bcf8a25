"""Made-up inputs, for warming a model up and trying it in a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace.execution import Sequences
from headrace.graph.core import Array
from headrace.inference import Port

_WIDTHS = (8, 64, 224, 2, 1)
"""The last are sizes of the trial too, for a model whose batch is the second axis of one input."""


class Guess(NamedTuple):
    """At what a model's declarations leave open."""

    width: int
    """For every size but the first."""
    has_single_rows: bool
    """Whether sequences have a row each, as those do that lie beside a plain input."""


def guesses_for(inputs: Sequence[Port]) -> list[Guess]:
    """The likeliest first."""
    is_open = any(size < 0 for port in inputs for size in port.shape[1:])
    kinds = (False, True) if len({port.lod_level for port in inputs}) > 1 else (False,)
    return [Guess(width, kind) for width in (_WIDTHS if is_open else _WIDTHS[:1]) for kind in kinds]


def made_up(port: Port, size: int, guess: Guess, random: np.random.Generator) -> Array | Sequences:
    """With `size` rows or sequences. Zero and one are valid as nearly any id, mask or length."""
    levels = [np.arange(size + 1)] * port.lod_level
    if levels and not guess.has_single_rows:
        levels[-1] = np.cumsum([0, *range(size, 2 * size)])
    shape = [each if each >= 0 else guess.width if axis else size for axis, each in enumerate(port.shape)]
    if levels:
        shape[:1] = [int(levels[-1][-1])]
    rows = np.asarray(random.random(shape) if port.dtype.kind == "f" else random.integers(0, 2, shape), port.dtype)
    return Sequences(rows, levels) if levels else rows
