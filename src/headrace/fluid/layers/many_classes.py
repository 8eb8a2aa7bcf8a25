"""Losses for classifiers with too many classes to score them all."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import NumpyArrayInitializer
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.param_attr import ParamSpec
from headrace.ops.many_classes import SAMPLERS
from headrace.runtime.scope import Array

__all__ = ["hsigmoid", "nce"]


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
    if sampler not in SAMPLERS:
        raise user_line().error(f"nce: sampler must be one of {', '.join(SAMPLERS)}, got {sampler!r}")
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
