"""Softmax, and the losses and metrics of classifiers."""

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.reductions import topk

__all__ = [
    "accuracy",
    "cross_entropy",
    "label_smooth",
    "log_softmax",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "softmax_with_cross_entropy",
]


def softmax(input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1) -> Variable:
    """Probabilities along `axis`. `use_cudnn` has no effect."""
    return LayerHelper("softmax", name=name).emit("softmax", {"X": input}, axis=axis, use_cudnn=use_cudnn)


def log_softmax(
    input: Variable, axis: int | None = None, dtype: DTypeSpec | None = None, name: str | None = None
) -> Variable:
    """The logarithm of softmax along `axis`, by default the last, after a cast to `dtype` if one is given."""
    helper = LayerHelper("log_softmax", input=input, name=name)
    if dtype is not None:
        in_dtype, out_dtype = helper.input_dtype(), convert_np_dtype_to_dtype_(dtype)
        input = helper.emit("cast", {"X": input}, in_dtype=in_dtype, out_dtype=out_dtype)
    return helper.emit("log", {"X": helper.emit("softmax", {"X": input}, axis=axis)})


def cross_entropy(input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = -100) -> Variable:
    """The loss of each row of probabilities, against a class number or, with `soft_label`, a distribution."""
    inputs = {"X": input, "Label": label}
    if soft_label:
        helper = LayerHelper("cross_entropy")
        return helper.emit("cross_entropy", inputs, "Y", soft_label=True, ignore_index=ignore_index)
    helper = LayerHelper("cross_entropy2")
    return helper.emit("cross_entropy2", inputs, ["Y", "XShape", "MatchX"], ignore_index=ignore_index)[0]


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """softmax and cross_entropy in one. It is stable whatever `numeric_stable_mode` says.

    Unlike Fluid, a row that is ignored gets no gradient, since it adds nothing to the loss.
    """
    probabilities, loss = LayerHelper("softmax_with_cross_entropy").emit(
        "softmax_with_cross_entropy",
        {"Logits": logits, "Label": label},
        ["Softmax", "Loss"],
        soft_label=soft_label,
        ignore_index=ignore_index,
        numeric_stable_mode=numeric_stable_mode,
        axis=axis,
    )
    return (loss, probabilities) if return_softmax else loss


def sigmoid_cross_entropy_with_logits(
    x: Variable, label: Variable, ignore_index: int = -100, name: str | None = None, normalize: bool = False
) -> Variable:
    """The loss of each logit as a yes-or-no answer. `normalize` divides by the number of labels not ignored.

    Unlike Fluid, it compares the label itself with `ignore_index`. Fluid drops the fraction first, and so ignores soft
    labels by mistake.
    """
    helper = LayerHelper("sigmoid_cross_entropy_with_logits", name=name)
    return helper.emit(helper.layer_type, {"X": x, "Label": label}, ignore_index=ignore_index, normalize=normalize)


def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    dtype: DTypeSpec = "float32",
    name: str | None = None,
) -> Variable:
    """Mix `epsilon` of a prior, by default uniform, into `label`, whose gradient it stops. `dtype` has no effect."""
    if not 0 <= epsilon <= 1:
        raise user_line().error(f"label_smooth: epsilon must be from 0 to 1, got {epsilon}")
    inputs = {"X": label, "PriorDist": prior_dist}
    smoothed = LayerHelper("label_smooth", name=name).emit("label_smooth", inputs, epsilon=epsilon)
    label.stop_gradient = True
    return smoothed


def accuracy(
    input: Variable, label: Variable, k: int = 1, correct: Variable | None = None, total: Variable | None = None
) -> Variable:
    """The share of rows whose label is among their `k` highest scores. `correct` and `total` receive the counts."""
    helper = LayerHelper("accuracy")
    scores, classes = topk(input, k)
    inputs = {"Out": scores, "Indices": classes, "Label": label}
    counts = {"Correct": correct, "Total": total}
    return helper.emit("accuracy", inputs, ["Accuracy", "Correct", "Total"], into=counts)[0]
