"""What rewritten code calls so that a one-element array passes for a number, as it did before NumPy 2.4.

Each function returns its operand untouched unless that operand is such an array in a place that needs a number.
"""

import math
import sys
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, ModuleType
from typing import Any

_TAKE_SEQUENCES = {"dist", "fsum", "prod", "sumprod"}
NUMBER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "complex": complex,
    "float": float,
    "int": int,
    **{
        name: function
        for name, function in vars(math).items()
        if isinstance(function, BuiltinFunctionType) and name not in _TAKE_SEQUENCES
    },
}
_NUMBER_FUNCTION_IDS = frozenset(map(id, NUMBER_FUNCTIONS.values()))  # Not every callable can be hashed.
_COMMON_TYPES = frozenset({bool, dict, float, int, list, str, tuple})


def _is_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def _is_refused(value: Any) -> bool:
    """Whether `value` has one element and relies on NumPy's own conversion, which a masked array does not."""
    return (
        type(value) not in _COMMON_TYPES
        and _is_array(value)
        and value.size == 1
        and value.ndim > 0
        and type(value).__float__ is sys.modules["numpy"].ndarray.__float__
    )


def argument(function: object, value: Any) -> Any:
    """`value` as `function` needs it."""
    if type(value) in _COMMON_TYPES:
        return value
    return value.item() if id(function) in _NUMBER_FUNCTION_IDS and _is_refused(value) else value


def lenient(function: Any) -> Any:
    """`function`, taking one-element arrays if it is one of those that need numbers."""
    if id(function) not in _NUMBER_FUNCTION_IDS:
        return function
    return lambda *values, **options: function(*[argument(function, value) for value in values], **options)


def stored(value: Any, container: Any) -> Any:
    """`value` as `container[...] = value` needs it. Rank 0 broadcasts the same, and also fits a single element."""
    if type(value) in _COMMON_TYPES:
        return value
    if _is_array(container) and _is_refused(value) and not container.dtype.hasobject:
        return value.__array__().reshape(())
    return value


def operand(left: object, right: Any) -> Any:
    """`right` as `left % right` needs it."""
    if not isinstance(left, str):
        return right
    if isinstance(right, tuple):
        return tuple(map(_field, right)) if any(map(_is_refused, right)) else right
    if "%(" in left and isinstance(right, Mapping):
        return _Field(right)
    return _field(right)


def _field(value: Any) -> Any:
    return _Field(value) if _is_refused(value) else value


class _Field:
    """A number to `%f` and `%d`, and what it wraps to `%s` and `%r`, so that no format has to be parsed."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __float__(self) -> float:
        return float(self._value.item())

    def __int__(self) -> int:
        return int(self._value.item())

    def __str__(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return repr(self._value)

    def __getitem__(self, key: str) -> Any:
        return _field(self._value[key])


def template(left: Any) -> Any:
    """`left` as `left % right` needs it, for an expression that must not be evaluated twice."""
    return _Template(left) if isinstance(left, str) else left


class _Template:
    def __init__(self, text: str) -> None:
        self._text = text

    def __mod__(self, right: Any) -> Any:
        return self._text % operand(self._text, right)


class Templates:
    """Stands for `owner` in `owner.name %= right` and `owner[key] %= right`."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return template(getattr(_owner(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_owner(self), name, value)

    def __getitem__(self, key: Any) -> Any:
        return template(_owner(self)[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        _owner(self)[key] = value


def _owner(templates: Templates) -> Any:
    return object.__getattribute__(templates, "owner")


def extend_to_logging(logging: ModuleType) -> None:
    """`logger.info("%f", loss)` applies `%` inside the standard library, which is not rewritten."""

    def get_message(record: Any) -> str:
        message = str(record.msg)
        return message % operand(message, record.args) if record.args else message

    logging.LogRecord.getMessage = get_message
