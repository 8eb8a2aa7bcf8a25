"""Arguments that hold sizes, positions or axes, any of which may be a variable."""

from collections.abc import Sequence
from typing import Any

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.program.desc import VarType

Integers = Variable | Sequence[int | Variable]


def has_variable(given: Any) -> bool:
    return isinstance(given, list | tuple) and any(isinstance(each, Variable) for each in given)


def constants_of(given: Integers, unknown: int = -1) -> Any:
    """The attribute for `given`, with `unknown` for each variable."""
    if isinstance(given, Variable):
        return None
    return [unknown if isinstance(each, Variable) else each for each in given] if has_variable(given) else given


def size_inputs(
    helper: LayerHelper, given: Integers, whole: str, parts: str, dtype: VarType = VarType.INT32
) -> dict[str, Any]:
    """The inputs for `given`: the slot `whole` for one variable, or `parts` for a list that holds any."""

    def as_variable(each: int | Variable) -> Variable:
        if isinstance(each, Variable):
            return without_gradient(each)
        attrs = {"shape": [1], "dtype": dtype, "value": each, "str_value": str(each), "force_cpu": True}
        return without_gradient(helper.emit("fill_constant", {}, "Out", into=None, **attrs))

    if isinstance(given, Variable):
        return {whole: without_gradient(given)}
    return {parts: list(map(as_variable, given))} if has_variable(given) else {}


def number_or_variable(given: float | Variable) -> tuple[float | None, Variable | None]:
    """An attribute and an input, of which one is None."""
    return (None, without_gradient(given)) if isinstance(given, Variable) else (given, None)
