"""What libraries hand to translated code. No `bytes` may get in: they would silently differ from every string."""

from collections.abc import Callable, Iterable, MappingView
from functools import cache
from itertools import product
from types import GeneratorType
from typing import Any

from headrace.legacy.python2.files import Opened
from headrace.legacy.python2.strings import Unicode, held, is_array_of

_LONGEST_RECORD = 64
_DEEPEST = 3
_SINGLE = frozenset({int, float, bool, str, Unicode, type(None)})
_PLAIN = frozenset({list, tuple, dict, set, range, str, Unicode})


def item(x: Any) -> Any:
    return held(x) if isinstance(x, bytes) else x


def _has_bytes(x: Any, depth: int = _DEEPEST) -> bool:
    """Of a long container, only the beginning is looked at."""
    kind = type(x)
    if not depth or kind not in (list, tuple, dict):
        return isinstance(x, bytes)
    if kind is tuple:
        record = x if len(x) <= _LONGEST_RECORD else x[:_LONGEST_RECORD]
        return not _SINGLE.issuperset(map(type, record)) and any(_has_bytes(each, depth - 1) for each in record)
    return bool(x) and _has_bytes(x[0] if kind is list else next(iter(x.items())), depth - (kind is list))


def _throughout(x: Any) -> Any:
    """Lists and dictionaries stay the objects that they are."""
    if type(x) is list:
        x[:] = map(_throughout, x)
    elif type(x) is dict:
        pairs = [*map(_throughout, x.items())]
        x.clear()
        x.update(pairs)
    elif is_array_of("O", x):
        for at in product(*map(range, x.shape)):
            x[at] = _throughout(x[at])
    return tuple(map(_throughout, x)) if type(x) is tuple else item(x)


def loaded_arrays(load: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """`numpy.load`. An array of objects is a pickle, whose strings can only be had as bytes."""
    found = load(*arguments, **{"encoding": "bytes", **options})
    if type(found).__name__ == "NpzFile":
        found.__class__ = _converting(found.__class__)
    return _throughout(found)


@cache
def _converting(archive: Any) -> type:
    members = {"__getitem__": lambda self, key: _throughout(archive.__getitem__(self, key))}
    return type(archive.__name__, (archive,), members)


def _set(x: Any) -> Any:
    return type(x)(map(item, x)) if isinstance(next(iter(x), None), bytes) else x


def _container(x: Any) -> Any:
    return _throughout(x) if _has_bytes(x) else x


class _Conversions(dict[type, Callable[[Any], Any] | None]):
    def __missing__(self, kind: type) -> Callable[[Any], Any] | None:
        is_view = issubclass(kind, MappingView)
        self[kind] = held if issubclass(kind, bytes) else (lambda view: _container([*view])) if is_view else None
        return self[kind]


_CONVERSIONS = _Conversions({list: _container, tuple: _container, dict: _container, set: _set, frozenset: _set})


def result(x: Any) -> Any:
    """Of a call. A dictionary's keys, values and items become lists too."""
    convert = _CONVERSIONS[type(x)]
    return x if convert is None else convert(x)


def each(values: Iterable[Any]) -> Iterable[Any]:
    """For a loop."""
    kind = type(values)
    if kind in _PLAIN or (kind is GeneratorType and _is_translated(values)):
        return values
    return values.lines() if kind is Opened else map(result, values)  # type: ignore[attr-defined]


def _is_translated(generator: Any) -> bool:
    return generator.gi_frame is None or "__py2__" in generator.gi_frame.f_builtins
