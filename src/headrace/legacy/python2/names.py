"""The builtins of translated code. Other modules keep Python 3's."""

import builtins
import functools
import importlib
import io
import math
import sys
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

from headrace.legacy import scalars
from headrace.legacy.python2 import classes, dynamic, files, helpers, imports, operators, printing, strings
from headrace.legacy.python2.attributes import NAMES, attribute
from headrace.legacy.python2.incoming import each, result
from headrace.legacy.python2.libraries import module
from headrace.legacy.python2.strings import Unicode, is_unicode

_NOTHING = object()


def _range(*bounds: Any) -> list[int]:
    return [*helpers.lenient_range(*bounds)]


def _zip(*sequences: Iterable[Any]) -> list[Any]:
    return [*zip(*map(each, sequences))]


def _iter(source: Any, *sentinel: Any) -> Any:
    """A file's `readline` gives bytes, which would never be the sentinel."""
    return iter(lambda: result(source()), *sentinel) if sentinel else iter(source)


def _map(function: Callable[..., Any] | None, *sequences: Iterable[Any]) -> list[Any]:
    if function is None:
        return [*each(sequences[0])] if len(sequences) == 1 else [*zip_longest(*map(each, sequences))]
    function = scalars.lenient(helpers.callee(function))
    if len(sequences) == 1:
        return [result(function(x)) for x in each(sequences[0])]
    return [result(function(*row)) for row in zip_longest(*map(each, sequences))]


def _filter(function: Callable[[Any], Any] | None, values: Any) -> Any:
    kept = filter(function, each(values))
    return values[:0].join(kept) if isinstance(values, str) else tuple(kept) if isinstance(values, tuple) else [*kept]


def _round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero."""
    x = float(scalars.argument(float, number))
    if not math.isfinite(x):
        return x
    top, bottom = abs(x).as_integer_ratio()
    up, down = 10 ** max(int(ndigits), 0), 10 ** max(-int(ndigits), 0)
    return math.copysign((2 * top * up + bottom * down) // (2 * bottom * down) * down / up, x)


def _isinstance(x: object, kinds: Any) -> bool:
    if isinstance(x, str) and is_unicode(x):
        return (
            any(_isinstance(x, kind) for kind in kinds)
            if type(kinds) is tuple
            else kinds is not str and isinstance(x, kinds)
        )
    return isinstance(x, kinds) or (kinds is files.Opened and isinstance(x, io.TextIOWrapper))  # as sys.stdout is


def _getattr(owner: Any, name: str, default: Any = _NOTHING) -> Any:
    try:
        return attribute(owner, name) if name in NAMES else getattr(owner, name)
    except AttributeError:
        if default is _NOTHING:
            raise
        return default


def _hasattr(owner: Any, name: str) -> bool:
    """Strings had no `__iter__`, which is how much code tells them from lists."""
    try:
        _getattr(owner, name)
    except Exception:
        return False
    return not (name == "__iter__" and isinstance(owner, str))


def _raw_input(prompt: Any = "") -> str:
    printing.Printing().pay_space()
    return builtins.input(printing.text_of(prompt))


def _reload(loaded: Any) -> Any:
    return loaded if loaded is sys else importlib.reload(loaded)


def _buffer(x: Any, offset: int = 0, size: int = -1) -> memoryview:
    view = memoryview(strings.raw(x) if isinstance(x, str) else x).cast("B")[offset:]
    return view if size < 0 else view[:size]


REPLACED = {
    "StandardError": Exception,
    "__build_class__": classes.build_class,
    "__import__": imports.import_name,
    "__py2__": helpers,
    "apply": lambda function, arguments=(), named=None: function(*arguments, **(named or {})),
    "basestring": strings.basestring,
    "buffer": _buffer,
    "bytes": str,
    "chr": strings.character,
    "cmp": operators.compare,
    "compile": dynamic.compile_text,
    "eval": dynamic.evaluate,
    "execfile": dynamic.execute_file,
    "file": files.Opened,
    "filter": _filter,
    "format": printing.formatted,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "input": lambda prompt="": dynamic.evaluate(_raw_input(prompt), *dynamic.callers_namespaces()),
    "intern": sys.intern,
    "isinstance": _isinstance,
    "iter": _iter,
    "long": int,
    "map": _map,
    "max": operators.largest,
    "min": operators.smallest,
    "oct": lambda x: oct(x).replace("0o", "0") if x else "0",
    "open": files.open_file,
    "ord": strings.code_of,
    "print": printing.print_function,
    "range": _range,
    "raw_input": _raw_input,
    "reduce": functools.reduce,
    "reload": _reload,
    "repr": printing.repr_of,
    "round": _round,
    "sorted": operators.sort,
    "unichr": lambda code: strings.marked(chr(code)),
    "unicode": Unicode,
    "xrange": range,
    "zip": _zip,
}

BUILTINS = module(
    "__builtin__", **{k: x for k, x in vars(builtins).items() if k not in ("__name__", "__spec__")} | REPLACED
)
