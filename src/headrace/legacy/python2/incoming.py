"""What libraries hand to translated code. No `bytes` may get in: they would silently differ from every string."""

from collections.abc import Callable, Iterable, MappingView
from types import GeneratorType
from typing import Any

from headrace.legacy.python2.strings import Unicode, held

_LONGEST_RECORD = 8
_DEEPEST = 3
_PLAIN = frozenset({list, tuple, dict, set, range, str, Unicode, GeneratorType})


def item(x: Any) -> Any:
    return held(x) if isinstance(x, bytes) else x


def _has_bytes(x: Any, depth: int = _DEEPEST) -> bool:
    """Of a long container, only the beginning is looked at."""
    kind = type(x)
    if not depth or kind not in (list, tuple, dict):
        return isinstance(x, bytes)
    if kind is tuple:
        return any(_has_bytes(each, depth - 1) for each in x[:_LONGEST_RECORD])
    return bool(x) and _has_bytes(x[0] if kind is list else next(iter(x.items())), depth - (kind is list))


def _throughout(x: Any) -> Any:
    """Lists and dictionaries stay the objects that they are."""
    if type(x) is list:
        x[:] = map(_throughout, x)
    elif type(x) is dict:
        pairs = [*map(_throughout, x.items())]
        x.clear()
        x.update(pairs)
    return tuple(map(_throughout, x)) if type(x) is tuple else item(x)


def _container(x: Any) -> Any:
    return _throughout(x) if _has_bytes(x) else x


class _Conversions(dict[type, Callable[[Any], Any] | None]):
    def __missing__(self, kind: type) -> Callable[[Any], Any] | None:
        is_view = issubclass(kind, MappingView)
        self[kind] = held if issubclass(kind, bytes) else (lambda view: _container([*view])) if is_view else None
        return self[kind]


_CONVERSIONS = _Conversions(dict.fromkeys([list, tuple, dict], _container))


def result(x: Any) -> Any:
    """Of a call. A dictionary's keys, values and items become lists too."""
    convert = _CONVERSIONS[type(x)]
    return x if convert is None else convert(x)


def each(values: Iterable[Any]) -> Iterable[Any]:
    """For a loop."""
    return values if type(values) in _PLAIN else map(result, values)
