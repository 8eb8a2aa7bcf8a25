"""The logits of a sample of the classes, for a softmax that approximates the one over all."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.random import Key, fold_in
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.many_classes import fine_fractions
from headrace.ops.registry import Randomness
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.sizes import Size

_PENALTY = 1e20


def _chances(chosen: Value, classes: Size) -> Value:
    """Those of the log-uniform distribution."""
    return g.log(1 + 1 / g.cast(chosen + 1, g.FLOAT64)) / g.log(g.as_value(classes + 1, g.FLOAT64))


def _distinct_draws(key: Key, classes: Size, count: int) -> tuple[Value, Value]:
    """Classes drawn until `count` are distinct, and how many draws that took. Neither needs a loop.

    The classes turn up in the order of exponential waiting times, and the repeats before each are geometric.
    """
    waits = -g.log(1 - fine_fractions(key, (classes,))) / _chances(g.iota([classes], 0), classes)
    chosen = g.arg_top(-waits, count)
    seen = g.slice_axis(g.cumulative_sum(_chances(chosen, classes)), 0, 0, count - 1)
    repeats = g.floor(g.log(1 - fine_fractions(fold_in(key, 1), seen.shape)) / g.log(seen))
    return chosen, g.reduce_sum(repeats) + count


def _numpy_sampled(logits: Array, labels: Array, chosen: Array, chances: Array) -> tuple[Array, ...]:
    hits = (chosen == labels) & (np.arange(chosen.shape[1]) > 0)
    scores = np.take_along_axis(logits, chosen, 1) - np.log(chances) - np.float32(_PENALTY) * hits
    return chosen, chances, scores, 0 * labels


_LABELS, _CHANCES = exactly([[1], [4]], "int64"), exactly([[0.2, 0.3, 0.1], [0.1, 0.5, 0.4]])
_CUSTOM = {"num_samples": 2, "use_customized_samples": True}


@operator(
    "Logits Labels CustomizedSamples? CustomizedProbabilities?"
    " -> Samples Probabilities LogitsDim LabelsDim SampledLogits SampledLabels",
    gradient="LabelsDim LogitsDim SampledLogits@GRAD Samples -> Logits@GRAD",
    saves="LogitsDim",
    scratch="LabelsDim",
    ignores="uniq",
    lod_from="",
    samples=[
        Sample(floats(3, 9), ints(3, 2, high=9), num_samples=4, remove_accidental_hits=False).random(),
        Sample(floats(2, 5), _LABELS, exactly([[1, 0, 0], [4, 2, 3]], "int64"), _CHANCES, **_CUSTOM).against(
            _numpy_sampled
        ),
    ],
    rejects=[
        (Sample(floats(2, 4), _LABELS, num_samples=2), "the label 4 at [1, 0] is outside [0, 4)"),
        (Sample(floats(2, 5), _LABELS, num_samples=6), "cannot draw 6 distinct classes of 5"),
        (Sample(floats(2, 5), _LABELS, **_CUSTOM), "needs the samples and their probabilities"),
    ],
)
def sample_logits(
    logits: Value,
    labels: Value,
    given: Value | None,
    given_chances: Value | None,
    *,
    num_samples: int,
    use_customized_samples: bool = False,
    remove_accidental_hits: bool = True,
    seed: int = 0,
    random: Randomness,
) -> tuple[Value, Value, None, None, Value, Value]:
    """The labels come first in each row, then samples that all rows share. Each logit loses its log-probability."""
    batch, classes, trues = *(matrix_size(logits, "Logits", axis) for axis in (0, 1)), matrix_size(labels, "Labels", 1)
    if use_customized_samples:
        complete = given is not None and given_chances is not None
        g.require(complete, "use_customized_samples needs the samples and their probabilities")
        assert given is not None and given_chances is not None
        chosen = g.checked_index(shaped(given, "CustomizedSamples", batch, trues + num_samples), classes, "sample")
        chances = shaped(given_chances, "CustomizedProbabilities", *chosen.shape)
    else:
        fits = num_samples > 0 and g.size_at_least(classes, num_samples)
        g.require(fits, f"cannot draw {num_samples} distinct classes of {classes}")
        drawn, tries = _distinct_draws(random.fresh(seed), classes, num_samples)
        labels = g.checked_index(shaped(labels, "Labels", batch, trues), classes, "label")
        chosen = g.concat([labels, g.broadcast(drawn, (batch, num_samples))], 1)
        once = _chances(chosen, classes)
        chances = g.cast(g.where(tries > num_samples, 1 - g.exp(tries * g.log(1 - once)), once * tries), logits.dtype)

    scores = g.gather(logits, chosen, 1)
    if remove_accidental_hits:
        wanted = g.reshape(g.slice_axis(chosen, 1, 0, trues), (batch, 1, trues))
        is_hit = g.reduce_max(g.equal(g.along_axis(chosen, 0, 3), wanted), [2]) & (g.iota(chosen.shape, 1) >= trues)
        scores = g.where(is_hit, scores - _PENALTY, scores)
    return chosen, chances, None, None, scores - g.maximum(g.log(chances), -_PENALTY), g.iota((batch, trues), 1)
