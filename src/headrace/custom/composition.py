"""Operators that are made of existing ones, and so are compiled and fused."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from headrace import graph as g
from headrace.custom.operators import Attributes, CustomOperator, described, identify, registered
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.ops.attributes import FROM_CONTEXT
from headrace.ops.control.define import ControlOperator
from headrace.ops.lowering import AnyContext
from headrace.ops.registry import OPERATORS, Operator, Slots, make_attribute
from headrace.program.desc import ELEMENT_TYPES


class _Composed(CustomOperator):
    _is_differentiable = True

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        super().__init__(*identify(function, name))
        self._function, self.__doc__ = function, function.__doc__

    def _of_its_kind(self, function: Callable[..., Any]) -> CustomOperator:
        gradient = _Composed(function, None)
        gradient.name = f"the gradient of {self.name}"
        return gradient

    def _outputs(self, inputs: Sequence[Value], attributes: Attributes, of: Sequence[Value] = ()) -> list[Value]:
        with self._running_users_code(inputs):
            results = self._listed(self._function(*inputs, **attributes), len(of) or None)
        for at, like in enumerate(of):
            if results[at] is None or like.dtype.kind != "f":
                results[at] = g.zeros_like(like)
        for at, result in enumerate(results):
            if not isinstance(result, Value):
                raise self._error(f"result {at} must be computed from its inputs, got {type(result).__name__}")
            if of and not (result.dtype == of[at].dtype and g.shapes_equal(result.shape, of[at].shape)):
                raise self._error(f"result {at} must be {described(of[at])}, got {described(result)}")
        return [g.reshape(result, like.shape) for result, like in zip(results, of)] or results


@overload
def composed(function: Callable[..., Any], *, name: str | None = None) -> CustomOperator: ...
@overload
def composed(*, name: str | None = None) -> Callable[[Callable[..., Any]], CustomOperator]: ...
def composed(function: Callable[..., Any] | None = None, *, name: str | None = None) -> Any:
    """An operator from a function of symbolic values, which uses arithmetic, `custom.op` and other custom operators."""
    return partial(composed, name=name) if function is None else registered(_Composed(function, name))


class _BuiltIn:
    """The built-in operators by their Fluid names. Arguments fill the input slots, and keywords are attributes."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPERATORS:
            raise AttributeError(f"headrace has no operator called {name}")
        if not _is_pure(OPERATORS[name]):
            raise AttributeError(f"{name} is random, controls the flow or has effects, so apply it outside")
        return partial(_apply, OPERATORS[name])

    def __dir__(self) -> list[str]:
        return [name for name, operator in OPERATORS.items() if _is_pure(operator)]


op = _BuiltIn()


def _is_pure(operator: Operator) -> bool:
    return not isinstance(operator, ControlOperator) and operator.parameters.keys().isdisjoint(FROM_CONTEXT)


def _apply(operator: Operator, /, *inputs: Any, **attributes: Any) -> Any:
    """One result, or a tuple with one for each output slot."""
    try:
        names = [slot.name for slot in operator.inputs]
        g.require(len(inputs) <= len(names), f"takes the inputs {names}, got {len(inputs)}")
        for name in attributes.keys() - operator.attribute_types.keys():
            raise OperandError(f"has no attribute {name}", f"it has {list(operator.attribute_types)}")
        typed = {name: make_attribute(operator.type, name, _plain(name, each)) for name, each in attributes.items()}
        outputs = operator.lower(_slots(operator, inputs), typed, AnyContext())
    except OperandError as error:
        raise OperandError(f"{operator.type}: {error}", error.hint) from None
    kept = [slot for slot in operator.outputs if slot.name not in {"XShape", *operator.opaque}]
    results = tuple(outputs[slot.name] if slot.is_list else outputs[slot.name][0] for slot in kept)
    return results[0] if len(results) == 1 else results


def _plain(name: str, value: Any) -> Any:
    return ELEMENT_TYPES[np.dtype(value)] if name.endswith("dtype") and not isinstance(value, int) else value


def _slots(operator: Operator, inputs: Sequence[Any]) -> Slots:
    groups = [[] if x is None else list(x) if slot.is_list else [x] for slot, x in zip(operator.inputs, inputs)]
    values = [x for group in groups for x in group if isinstance(x, Value)]
    like = next((x for x in values if x.dtype.kind != "b"), None)

    def as_value(x: Any) -> Value:
        if isinstance(x, Value):
            return x
        if isinstance(x, np.ndarray):
            return g.constant(x.copy(), x.dtype)
        g.require(isinstance(x, int | float | np.number), f"takes values, arrays and numbers, got {type(x).__name__}")
        number = g.as_value(x, g.FLOAT32 if like is None else like.dtype)
        return g.reshape(number, (1,) if like is None or like.rank else ())

    return {slot.name: [*map(as_value, group)] for slot, group in zip(operator.inputs, groups)}
