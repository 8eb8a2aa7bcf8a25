"""A weight that is made of two parameters, a length and a direction."""

import copy
from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, program_guard
from headrace.fluid.layer_helper import LayerHelper, LayerHelperBase
from headrace.fluid.param_attr import ParamAttr, WeightNormParamAttr


def normalised_weight(
    owner: LayerHelperBase, attr: WeightNormParamAttr, shape: Sequence[int], dtype: DTypeSpec
) -> Variable:
    """`g * v / |v|`, where `v` starts as the weight would have and `g` as its length."""
    rank, helper = len(shape), LayerHelper("weight_norm", name=f"{owner.name}.weight_norm")
    if attr.dim is not None and not -rank <= attr.dim < rank:
        raise user_line().error(f"WeightNormParamAttr: the weight {attr.name}, {list(shape)}, has no axis {attr.dim}")
    within = [axis for axis in range(rank) if attr.dim is None or axis != attr.dim % rank]
    length_shape = [1 if axis in within else size for axis, size in enumerate(shape)]

    def part(suffix: str) -> ParamAttr:
        named = copy.copy(attr)
        named.name = f"{attr.name}{suffix}"
        return named

    def length_of(v: Variable, out: Variable | None = None) -> Variable:
        squares = helper.emit("square", {"X": v})
        total = helper.emit("reduce_sum", {"X": squares}, dim=within, keep_dim=True) if within else squares
        return helper.emit("sqrt", {"X": total}, into={"Out": out})

    startup, main = owner.startup_program.global_block(), owner.main_program.global_block()
    first_length = startup.create_parameter(length_shape, dtype, **part("_g")._to_kwargs())
    first_direction = startup.create_parameter(shape, dtype, **part("_v")._to_kwargs(True))
    with program_guard(owner.startup_program):
        length_of(first_direction, first_length)
    length = main.create_parameter(length_shape, dtype, **part("_g")._to_kwargs())
    direction = main.create_parameter(shape, dtype, **part("_v")._to_kwargs())
    factor = LayerHelper("elementwise_div").emit("elementwise_div", {"X": length, "Y": length_of(direction)})
    weight = LayerHelper("elementwise_mul").emit("elementwise_mul", {"X": direction, "Y": factor})
    WeightNormParamAttr.params_with_weight_norm.append(weight)
    return weight
