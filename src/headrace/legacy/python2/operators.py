"""Division of integers, and an order for values of any types."""

import operator
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cmp_to_key
from numbers import Number
from typing import Any

from headrace.legacy.python2.incoming import each

_Binary = Callable[[Any, Any], Any]


def is_whole(x: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(x, numpy.ndarray | numpy.generic):
        return bool(x.dtype.kind in "biu")
    return isinstance(x, int) or (type(x) in (list, tuple) and all(map(is_whole, x)))


def divide(a: Any, b: Any) -> Any:
    if type(a) is int and type(b) is int:
        return a // b
    if type(a) is float and type(b) in (float, int):
        return a / b
    for owner, name, other in ((a, "__div__", b), (b, "__rdiv__", a)):
        if hasattr(type(owner), name) and (result := getattr(owner, name)(other)) is not NotImplemented:
            return result
    return a // b if is_whole(a) and is_whole(b) else a / b


def divide_in_place(a: Any, b: Any) -> Any:
    if hasattr(type(a), "__idiv__"):
        return a.__idiv__(b)
    if not hasattr(type(a), "__itruediv__"):
        return divide(a, b)
    if is_whole(a) and is_whole(b):
        a //= b
    else:
        a /= b
    return a


class Updating:
    """Stands for `owner` in `owner.name /= x` and `owner[key] %= x`, so that each part is evaluated once."""

    def __init__(self, owner: Any, update: _Binary) -> None:
        object.__setattr__(self, "parts", (owner, update))

    def __getattribute__(self, name: str) -> Any:
        owner, update = object.__getattribute__(self, "parts")
        return _Operand(getattr(owner, name), update)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "parts")[0], name, value)

    def __getitem__(self, key: Any) -> Any:
        owner, update = object.__getattribute__(self, "parts")
        return _Operand(owner[key], update)

    def __setitem__(self, key: Any, value: Any) -> None:
        object.__getattribute__(self, "parts")[0][key] = value


class _Operand:
    def __init__(self, value: Any, update: _Binary) -> None:
        self._value, self._update = value, update

    def __itruediv__(self, other: Any) -> Any:
        return self._update(self._value, other)

    __imod__ = __itruediv__


def _rank(x: Any) -> tuple[int, str]:
    """None comes first, then numbers, and then the other types by their names."""
    return (0, "") if x is None else (1, "") if isinstance(x, Number) else (2, type(x).__name__)


def compare(a: Any, b: Any) -> int:
    """`cmp(a, b)`."""
    try:
        return 0 if a == b else -1 if a < b else 1
    except TypeError:
        if type(a) is type(b) and type(a) in (list, tuple):
            return next(filter(None, map(compare, a, b)), compare(len(a), len(b)))
        if type(a) is type(b) is dict:
            return compare(*((len(x), sort(x.items())) for x in (a, b)))
        if any(getattr(x, "shape", ()) for x in (a, b)):
            raise
        return compare((_rank(a), id(a)), (_rank(b), id(b)))


def _for_any_types(test: _Binary) -> _Binary:
    def ordered(a: Any, b: Any) -> Any:
        try:
            return test(a, b)
        except TypeError:
            if any(getattr(x, "shape", ()) for x in (a, b)):
                raise
        return test(compare(a, b), 0)

    return ordered


less, less_equal, greater, greater_equal = map(_for_any_types, (operator.lt, operator.le, operator.gt, operator.ge))


def _chosen(choose: Callable[..., Any], values: Any, key: Any, cmp: _Binary | None = None, **options: Any) -> Any:
    """`choose` among the positions of `values`, so that each key is computed once even if the types have no order."""
    keys = values if key is None else [*map(key, values)]
    if cmp is None:
        try:
            return choose(range(len(keys)), key=keys.__getitem__, **options)
        except TypeError:
            pass
    return choose(range(len(keys)), key=[*map(cmp_to_key(cmp or compare), keys)].__getitem__, **options)


def sort(iterable: Iterable[Any], cmp: _Binary | None = None, key: Any = None, reverse: bool = False) -> list[Any]:
    values = list(each(iterable))
    if cmp is None and key is None:
        with suppress(TypeError):
            return sorted(values, reverse=reverse)
    return [*map(values.__getitem__, _chosen(sorted, values, key, cmp, reverse=reverse))]


def sort_in_place(values: list[Any], /, cmp: _Binary | None = None, key: Any = None, reverse: bool = False) -> None:
    values[:] = sort(values, cmp, key, reverse)


def _extreme(choose: Callable[..., Any], given: tuple[Any, ...], key: Any) -> Any:
    values = list(each(given[0])) if len(given) == 1 else given
    if key is None:
        try:
            return choose(values)
        except TypeError:
            pass
    return values[_chosen(choose, values, key)]


def smallest(*given: Any, key: Any = None) -> Any:
    return _extreme(min, given, key)


def largest(*given: Any, key: Any = None) -> Any:
    return _extreme(max, given, key)
