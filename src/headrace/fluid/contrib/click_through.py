"""More layers of click-through models."""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamSpec


def rank_attention(
    input: Variable,
    rank_offset: Variable,
    rank_param_shape: Sequence[int],
    rank_param_attr: ParamSpec,
    max_rank: int = 3,
) -> Variable:
    """For each example, the sum of the rows that it sees, each times the block of weights for their two ranks.

    A row of `rank_offset` has the example's rank, from 1, then `max_rank` of (rank, row). `input` gets no gradient.

    Unlike Fluid, it runs on the CPU.
    """
    helper = LayerHelper("rank_attention", input=input)
    weights = helper.create_parameter(rank_param_attr, rank_param_shape, helper.input_dtype())
    inputs = {"X": input, "RankOffset": rank_offset, "RankParam": weights}
    return helper.emit("rank_attention", inputs, MaxRank=max_rank)


def ctr_metric_bundle(input: Variable, label: Variable) -> tuple[Variable, ...]:
    """Running sums of the squared errors, absolute errors, predictions, their sigmoids, labels and examples."""
    if input.shape != label.shape:
        raise user_line().error(f"ctr_metric_bundle: the shapes {list(input.shape)} and {list(label.shape)} differ")
    helper = LayerHelper("ctr_metric_bundle")
    error = helper.emit("elementwise_sub", {"X": input, "Y": label})
    ones = helper.emit("fill_constant_batch_size_like", {"Input": label}, shape=[-1, 1], value=1)

    def running_sum(terms: Variable, function: str | None = None) -> Variable:
        total = helper.create_global_variable(persistable=True, dtype=terms.dtype, shape=[1])
        helper.set_variable_initializer(total, Constant(0))
        terms = terms if function is None else helper.emit(function, {"X": terms})
        added = helper.emit("reduce_sum", {"X": terms}, reduce_all=True)
        return helper.emit("elementwise_add", {"X": added, "Y": total}, into={"Out": total})

    absolute, squared = running_sum(error, "abs"), running_sum(error, "square")
    return squared, absolute, running_sum(input), running_sum(input, "sigmoid"), running_sum(label), running_sum(ones)
