"""Scores that are added up in Python, from what each step fetched."""

import copy
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace.errors import user_line
from headrace.fluid.detection_metrics import DetectionMAP
from headrace.fluid.missing import missing_names
from headrace.runtime.scope import Array

__all__ = [
    "Accuracy",
    "Auc",
    "ChunkEvaluator",
    "CompositeMetric",
    "DetectionMAP",
    "EditDistance",
    "MetricBase",
    "Precision",
    "Recall",
]


class MetricBase:
    """A subclass defines `update` and `eval`, and keeps its totals in attributes with no leading underscore."""

    def __init__(self, name: str | None) -> None:
        self._name = type(self).__name__ if name is None else str(name)

    def __str__(self) -> str:
        return self._name

    def _totals(self) -> dict[str, Any]:
        return {name: total for name, total in vars(self).items() if name[0] != "_"}

    def reset(self) -> None:
        """Set each total that is a number or an array to zero, and any other to None."""
        vars(self).update({name: _zero_like(total) for name, total in self._totals().items()})

    def get_config(self) -> dict[str, Any]:
        """The name, and a copy of the totals under "states"."""
        return {"name": self._name, "states": copy.deepcopy(self._totals())}

    def update(self, preds: Any, labels: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define update()")

    def eval(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define eval()")


class CompositeMetric(MetricBase):
    """Several metrics of the same predictions and labels.

    Unlike Fluid, `reset` resets each of them: there it does nothing, so one epoch's counts leak into the next.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._metrics: list[MetricBase] = []

    def add_metric(self, metric: MetricBase) -> None:
        if not isinstance(metric, MetricBase):
            raise user_line().error(f"add_metric takes a MetricBase, got {type(metric).__name__}")
        self._metrics.append(metric)

    def reset(self) -> None:
        super().reset()
        for metric in self._metrics:
            metric.reset()

    def update(self, preds: Any, labels: Any) -> None:
        for metric in self._metrics:
            metric.update(preds, labels)

    def eval(self) -> list[Any]:
        return [metric.eval() for metric in self._metrics]


class Precision(MetricBase):
    """Of the samples whose prediction rounds to 1, the share that are labelled 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fp = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        predicted, labelled = _positives(preds, labels)
        self.tp += int(np.sum(predicted & labelled))
        self.fp += int(np.sum(predicted & ~labelled))

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(MetricBase):
    """Of the samples that are labelled 1, the share whose prediction rounds to 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fn = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        predicted, labelled = _positives(preds, labels)
        self.tp += int(np.sum(predicted & labelled))
        self.fn += int(np.sum(labelled & ~predicted))

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Accuracy(MetricBase):
    """The mean of batches' accuracies, each weighted by its number of samples."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value: Any = 0.0
        self.weight: Any = 0.0

    def update(self, value: Any, weight: Any) -> None:
        _require_numbers(value=value)
        _require_weight(weight=weight)
        if weight < 0:
            raise user_line().error(f"weight must not be negative, got {weight}")
        self.value = self.value + value * weight
        self.weight = self.weight + weight

    def eval(self) -> Any:
        _require_samples(self, self.weight)
        return self.value / self.weight


class ChunkEvaluator(MetricBase):
    """Precision, recall and F1 over the counts that `layers.chunk_eval` gives."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks = self.num_label_chunks = self.num_correct_chunks = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:  # type: ignore[override]
        _require_numbers(
            num_infer_chunks=num_infer_chunks, num_label_chunks=num_label_chunks, num_correct_chunks=num_correct_chunks
        )
        self.num_infer_chunks = self.num_infer_chunks + num_infer_chunks
        self.num_label_chunks = self.num_label_chunks + num_label_chunks
        self.num_correct_chunks = self.num_correct_chunks + num_correct_chunks

    def eval(self) -> tuple[Any, Any, Any]:
        correct = self.num_correct_chunks
        precision, recall = (
            correct / total if total else 0 for total in (self.num_infer_chunks, self.num_label_chunks)
        )
        return precision, recall, 2 * precision * recall / (precision + recall) if correct else 0


class EditDistance(MetricBase):
    """From what `layers.edit_distance` gives: the mean distance, and the share of sequences with any error."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        self.total_distance = 0.0
        self.seq_num = self.instance_error = 0

    def update(self, distances: Any, seq_num: Any) -> None:
        _require_numbers(distances=distances)
        _require_weight(seq_num=seq_num)
        self.total_distance = self.total_distance + np.sum(distances, dtype=np.float64)
        self.seq_num = self.seq_num + seq_num
        self.instance_error = self.instance_error + seq_num - np.sum(distances == 0)

    def eval(self) -> tuple[Any, Any]:
        _require_samples(self, self.seq_num)
        return self.total_distance / self.seq_num, self.instance_error / self.seq_num


class Auc(MetricBase):
    """The area under the ROC curve, with scores rounded down to `num_thresholds` steps. `curve` has no effect.

    Unlike Fluid, `reset` forgets the samples seen: there it does nothing, so one epoch's leak into the next.
    """

    def __init__(self, name: str | None, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        super().__init__(name)
        self._num_thresholds = num_thresholds
        self._stat_pos, self._stat_neg = np.zeros((2, num_thresholds + 1))

    def reset(self) -> None:
        super().reset()
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        """`preds` has a row for each sample, with the probability of the positive class in column 1."""
        scores, positive = np.asarray(preds, np.float64), np.ravel(labels) != 0
        if scores.ndim != 2 or scores.shape[1] < 2 or len(scores) != len(positive):
            found = f"{list(scores.shape)} and {list(np.shape(labels))}"
            raise user_line().error(f"Auc needs preds of shape [n, 2] and n labels, got {found}")
        steps = np.trunc(scores[:, 1] * self._num_thresholds)
        if not (valid := (steps >= 0) & (steps <= self._num_thresholds)).all():
            raise user_line().error(f"Auc needs probabilities from 0 to 1, got {scores[valid.argmin(), 1]}")
        for counts, chosen in (self._stat_pos, positive), (self._stat_neg, ~positive):
            counts += np.bincount(steps[chosen].astype(np.intp), minlength=len(counts))

    @staticmethod
    def trapezoid_area(x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
        return (y1 + y2) / 2 * abs(x2 - x1)

    def eval(self) -> float:
        """Zero until both classes have been seen."""
        x, y = (np.cumsum([0, *counts[::-1]]) for counts in (self._stat_neg, self._stat_pos))
        area = self.trapezoid_area(x[:-1], x[1:], y[:-1], y[1:]).sum()
        return float(area / y[-1] / x[-1]) if area else 0.0


def _zero_like(total: Any) -> Any:
    if isinstance(total, int | float):
        return 0 if isinstance(total, int) else 0.0
    return np.zeros_like(total) if isinstance(total, np.ndarray | np.generic) else None


def _positives(preds: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    scores, classes = np.ravel(preds), np.ravel(labels)
    if len(scores) != len(classes):
        found = f"{list(np.shape(preds))} and {list(np.shape(labels))}"
        raise user_line().error(f"preds and labels must each hold one number for a sample, got the shapes {found}")
    return np.rint(scores) == 1, classes == 1


def _require_numbers(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Real | np.ndarray):
            raise user_line().error(f"{name} must be a number or a NumPy array, got {type(value).__name__}")


def _require_weight(**arguments: Any) -> None:
    _require_numbers(**arguments)
    for name, value in arguments.items():
        if np.size(value) != 1:
            raise user_line().error(f"{name} must be one number, got an array of shape {list(value.shape)}")


def _require_samples(metric: object, count: Any) -> None:
    if not count:
        raise user_line().error(f"{type(metric).__name__} has been given no samples since it was made or reset")


__getattr__ = missing_names("paddle.fluid.metrics")
