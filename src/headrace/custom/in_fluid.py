"""Applying an operator to Fluid's variables."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from headrace.custom.host_calls import Spec
from headrace.custom.operators import CustomOperator, described
from headrace.custom.sketching import sketch
from headrace.errors import user_line
from headrace.fluid.framework import Program, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.ops.lowering import as_declared
from headrace.ops.user_defined import DEFINED, headrace_custom
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, VarType

_used: WeakKeyDictionary[Program, dict[str, CustomOperator]] = WeakKeyDictionary()


def append_operator(operator: CustomOperator, inputs: Sequence[Any], attributes: str) -> list[Variable]:
    for each in inputs:
        if not isinstance(each, Variable) or each.type != VarType.LOD_TENSOR:
            found = each.name if isinstance(each, Variable) else type(each).__name__
            raise TypeError(f"{user_line()}: {operator.name} takes tensor variables, and numbers as keywords: {found}")
    helper = LayerHelper(operator.name)
    _require_own_name(operator, helper.main_program)
    (first, *_), results = sketch(operator, [Spec(x.shape, NUMPY_TYPES[x.dtype]) for x in inputs], attributes)
    outputs = []
    for result in results:
        if result.dtype not in ELEMENT_TYPES:
            raise user_line().error(f"{operator.name} gives {described(result)}, which Fluid does not have")
        output = helper.create_variable_for_type_inference(ELEMENT_TYPES[result.dtype])
        output._desc.shape = tuple(as_declared(result.shape))
        output._desc.lod_level = inputs[0].lod_level if result.shape[:1] == first.shape[:1] else 0
        outputs.append(output)
    attrs = {"called": operator.name, "attributes": attributes}
    helper.append_op(headrace_custom.type, {"X": list(inputs)}, {"Out": outputs}, attrs)
    _used.setdefault(helper.main_program, {})[operator.name] = operator
    return outputs


def _require_own_name(operator: CustomOperator, program: Program) -> None:
    """A program holds only names, so it would silently run another operator in place of this one."""
    name = operator.name
    if not name.isidentifier():
        raise user_line().error(f"an operator in a Program needs a name, and {name} has none", "give it name=")
    if DEFINED.by_name.get(name) is not operator or _used.get(program, {}).get(name, operator) is not operator:
        raise user_line().error(
            f"{name} has been defined more than once, and a Program can use only the last definition",
            "give each its own name=, or build a new Program with the last",
        )
