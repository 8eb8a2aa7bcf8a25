"""What all classifiers do with their probabilities."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from headrace import fluid
from headrace.fluid import Variable, layers
from headrace.models.recipe import Answer, Metrics
from headrace.runtime.scope import Array


def class_loss(logits: Variable) -> Variable:
    return layers.mean(layers.softmax_with_cross_entropy(logits, fluid.data("label", [None, 1], "int64")))


def class_metrics(probabilities: Sequence[Array], classes: Sequence[str], labels: Sequence[str]) -> Metrics:
    """A label that training never saw is a miss."""
    best, truth = np.array(classes)[np.argsort(-np.stack(probabilities), 1, "stable")[:, :5]], np.array(labels)
    hits = best == truth[:, None]
    recalls = [hits[truth == label, 0].mean() for label in np.unique(truth)]
    metrics: Metrics = {"accuracy": float(hits[:, 0].mean()), "balanced accuracy": float(np.mean(recalls))}
    return metrics | ({"top-5 accuracy": float(hits.any(1).mean())} if len(classes) > 5 else {})


def likeliest(
    names: Iterable[str], probabilities: Iterable[Array], classes: Sequence[str], top: int
) -> Iterator[Answer]:
    for name, row in zip(names, probabilities):
        for at in np.argsort(-row, kind="stable")[:top]:
            yield {"input": name, "label": classes[at], "probability": float(row[at])}
