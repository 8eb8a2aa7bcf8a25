"""Losses for ranking, for learning embeddings, and for overlap."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.activations import square
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.arithmetic import matmul
from headrace.fluid.layers.classification import softmax_with_cross_entropy
from headrace.fluid.layers.logic import equal
from headrace.fluid.layers.reductions import reduce_mean, reduce_sum
from headrace.fluid.layers.shapes import one_hot, reshape
from headrace.fluid.layers.tensor import cast
from headrace.fluid.param_attr import ParamSpec

__all__ = ["center_loss", "dice_loss", "margin_rank_loss", "npair_loss", "rank_loss"]


def rank_loss(label: Variable, left: Variable, right: Variable, name: str | None = None) -> Variable:
    """RankNet's loss, where `label` is the chance that `left` should rank above `right`."""
    return LayerHelper("rank_loss", name=name).emit("rank_loss", {"Label": label, "Left": left, "Right": right})


def margin_rank_loss(
    label: Variable, left: Variable, right: Variable, margin: float = 0.1, name: str | None = None
) -> Variable:
    """`max(0, margin - label * (left - right))`."""
    helper, inputs = LayerHelper("margin_rank_loss", name=name), {"Label": label, "X1": left, "X2": right}
    return helper.emit("margin_rank_loss", inputs, ["Out", "Activated"], margin=margin)[0]


def center_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    alpha: float | Variable,
    param_attr: ParamSpec,
    update_center: bool = True,
) -> Variable:
    """Half the squared distance of each row from its class's centre, which moves towards it at the rate `alpha`."""
    helper = LayerHelper("center_loss", input=input)
    dtype = helper.input_dtype()
    if param_attr is False:
        raise user_line().error("center_loss cannot do without its centres, so param_attr must not be False")
    centers = without_gradient(helper.create_parameter(param_attr, [num_classes, *input.shape[1:2]], dtype))
    if not isinstance(alpha, Variable):
        declared = {"shape": [1], "dtype": "float32", "persistable": True, "stop_gradient": True}
        alpha = helper.create_variable(name="centerloss_alpha", initializer=Constant(alpha), **declared)
    return helper.emit(
        "center_loss",
        {"X": input, "Label": label, "Centers": centers, "CenterUpdateRate": alpha},
        ["SampleCenterDiff", "Loss"],
        into={"CentersOut": centers},
        cluster_num=num_classes,
        need_update=update_center,
    )[1]


def npair_loss(anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002) -> Variable:
    """The loss of picking, for each anchor, the positives that share its label; plus a penalty on their lengths.

    Unlike Fluid, it leaves the shape of `labels` alone and takes a batch of any size, so it appends other operators.
    """
    alike = without_gradient(cast(equal(reshape(labels, [-1, 1]), reshape(labels, [1, -1])), anchor.dtype))
    targets = without_gradient(alike / reduce_sum(alike, 1, keep_dim=True))
    losses = softmax_with_cross_entropy(matmul(anchor, positive, transpose_y=True), targets, soft_label=True)
    assert isinstance(losses, Variable)
    return reduce_mean(losses + reduce_sum(square(anchor) + square(positive), 1, keep_dim=True) * (l2_reg / 4))


def dice_loss(input: Variable, label: Variable, epsilon: float = 1e-05, name: str | None = None) -> Variable:
    """One minus the Dice overlap of the probabilities on the last axis with the labels, averaged over the batch.

    As in Fluid, `name` is not used.
    """
    wanted, within = one_hot(label, input.shape[-1]), list(range(1, len(input.shape)))
    shared, predicted, labelled = (reduce_sum(each, within) for each in (input * wanted, input, wanted))
    sizes = predicted + labelled
    return reduce_mean(1 - shared * 2 / (sizes + epsilon))
