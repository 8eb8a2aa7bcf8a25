"""What values a model's variables take on some data. Only one batch's are held at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from headrace.errors import Origin, user_line
from headrace.execution import Sequences, Step
from headrace.execution.sequences import plain_rows
from headrace.inference.feeds import as_feed
from headrace.inference.quantizing.usage import Usage
from headrace.inference.trained import Trained
from headrace.runtime.scope import Array, Scope, Storage, Tensor

Batch = Mapping[str, Any] | Array | Sequences
"""A model's inputs by name, or its only one."""

BINS = 2048


class Extent(NamedTuple):
    least: float = np.inf
    most: float = -np.inf
    least_magnitude: float = np.inf

    @property
    def magnitude(self) -> float:
        return max(self.most, -self.least, 0.0)


class Histogram(NamedTuple):
    """Of magnitudes, in equal bins from the least to the largest."""

    counts: Array
    edges: Array
    zeros: int
    """How many of those in the first bin are exactly 0."""


def by_name(trained: Trained, batch: Batch) -> Mapping[str, Any]:
    names = trained.input_names
    named = batch if isinstance(batch, Mapping) else dict.fromkeys(names[:1], batch)
    if named.keys() != set(names):
        raise user_line().error(f"the model has the inputs {names}, but a batch has {list(named)}")
    return named


def insulated(trained: Trained) -> Trained:
    """With its own copies of whatever it keeps from one call to the next, such as a metric's totals."""
    scope = Scope(trained.scope)
    for name in Usage(trained).writers:
        if (tensor := trained.scope.find(name)) is not None and tensor.storage is not None:
            scope.tensors[name] = Tensor(Storage.copy_of(tensor.storage.array))
            scope.tensors[name].offsets = list(tensor.offsets)
    return replace(trained, scope=scope)


class Calibration:
    """Making one goes through the batches, and `histograms` goes through them again."""

    def __init__(self, trained: Trained, names: Sequence[str], batches: Iterable[Batch]) -> None:
        self._trained, self._names = insulated(trained), names
        self._batches = list(batches) if isinstance(batches, Iterator) else batches
        self._step = Step(trained.program, trained.input_names, names)
        self.extents = dict.fromkeys(names, Extent())
        for name, values in self._values():
            seen = Extent(float(values.min()), float(values.max()), float(np.abs(values).min()))
            if not np.isfinite(seen).all():
                message = f"{name} is NaN or infinite on the calibration data"
                raise Origin(trained.source).error(message, "check the data, or skip the layer that reads it")
            least, most, smallest = self.extents[name]
            self.extents[name] = Extent(
                min(least, seen.least), max(most, seen.most), min(smallest, seen.least_magnitude)
            )
        if names and set(self.extents.values()) == {Extent()}:
            raise user_line().error("there is no data to calibrate with")

    def histograms(self) -> dict[str, Histogram]:
        counts = {name: np.zeros(BINS, np.int64) for name in self._names}
        zeros = dict.fromkeys(self._names, 0)
        spans = {
            name: (min(each.least_magnitude, each.magnitude), each.magnitude) for name, each in self.extents.items()
        }
        for name, values in self._values():
            low, high = spans[name]
            magnitudes = np.abs(values[values != 0], dtype=np.float64)
            zeros[name] += values.size - magnitudes.size
            places = (magnitudes - low) * (BINS / (high - low) if high > low else 0)
            counts[name] += np.bincount(places.clip(0, BINS - 1).astype(np.intp), minlength=BINS)
        for name, count in zeros.items():
            counts[name][0] += count
        return {name: Histogram(counts[name], np.linspace(*spans[name], BINS + 1), zeros[name]) for name in counts}

    def _values(self) -> Iterator[tuple[str, Array]]:
        ports = self._trained.inputs
        for batch in self._batches:
            named = by_name(self._trained, batch)
            results = self._step.run(self._trained.scope, [as_feed(port, named[port.name]) for port in ports])
            for name in reversed(self._names):
                if (values := plain_rows(results.pop())).size:
                    yield name, values
