"""Losses for classifiers with too many classes to score them all."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from headrace.arguments import require_among
from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import NumpyArrayInitializer
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.reductions import reduce_mean
from headrace.fluid.layers.shapes import one_hot, reshape
from headrace.fluid.param_attr import ParamSpec
from headrace.ops.many_classes import SAMPLERS
from headrace.runtime.scope import Array

__all__ = ["hsigmoid", "nce", "sampled_softmax_with_cross_entropy"]

_SAMPLED = ("Samples", "Probabilities", "SampledLogits", "SampledLabels", "targets", "LogitsDim", "LabelsDim")
"""The variables around sample_logits, in the order in which they are named."""


def _alias_tables(probabilities: Sequence[float] | None, classes: int) -> dict[str, Array]:
    """For Walker's method: draw any class, and keep it with its own probability or else take its alias."""
    given = np.asarray(() if probabilities is None else probabilities, np.float64)[:classes]
    if given.shape != (classes,) or not np.all(given >= 0):
        raise user_line().error(f"nce: custom_dist must hold a probability for each of the {classes} classes")
    shares, aliases = given * classes, np.full(classes, -1, np.int32)
    short, spare = deque(np.flatnonzero(shares < 1)), deque(np.flatnonzero(shares > 1))
    while short and spare:
        taker, giver = short.popleft(), spare.popleft()
        aliases[taker] = giver
        shares[giver] -= 1 - shares[taker]
        if shares[giver] != 1:
            (spare if shares[giver] > 1 else short).append(giver)
    return {
        "CustomDistProbs": given.astype(np.float32),
        "CustomDistAlias": aliases,
        "CustomDistAliasProbs": np.where(aliases < 0, 1, shares).astype(np.float32),
    }


def _weights_and_bias(helper: LayerHelper, rows: int) -> tuple[Variable, Variable | None]:
    x = helper.input()
    weights = helper.create_parameter(helper.param_attr, [rows, x.shape[-1]], x.dtype)
    return weights, helper.create_parameter(helper.bias_attr, [rows, 1], x.dtype, is_bias=True)


def nce(
    input: Variable,
    label: Variable,
    num_total_classes: int,
    sample_weight: Variable | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Variable:
    """Noise-contrastive estimation: the loss of telling each label from classes drawn by `sampler`, 10 by default."""
    require_among("nce: sampler", sampler, SAMPLERS)
    tables = _alias_tables(custom_dist, num_total_classes) if sampler == "custom_dist" else {}
    helper = LayerHelper("nce", input=input, param_attr=param_attr, bias_attr=bias_attr, name=name)
    weights, bias = _weights_and_bias(helper, num_total_classes)
    inputs = {"Input": input, "Label": label, "Weight": weights, "Bias": bias, "SampleWeight": sample_weight}
    for slot, table in tables.items():
        initializer = NumpyArrayInitializer(table)
        inputs[slot] = without_gradient(helper.create_parameter(None, table.shape, table.dtype, False, initializer))
    draws = 10 if num_neg_samples is None else int(num_neg_samples)
    cost, _, _ = helper.emit(
        "nce",
        inputs,
        ["Cost", "SampleLogits", "SampleLabels"],
        num_total_classes=num_total_classes,
        num_neg_samples=draws,
        sampler=SAMPLERS.index(sampler),
        seed=seed,
        is_sparse=is_sparse,
    )
    return cost / (draws + 1)


def hsigmoid(
    input: Variable,
    label: Variable,
    num_classes: int,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    name: str | None = None,
    path_table: Variable | None = None,
    path_code: Variable | None = None,
    is_custom: bool = False,
    is_sparse: bool = False,
) -> Variable:
    """The loss of the way down a binary tree to each label. In a custom tree, `num_classes` counts the inner nodes.

    As in Fluid, `is_sparse` takes effect only with a custom tree.
    """
    if any((each is not None) != bool(is_custom) for each in (path_table, path_code)):
        raise user_line().error("hsigmoid: is_custom=True, path_table and path_code go together")
    if num_classes < (1 if is_custom else 2):
        raise user_line().error(f"hsigmoid: num_classes is too few for a tree, got {num_classes}")
    helper = LayerHelper("hierarchical_sigmoid", input=input, param_attr=param_attr, bias_attr=bias_attr, name=name)
    weights, bias = _weights_and_bias(helper, num_classes if is_custom else num_classes - 1)
    return helper.emit(
        "hierarchical_sigmoid",
        {"X": input, "W": weights, "Label": label, "PathTable": path_table, "PathCode": path_code, "Bias": bias},
        ["Out", "PreOut"],
        into={"W_Out": weights},
        num_classes=num_classes,
        is_sparse=is_sparse and is_custom,
    )[0]


def sampled_softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    num_samples: int,
    num_true: int = 1,
    remove_accidental_hits: bool = True,
    use_customized_samples: bool = False,
    customized_samples: Variable | None = None,
    customized_probabilities: Variable | None = None,
    seed: int = 0,
) -> Variable:
    """The loss of a softmax over each row's `num_true` labels and `num_samples` classes, drawn log-uniformly.

    Customised samples and their probabilities list the labels first.

    Unlike Fluid, which fails on them, it takes several labels for a row, and gives the mean of their losses.
    """
    helper, width = LayerHelper("sample_logits"), num_samples + num_true
    given = {"Samples": customized_samples, "Probabilities": customized_probabilities} if use_customized_samples else {}
    made = {slot: given.get(slot) or helper.create_variable_for_type_inference(None) for slot in _SAMPLED}
    targets = made.pop("targets")
    inputs = {"Logits": logits, "Labels": label} | {f"Customized{slot}": var for slot, var in given.items()}
    settings = {"use_customized_samples": use_customized_samples, "remove_accidental_hits": remove_accidental_hits}
    helper.append_op("sample_logits", inputs, made, settings | {"num_samples": num_samples, "seed": seed})
    if num_true == 1:
        helper.emit("one_hot", {"X": made["SampledLabels"]}, into={"Out": targets}, depth=width)
    else:
        targets = reduce_mean(one_hot(reshape(made["SampledLabels"], [-1, num_true, 1]), width), 1)
    inputs = {"Logits": made["SampledLogits"], "Label": targets}
    modes = {"soft_label": True, "ignore_index": 0, "numeric_stable_mode": False}
    loss = helper.emit("softmax_with_cross_entropy", inputs, ["Loss", "Softmax"], into=None, **modes)[0]
    same: Variable = loss / 1  # Fluid divides by num_true here, and the result has its name from that
    return same
