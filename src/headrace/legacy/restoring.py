"""The kinds of row in the table of removed names, and putting a row back into its library."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

from headrace.legacy.amending import after_import

# NumPy 1 kept these out of `import *`, where they would hide Python's own.
NEVER_STARRED = frozenset({"abs", "bool", "max", "min", "pow", "round"})


class From(NamedTuple):
    """A value in another module, under the removed name unless `name` is given. It is imported with the library."""

    module: str
    name: str = ""


class RemovedModule(NamedTuple):
    """A module that is gone, or is left as a shell that warns: the names it had, or the module that it has become."""

    contents: Mapping[str, object] | str


def restore_on_import(table: Mapping[str, Mapping[str, object] | RemovedModule]) -> None:
    for library, entry in table.items():
        if not isinstance(entry, RemovedModule):
            after_import(library, partial(restore, entry))
            continue
        contents = entry.contents
        amend = partial(_replace, contents) if isinstance(contents, str) else partial(restore, contents)
        after_import(library, amend, removed=True)
        parent, _, child = library.rpartition(".")
        if parent:
            after_import(parent, partial(_import_on_use, child))


def restore(names: Mapping[str, object], library: ModuleType) -> None:
    """Give `library` those of `names` that it lacks."""
    starred = []
    for path, meaning in _rows(names):
        kind, _, name = path.rpartition(".")
        try:
            owner = getattr(library, kind) if kind else library
            if name not in vars(owner):  # `hasattr` would set off the library's warnings about these very names.
                setattr(owner, name, _value(name, meaning, library))
        except AttributeError:
            continue  # A version that has neither name must still import.
        # `from numpy import *` gave `NaN` and `mat`, but never the names for Python's own types.
        is_builtin = isinstance(value := vars(owner)[name], type) and value.__module__ == "builtins"
        if not (kind or is_builtin or name in NEVER_STARRED):
            starred.append(name)  # even if it was there: SciPy 1.11 has NumPy's names, and does not list them
    if "__all__" in vars(library):
        vars(library)["__all__"] = list(dict.fromkeys([*library.__all__, *starred]))


def _rows(names: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The row `*` stands for all that another module exports, but for its submodules."""
    for name, meaning in names.items():
        if name == "*" and isinstance(meaning, From):
            source = vars(import_module(meaning.module))
            for each in sorted((source.keys() & source["__all__"]) - NEVER_STARRED):
                if not each.startswith("_") and not isinstance(source[each], ModuleType):
                    yield each, meaning
        else:
            yield name, meaning


def _value(name: str, meaning: object, library: ModuleType) -> object:
    if isinstance(meaning, From):
        return attrgetter(meaning.name or name)(import_module(meaning.module))
    return attrgetter(meaning)(library) if isinstance(meaning, str) else meaning


def _replace(successor: str, module: ModuleType) -> None:
    """Give the old name to `successor` and its submodules: with second copies, old pickles would get other classes."""
    if "__file__" in vars(module):
        return  # This version still has it.
    import_module(successor)
    for name, loaded in list(sys.modules.items()):
        if f"{name}.".startswith(f"{successor}."):
            sys.modules[module.__name__ + name.removeprefix(successor)] = loaded


def _import_on_use(child: str, package: ModuleType) -> None:
    """Scripts wrote `scipy.misc.imread` after `import scipy`, since some other module had always imported it."""
    theirs = vars(package).get("__getattr__")

    def find(name: str) -> Any:
        if name == child:
            return import_module(f"{package.__name__}.{child}")
        if theirs is None:
            raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
        return theirs(name)

    vars(package)["__getattr__"] = find
