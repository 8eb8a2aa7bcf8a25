"""Losses and similarities of real-valued targets."""

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.reductions import reduce_mean

__all__ = ["bpr_loss", "cos_sim", "huber_loss", "kldiv_loss", "log_loss", "mse_loss", "smooth_l1", "square_error_cost"]


def square_error_cost(input: Variable, label: Variable) -> Variable:
    """The square of each difference."""
    helper = LayerHelper("square_error_cost")
    return helper.emit("square", {"X": helper.emit("elementwise_sub", {"X": input, "Y": label})})


def mse_loss(input: Variable, label: Variable) -> Variable:
    """The mean of the squared differences."""
    return reduce_mean(square_error_cost(input, label))


def smooth_l1(
    x: Variable,
    y: Variable,
    inside_weight: Variable | None = None,
    outside_weight: Variable | None = None,
    sigma: float | None = None,
) -> Variable:
    """A sum for each row, quadratic in differences below `1 / sigma**2` and linear in the others.

    `inside_weight` multiplies each difference, and `outside_weight` each term of the sum.

    Unlike Fluid, it uses an `outside_weight` that comes alone, which Fluid ignores.
    """
    inputs = {"X": x, "Y": y, "InsideWeight": inside_weight, "OutsideWeight": outside_weight}
    return LayerHelper("smooth_l1_loss").emit("smooth_l1_loss", inputs, ["Diff", "Out"], sigma=sigma)[1]


def huber_loss(input: Variable, label: Variable, delta: float) -> Variable:
    """Half the square of each difference up to `delta`, and linear beyond."""
    return LayerHelper("huber_loss").emit("huber_loss", {"X": input, "Y": label}, ["Residual", "Out"], delta=delta)[1]


def log_loss(input: Variable, label: Variable, epsilon: float = 0.0001, name: str | None = None) -> Variable:
    """The binary cross entropy of each probability. `epsilon` keeps the logarithms finite."""
    inputs = {"Predicted": input, "Labels": label}
    return LayerHelper("log_loss", name=name).emit("log_loss", inputs, "Loss", epsilon=epsilon)


def kldiv_loss(x: Variable, target: Variable, reduction: str = "mean", name: str | None = None) -> Variable:
    """`target * (log(target) - x)`, reduced by "none", "sum", "mean" or "batchmean"."""
    inputs = {"X": x, "Target": target}
    return LayerHelper("kldiv_loss", name=name).emit("kldiv_loss", inputs, "Loss", reduction=reduction)


def cos_sim(X: Variable, Y: Variable) -> Variable:
    """The cosine between each row of `X` and the same row of `Y`, or its only one."""
    return LayerHelper("cos_sim").emit("cos_sim", {"X": X, "Y": Y}, ["Out", "XNorm", "YNorm"])[0]


def bpr_loss(input: Variable, label: Variable, name: str | None = None) -> Variable:
    """Bayesian personalised ranking: the mean of `softplus(other - labelled)` over the other scores of each row.

    Unlike Fluid, its gradient is right beyond two axes too.
    """
    return LayerHelper("bpr_loss", name=name).emit("bpr_loss", {"X": input, "Label": label}, "Y")
