"""`__import__` for translated code: a package's own modules come first, and old names are known."""

import __future__

import builtins
import sys
from collections import UserDict, UserList, UserString
from collections.abc import MutableMapping, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from headrace.legacy.python2 import files, libraries
from headrace.legacy.python2.attributes import attribute, rows_of
from headrace.legacy.python2.libraries import module
from headrace.legacy.renamed_modules import RENAMED_MODULES
from headrace.legacy.restoring import NEVER_STARRED

_LIKE_NUMPY = "numpy", "pylab", "matplotlib.pylab"


@cache
def _stand_ins() -> dict[str, ModuleType]:
    """For those that no module of today's is like."""
    from headrace.legacy.python2.names import BUILTINS  # which imports this

    errors = {name: x for name, x in vars(BUILTINS).items() if isinstance(x, type) and issubclass(x, BaseException)}
    md5, status = attribute(import_module("hashlib"), "md5"), libraries.status_and_output
    listed = [
        BUILTINS,
        module("StringIO", StringIO=files.StringIO),
        module("cStringIO", StringIO=files.Buffer),
        module("commands", getstatusoutput=status, getoutput=lambda command: status(command)[1]),
        module("exceptions", **errors),
        module("md5", new=md5, md5=md5),
        module("sets", Set=set, ImmutableSet=frozenset),
        module("UserDict", UserDict=UserDict, IterableUserDict=UserDict, DictMixin=MutableMapping),
        module("UserList", UserList=UserList),
        module("UserString", UserString=UserString),
    ]
    return {each.__name__: each for each in listed}


class _View:
    """A module, for `from module import ...`."""

    def __init__(self, seen: ModuleType) -> None:
        self._seen = seen

    def __getattribute__(self, name: str) -> Any:
        seen = object.__getattribute__(self, "_seen")
        if name == "__all__":
            public = getattr(seen, "__all__", None) or [each for each in vars(seen) if not each.startswith("_")]
            listed = [*public, *(each for each in rows_of(seen) if hasattr(self, each))]
            return [each for each in listed if seen.__name__ not in _LIKE_NUMPY or each not in NEVER_STARRED]
        return attribute(seen, name) if name in rows_of(seen) else getattr(seen, name)


def _is_beside(name: str, package: str | None) -> bool:
    first, path = name.partition(".")[0], getattr(sys.modules.get(package or ""), "__path__", None)
    return path is not None and (f"{package}.{first}" in sys.modules or _is_on(list(path), first))


def _is_on(path: list[str] | None, name: str) -> bool:
    """A folder with no `__init__.py` was no package."""
    return getattr(PathFinder.find_spec(name, path), "origin", None) is not None


def import_name(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = -1
) -> Any:
    given = globals or {}
    if level <= 0 and given.get("absolute_import") is not __future__.absolute_import:
        level = int(_is_beside(name, given.get("__package__")))
    if level <= 0 and name in RENAMED_MODULES and not _is_on(None, name):
        found = import_module(today) if (today := RENAMED_MODULES[name]) else _stand_ins()[name]
    else:
        found = builtins.__import__(name, globals, locals, fromlist or (), max(level, 0))
    return _View(found) if fromlist and type(found) is ModuleType and (rows_of(found) or name in _LIKE_NUMPY) else found
