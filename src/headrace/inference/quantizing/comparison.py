"""How far one model's outputs are from another's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from headrace.execution.sequences import plain_rows
from headrace.inference.model import Model
from headrace.inference.quantizing.calibration import Batch, by_name, insulated
from headrace.inference.trained import Trained
from headrace.runtime.scope import Array


@dataclass
class Distance:
    """Totals for one output."""

    squared_error: float = 0
    squared_value: float = 0
    largest_error: float = 0
    choices: int = 0
    """Its integers, or else its rows if it is a matrix of scores."""
    same_choices: int = 0
    reshaped_batches: int = 0
    """Those in which it had another shape, as a list of detections may. They count for nothing else."""

    @property
    def relative_error(self) -> float:
        """Of the root mean square."""
        return float(np.sqrt(self.squared_error / (self.squared_value or 1)))

    def add(self, expected: Array, found: Array) -> None:
        if expected.shape != found.shape:
            self.reshaped_batches += 1
            return
        if expected.dtype.kind == "f":
            is_finite = np.isfinite(expected)
            values = expected[is_finite].astype(np.float64)
            errors = np.abs(found[is_finite] - values)
            self.squared_error += float(np.square(errors).sum())
            self.squared_value += float(np.square(values).sum())
            self.largest_error = float(errors.max(initial=self.largest_error))
            if expected.ndim != 2 or expected.shape[1] < 2:
                return
            expected, found = expected.argmax(1), found.argmax(1)
        self.choices += expected.size
        self.same_choices += int(np.count_nonzero(expected == found))


def distances(original: Trained, changed: Trained, batches: Iterable[Batch]) -> dict[str, Distance]:
    models = Model(insulated(original)), Model(insulated(changed))
    totals = {port.name: Distance() for port in original.outputs}
    for batch in batches:
        expected, found = (model.run(by_name(original, batch)) for model in models)
        for name, distance in totals.items():
            distance.add(plain_rows(expected[name]), plain_rows(found[name]))
    return totals
