"""Finding where a program that Python 3 can compile would stop for want of a name of Python 2's."""

import ast
import re
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder

from headrace.legacy.evidence import Module, Reason, Sign, imported_by, surely_run
from headrace.legacy.renamed_modules import RENAMED_MODULES

BUILTINS = "xrange", "raw_input", "execfile", "unichr", "basestring", "unicode", "reload", "reduce", "long", "file"
METHODS = "has_key", "iterkeys", "itervalues", "iteritems"
MEMBERS = "itertools.izip", "itertools.imap", "itertools.ifilter", "sys.maxint"
_KNOWS_BOTH = re.compile(rb"sys\.(?:hex)?version|PY[23]\b|python_version|from (?:past|six)\S* import \*")

# Each pattern starts with its word, which makes a search as quick as that for a plain string.
_MENTIONS = {
    name: re.compile(pattern.replace("@", name.rpartition(".")[2]).encode())
    for pattern, names in (
        (r"@(?<![\w.]@)[(),]", BUILTINS),
        (r"@(?<=\.@)\(", METHODS),
        (r"@(?<!\w@)\b", MEMBERS),
    )
    for name in names
}
_IMPORT = re.compile(rb"import +(?:\([^)]*|[^;#\n]*)")


def first_old_use(modules: Sequence[Module], folders: Sequence[str], *, calls_all: bool = False) -> Reason | None:
    """`folders` may hold a module of the user's that has an old name."""
    for module in modules:
        for name in module.imports:
            if name in RENAMED_MODULES and PathFinder.find_spec(name, [*folders, *sys.path]) is None:
                line = next(x.lineno for _, x in surely_run([module]) if name in imported_by(x))  # type: ignore[attr-defined]
                return Reason(module, Sign(line, name, False))
    missing = {module: _missing(module) for module in modules}
    if not any(missing.values()):
        return None
    for module, node in surely_run(modules, calls_all=calls_all):
        for name in missing[module].intersection(_used_by(node)):
            is_shared = name not in BUILTINS or b"import *" in module.source or _sets_builtins(modules)
            if not any(_binds(each, name) for each in (modules if is_shared else [module])):
                return Reason(module, Sign(node.lineno, name, False))  # type: ignore[attr-defined]
            missing[module].remove(name)
    return None


def _missing(module: Module) -> set[str]:
    """A quick guess from the text, since every Python 3 program waits for it."""
    names = {name for name, pattern in _MENTIONS.items() if pattern.search(module.source)}
    if not names or _KNOWS_BOTH.search(module.source):
        return set()
    imported = set(re.findall(r"[\w*]+", b" ".join(_IMPORT.findall(module.source)).decode("latin-1")))
    if "*" in imported:
        names -= {"unicode", "reload", "reduce", "long"}  # which some library may give
    return names - imported - ({"iteritems"} if b"pandas" in module.source else set())


def _used_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Load()) if name in BUILTINS:
            return [name]
        case ast.Call(ast.Attribute(_, name), arguments) if name in METHODS:
            return [name] * (len(arguments) == (name == "has_key"))
        case ast.Attribute(ast.Name(owner), name):
            return [f"{owner}.{name}"]
    return imported_by(node)


def _sets_builtins(modules: Sequence[Module]) -> bool:
    return any(b"builtins" in each.source for each in modules)


def _binds(module: Module, name: str) -> bool:
    name = name.rpartition(".")[2]
    if module.tree is None or name.encode() not in module.source:
        return False
    for node in ast.walk(module.tree):
        fields = ("id", "attr") if type(getattr(node, "ctx", None)) is ast.Store else ("asname", "name", "arg")
        if any(getattr(node, each, None) == name for each in fields):
            return not (isinstance(node, ast.alias) and f"itertools.{name}" in MEMBERS)
    return False
