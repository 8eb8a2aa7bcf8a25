"""Layers of click-through models."""

from collections.abc import Mapping

from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.normalization import channel_shape
from headrace.fluid.param_attr import ParamAttr, ParamSpec

__all__ = ["continuous_value_model", "data_norm", "filter_by_instag", "teacher_student_sigmoid_loss"]

_AFFINE = [("scale_w", "scale_w", "scale_w", 1.0), ("bias", "bias", "bias", 0.0)]
_SUMS = [
    ("BatchSize", "batch_size", "batch_size", 1e4),
    ("BatchSum", "batch_sum", "batch_sum", 0.0),
    ("BatchSquareSum", "batch_square_sum", "batch_square", 1e4),
]
"""For each parameter of data_norm: its slot, the end of its name, its key in `param_attr`, and its usual start."""


def continuous_value_model(input: Variable, cvm: Variable, use_cvm: bool = True) -> Variable:
    """Turn the first two columns, shows and clicks, into logarithms; or without `use_cvm`, drop them.

    They get the counts in `cvm` in place of a gradient.
    """
    helper = LayerHelper("cvm")
    return helper.emit("cvm", {"X": input, "CVM": cvm}, "Y", into={"Y": helper.create_variable()}, use_cvm=use_cvm)


def data_norm(
    input: Variable,
    act: str | None = None,
    epsilon: float = 1e-05,
    param_attr: Mapping[str, float] | ParamSpec = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    slot_dim: int = -1,
    sync_stats: bool = False,
    summary_decay_rate: float = 0.9999999,
    enable_scale_and_shift: bool = False,
) -> Variable:
    """Standardise each column by a stored count, sum and sum of squares, which get those of the batch as gradients.

    `param_attr` may be a dictionary of first values. A slot of `slot_dim` columns that begins with 0 gives zeros.
    As in Fluid on a CPU, the arguments about moving statistics, `sync_stats` and `summary_decay_rate` do nothing.
    """
    helper = LayerHelper("data_norm", input=input, act=act, name=name)
    dtype, shape = helper.input_dtype(), channel_shape(input, data_layout)
    starts, inputs = param_attr if isinstance(param_attr, Mapping) else {}, {"X": input}
    for slot, suffix, key, start in _AFFINE * bool(enable_scale_and_shift) + _SUMS:
        attr = ParamAttr(f"{name or 'dn'}.{suffix}", Constant(starts.get(key, start)))
        inputs[slot] = helper.create_parameter(attr, shape, dtype)
    outputs = {slot: helper.create_variable(stop_gradient=True) for slot in ("Means", "Scales")}
    y = helper.emit(
        "data_norm",
        inputs,
        "Y",
        into=outputs | {"Y": input if in_place else helper.create_variable()},
        epsilon=epsilon,
        slot_dim=slot_dim if slot_dim > 0 else None,
        enable_scale_and_shift=enable_scale_and_shift,
    )
    return helper.append_activation(y)


def filter_by_instag(
    ins: Variable, ins_tag: Variable, filter_tag: Variable, is_lod: bool, out_val_if_empty: int = 0
) -> list[Variable]:
    """The examples, rows or with `is_lod` sequences, that have a tag in `filter_tag`; and a weight of 1 for each.

    If none has, it gives one row of `out_val_if_empty` with a weight of 0.
    """
    inputs, outputs = {"Ins": ins, "Ins_tag": ins_tag, "Filter_tag": filter_tag}, ["Out", "LossWeight", "IndexMap"]
    helper = LayerHelper("filter_by_instag")
    return helper.emit("filter_by_instag", inputs, outputs, is_lod=is_lod, out_val_if_empty=out_val_if_empty)[:2]


def teacher_student_sigmoid_loss(
    input: Variable, label: Variable, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Variable:
    """The cross entropy of each logit with a click, plus that with a teacher's probability if there is one.

    A label is the sum of the two, or else the click minus 2. A logit outside the bounds gets no gradient.
    """
    helper = LayerHelper("teacher_student_sigmoid_loss")
    bounds = {"soft_max_up_bound": soft_max_up_bound, "soft_max_lower_bound": soft_max_lower_bound}
    outputs = {"Y": helper.create_variable()}
    return helper.emit(helper.layer_type, {"X": input, "Label": label}, "Y", into=outputs, **bounds)
