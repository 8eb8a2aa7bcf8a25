"""Calls that libraries no longer take, and that restoring a name cannot mend: the name is there, or is a method."""

import sys
from collections.abc import Callable, Container, Set
from functools import partial
from types import ModuleType
from typing import Any

_Function = Callable[..., Any]


def _to_array(name: str, numpy: Any, /, *args: Any, **options: Any) -> Any:
    """Rows of uneven length made an array of objects, and `copy=False` still copied if it had to."""
    if options.get("copy") is False and not numpy.__version__.startswith("1."):
        options["copy"] = None
    try:
        return getattr(numpy, name)(*args, **options)
    except ValueError as error:
        if "inhomogeneous" not in str(error) or len(args) > 1 or options.get("dtype") is not None:
            raise
    return getattr(numpy, name)(*args, **{**options, "dtype": object})


def _fromstring(numpy: Any, string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    if sep:
        return numpy.fromstring(string, dtype, count, sep=sep)
    return numpy.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()


def _reshape(numpy: Any, a: Any, newshape: Any, **options: Any) -> Any:
    return numpy.reshape(a, newshape, **options)


def _with_method(name: str, numpy: Any, /, *args: Any, interpolation: str, **options: Any) -> Any:
    return getattr(numpy, name)(*args, method=interpolation, **options)


def _with_loader(name: str, yaml: Any, /, stream: Any, *args: Any, **options: Any) -> Any:
    """PyYAML 5 chose FullLoader, which builds no arbitrary objects."""
    if not args and hasattr(yaml, "FullLoader"):
        options.setdefault("Loader", yaml.FullLoader)
    return getattr(yaml, name)(stream, *args, **options)


def _sample(random: Any, population: Any, *args: Any, **options: Any) -> Any:
    return random.sample(tuple(population) if isinstance(population, Set) else population, *args, **options)


def _with_whole_bounds(name: str, random: Any, /, *bounds: Any, **options: Any) -> Any:
    whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in bounds]
    return getattr(random, name)(*whole, **options)


def _tobytes(array: Any, *args: Any, **options: Any) -> Any:
    return array.tobytes(*args, **options)


def _ptp(array: Any, *args: Any, **options: Any) -> Any:
    return sys.modules["numpy"].ptp(array, *args, **options)


def _textsize(draw: Any, *args: Any, **options: Any) -> Any:
    return draw.textbbox((0, 0), *args, **options)[2:]


def _getsize(font: Any, *args: Any, **options: Any) -> Any:
    return font.getbbox(*args, **options)[2:]


# A module or class, then the name that is called on it, then a function of that owner and the call's arguments.
_OLD_CALLS: dict[str, dict[str, _Function]] = {
    "numpy": {
        "fromstring": _fromstring,
        "reshape": _reshape,
        **{name: partial(_to_array, name) for name in ("array", "asarray")},
        **{name: partial(_with_method, name) for name in ("percentile", "quantile")},
    },
    "numpy.ndarray": {"ptp": _ptp, "tostring": _tobytes},
    "array.array": {"tostring": _tobytes},
    "random": {"sample": _sample, **{name: partial(_with_whole_bounds, name) for name in ("randint", "randrange")}},
    "threading.Thread": {"isAlive": lambda thread: thread.is_alive()},
    "xml.etree.ElementTree.Element": {"getchildren": list, "getiterator": lambda node, tag=None: list(node.iter(tag))},
    "yaml": {name: partial(_with_loader, name) for name in ("load", "load_all")},
    "PIL.ImageDraw.ImageDraw": {"textsize": _textsize},
    "PIL.ImageFont.FreeTypeFont": {"getsize": _getsize},
    "PIL.ImageFont.ImageFont": {"getsize": _getsize},
}
_NAMES = frozenset(name for calls in _OLD_CALLS.values() for name in calls)
_OLD_ONLY_WITH_KEYWORD = {"percentile": "interpolation", "quantile": "interpolation", "reshape": "newshape"}


def may_be_old(name: str, keywords: Container[str | None]) -> bool:
    """Whether a call of that name, with those keywords, should go through `old_call`."""
    return _OLD_ONLY_WITH_KEYWORD[name] in keywords if name in _OLD_ONLY_WITH_KEYWORD else name in _NAMES


def old_call(owner: Any, name: str) -> Any:
    """`owner.name`, taking the arguments that it once did. A method that the owner has is never replaced."""
    kinds: list[str]
    if type(owner) is ModuleType:
        kinds = [owner.__name__]
    else:
        try:
            return getattr(owner, name)
        except AttributeError:
            kinds = [f"{kind.__module__}.{kind.__qualname__}" for kind in type(owner).__mro__]
    for kind in kinds:
        if (function := _OLD_CALLS.get(kind, {}).get(name)) is not None:
            return partial(function, owner)
    return getattr(owner, name)
