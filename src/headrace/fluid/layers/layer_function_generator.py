"""Making a layer from the name of an operator, and the decorators that scripts copy along with Fluid's layers."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from headrace.errors import blame, user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.notices import warn
from headrace.ops.registry import Operator, find_operator

__all__ = ["autodoc", "deprecated", "generate_activation_fn", "generate_layer_fn", "templatedoc"]

Function = TypeVar("Function", bound=Callable[..., Any])


def _operator(op_type: str) -> Operator:
    with blame(user_line(), op_type):
        operator = find_operator(op_type)
    if not operator.outputs or any(slot.is_list for slot in operator.outputs):
        raise user_line().error(f"cannot make a layer of {op_type}, which does not give one variable")
    return operator


def _keyword(slot: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", slot).lower()


def _as_layer(function: Function, operator: Operator) -> Function:
    function.__name__ = function.__qualname__ = operator.type
    function.__doc__ = operator.function.__doc__
    return function


def generate_layer_fn(op_type: str) -> Callable[..., Variable]:
    """A layer that returns the operator's first output.

    It takes the inputs in order or by their slots' names in snake case, and then attributes, `name` and `act`.
    """
    operator = _operator(op_type)
    slots = [slot.name for slot in operator.outputs]

    def layer(*args: Any, name: str | None = None, act: str | None = None, **kwargs: Any) -> Variable:
        helper, unnamed = LayerHelper(op_type, name=name, act=act), list(args)
        inputs = {}
        for slot in operator.inputs:
            named = kwargs.pop(_keyword(slot.name), None)
            inputs[slot.name] = unnamed.pop(0) if named is None and unnamed else named
        if unnamed:
            raise TypeError(f"{user_line()}: {op_type} has only the inputs {', '.join(inputs)}")
        into = {slots[0]: kwargs.pop(_keyword(slots[0]), None)}
        return helper.append_activation(helper.emit(op_type, inputs, slots, into=into, **kwargs)[0])

    return _as_layer(layer, operator)


def generate_activation_fn(op_type: str) -> Callable[..., Variable]:
    """A layer that takes `x` and `name`, for an operator from X to Out."""

    def layer(x: Variable, name: str | None = None) -> Variable:
        return LayerHelper(op_type, name=name).emit(op_type, {"X": x})

    return _as_layer(layer, _operator(op_type))


def deprecated(func_or_class: Callable[..., Any]) -> Callable[..., Any]:
    """Have each call give a DeprecationWarning."""

    @wraps(func_or_class)
    def warning_first(*args: Any, **kwargs: Any) -> Any:
        warn(f"{func_or_class.__name__} is deprecated", DeprecationWarning)
        return func_or_class(*args, **kwargs)

    return warning_first


def autodoc(comment: str = "") -> Callable[[Function], Function]:
    """A decorator that makes `comment` the docstring.

    Unlike Fluid, it puts no description of the operator in front: headrace does not hold those texts.
    """

    def documented(function: Function) -> Function:
        function.__doc__ = comment or function.__doc__
        return function

    return documented


def templatedoc(op_type: str | None = None) -> Callable[[Function], Function]:
    """A decorator with no effect.

    Unlike Fluid, it leaves `${...}` in the docstring: headrace does not hold the texts that would go there.
    """
    return autodoc()
