"""What all classifiers do with their probabilities."""

import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from headrace import fluid
from headrace.errors import Origin
from headrace.fluid import Variable, layers
from headrace.models.progress import say
from headrace.models.recipe import Answer, Metrics
from headrace.runtime.scope import Array


def class_loss(logits: Variable) -> Variable:
    return layers.mean(layers.softmax_with_cross_entropy(logits, fluid.data("label", [None, 1], "int64")))


def check_labels(labels: Iterable[str], classes: Collection[str], origin: Origin) -> None:
    counts = Counter(labels)
    if unknown := sorted(counts.keys() - classes):
        news = f"training saw the labels {reprlib.repr(list(classes))}, and not {reprlib.repr(unknown)}"
        if len(unknown) == len(counts):
            raise origin.error(news, "name labelled data with --held-out, or --data")
        say(f"{origin}: {news}, so {sum(map(counts.__getitem__, unknown))} of {counts.total()} are sure to be missed")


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
