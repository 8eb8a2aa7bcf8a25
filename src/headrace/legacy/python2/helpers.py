"""What translated code finds in `__py2__`."""

import sys
from types import TracebackType
from typing import Any

from headrace.legacy.python2.attributes import Setting, attribute, with_data
from headrace.legacy.python2.dynamic import execute, import_all
from headrace.legacy.python2.incoming import each, item, result
from headrace.legacy.python2.operators import (
    Updating,
    divide,
    divide_in_place,
    greater,
    greater_equal,
    less,
    less_equal,
)
from headrace.legacy.python2.printing import Printing, modulo, modulo_in_place, repr_of, text_of
from headrace.legacy.python2.strings import beside_literal, is_in, marked, raw
from headrace.legacy.scalars import argument

__all__ = [
    "Printing",
    "Setting",
    "Updating",
    "attribute",
    "beside_literal",
    "bound",
    "callee",
    "divide",
    "divide_in_place",
    "each",
    "exception",
    "execute",
    "greater",
    "greater_equal",
    "import_all",
    "is_in",
    "item",
    "less",
    "less_equal",
    "marked",
    "modulo",
    "modulo_in_place",
    "repr_of",
    "result",
    "taking_data",
]


def callee(function: Any) -> Any:
    """What a call of it means. These must stay the types that they are."""
    if function is bytearray:
        return lambda x=b"", *more: bytearray(raw(x)) if isinstance(x, str) and not more else bytearray(x, *more)
    return text_of if function is str else lenient_range if function is range else function


def bound(end: Any, sliced: Any) -> Any:
    """Until NumPy 1.12 an array's slice could end at a float, as `np.round` gives."""
    if type(end) is int or (numpy := sys.modules.get("numpy")) is None or not isinstance(sliced, numpy.ndarray):
        return end
    return int(end) if isinstance(end, float | numpy.floating) and end.is_integer() else end


def lenient_range(*bounds: Any) -> range:
    try:
        return range(*bounds)
    except TypeError:
        return range(*(int(x) if isinstance(x, float) else argument(int, x) for x in bounds))


def taking_data(function: Any) -> Any:
    """For a call with the keyword `data`."""
    if with_data(function, "") == "":
        return function
    return lambda data, **fields: function(data=with_data(function, data), **fields)


def exception(kind: Any, value: Any = None, traceback: TracebackType | None = None) -> Any:
    """Of `raise kind, value, traceback`."""
    if not isinstance(kind, type):
        error = kind
    elif isinstance(value, kind):
        error = value
    else:
        error = kind(*(value if isinstance(value, tuple) else [] if value is None else [value]))
    return error.with_traceback(traceback) if traceback else error
