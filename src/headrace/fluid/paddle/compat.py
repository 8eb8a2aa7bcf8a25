"""What scripts used to run under both Python 2 and Python 3."""

import math
from collections.abc import Callable
from typing import Any

__all__ = ["floor_division", "get_exception_message", "int_type", "long_type", "round", "to_bytes", "to_text"]

int_type = long_type = int


def _converted(obj: Any, convert: Callable[[Any], Any], inplace: bool) -> Any:
    result: Any
    if isinstance(obj, dict):
        result = {convert(key): convert(value) for key, value in obj.items()}
    elif isinstance(obj, list | set):
        result = (list if isinstance(obj, list) else set)(map(convert, obj))
    else:
        return convert(obj)
    if not inplace:
        return result
    obj.clear()
    (obj.extend if isinstance(obj, list) else obj.update)(result)
    return obj


def to_text(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Decode bytes, or the bytes that a list, set or dict holds. Anything else is kept as it is."""
    return _converted(obj, lambda each: each.decode(encoding) if isinstance(each, bytes) else each, inplace)


def to_bytes(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """The reverse of `to_text`."""
    return _converted(obj, lambda each: each.encode(encoding) if isinstance(each, str) else each, inplace)


def round(x: float, d: int = 0) -> float:
    """To `d` decimal places, with halves going away from zero as in Python 2."""
    return math.copysign(math.floor(abs(x) * 10**d + 0.5) / 10**d, x)


def floor_division(x: Any, y: Any) -> Any:
    return x // y


def get_exception_message(exc: BaseException) -> str:
    return str(exc)
