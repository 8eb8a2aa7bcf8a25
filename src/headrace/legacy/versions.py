"""Deciding, once, whether a program is Python 2 or Python 3."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from headrace.collector import collecting_afterwards
from headrace.legacy import python_layers
from headrace.legacy.aliases import ALIASES
from headrace.legacy.evidence import Module, Reason
from headrace.legacy.old_uses import first_old_use
from headrace.legacy.ownership import is_local

VARIABLE = "HEADRACE_PYTHON"
"""2 or 3, if the user has said. Or `_INHERITED`, in the children of a program that was found to be Python 2."""

_INHERITED = "inherited"
_MOST_MODULES = 2000
_decided: list[bool] = []
_read: dict[str, Module] = {}
"""So that no module is parsed twice."""


def read(source: bytes, path: str) -> Module:
    known = _read.pop(path, None)
    return known if known is not None and known.source == source else Module(source, path)


def is_python2(module: Module) -> bool:
    """Whether to translate it. The first that is asked about stands for the program, unless `decide` came before."""
    decide([module])
    return _decided[0] and is_local(module.path) and not module.needs_python3


def could_be_translated(path: str) -> bool:
    """Whether it is running as Python 3, and `--python2` would change that."""
    return not any(_decided) and (module := _opened(path)) is not None and not module.needs_python3


def decide(first: Sequence[Module], is_said_to_be_python2: bool = False) -> None:
    """`first` is the main script, or a notebook's cells."""
    if _decided:
        return
    said, reason = os.environ.get(VARIABLE) or "", None
    if said not in ("", "2", "3", _INHERITED):
        raise SystemExit(f"headrace: {VARIABLE} must be 2 or 3, not {said!r}")
    if said in ("2", "3"):
        _decided.append(said == "2")
        return
    if said or is_said_to_be_python2:
        _decided.append(not any(each.suggests_python3 for each in first) or any(each.error for each in first))
    else:
        with collecting_afterwards():
            _decided.append((reason := reason_for_python2(first, _search_path())) is not None)
    os.environ.pop(VARIABLE, None)
    if _decided[0]:
        os.environ[VARIABLE] = _INHERITED
    if reason is not None and not reason.sign.is_proof:
        _announce(reason)


def decide_for_job(paths: Sequence[str]) -> None:
    """A shell script had one `python`, so a file that it runs, with no sign of its own, goes with the others."""
    if os.environ.get(VARIABLE):
        return
    folders = [os.path.dirname(os.path.abspath(each)) for each in paths]
    if (reason := reason_for_python2([*filter(None, map(_opened, paths))], [*folders, *_search_path()])) is not None:
        os.environ[VARIABLE] = _INHERITED
        _announce(reason)


def _announce(reason: Reason) -> None:
    cause = f"{os.path.basename(reason.module.path)}:{reason.sign.line} has {reason.sign.what}"
    print(f"headrace: running as Python 2, since {cause}. --python3 or {VARIABLE}=3 overrides that", file=sys.stderr)


def stay_python3() -> None:
    """For a program that is running already."""
    _decided[:] = _decided or [False]


def decide_for_module(name: str) -> None:
    """For `python -m`."""
    if modules := [*filter(None, (_opened(x, is_main=True) for x in _files_of(f"{name}.__main__", _search_path())))]:
        decide(modules)


def reason_for_python2(first: Sequence[Module], folders: Sequence[str]) -> Reason | None:
    modules, weak, folders = [], None, list(folders)
    for module in local_modules(first, folders):
        modules.append(module)
        if (sign := module.sign) is not None:
            if any(each.needs_python3 for each in first):
                return None
            if sign.is_proof:
                return Reason(module, sign)
            weak = weak or Reason(module, sign)
    weak = weak or first_old_use(modules, folders)
    return None if weak is None or any(each.suggests_python3 for each in modules) else weak


def _search_path() -> list[str]:
    return [each or os.curdir for each in sys.path if is_local(os.path.join(each or os.curdir, "module.py"))]


def local_modules(first: Sequence[Module], folders: list[str]) -> Iterator[Module]:
    """Those, and what they surely import from `folders`, which gains any that they seem to put on `sys.path`."""
    pending, seen = list(first), {os.path.abspath(each.path) for each in first}
    wanted: dict[tuple[str, str], None] = {}
    for module in pending:  # which grows
        yield module
        if (tree := module.tree) is None:
            continue
        here = os.path.dirname(os.path.abspath(module.path))
        own = [(here, name) for name in module.imports if name.partition(".")[0] not in ALIASES]
        if b"caffe" in module.source:
            own += [(here, name) for name in python_layers.in_script(tree, module.source, sys.argv[1:], here)]
        named = _named_folders(tree, module.source, here) if b"sys.path" in module.source else ()
        added = [x for x in named if x not in folders]
        folders += added
        new = [each for each in own if each not in wanted]
        wanted |= dict.fromkeys(new)
        for start, name in wanted if added else new:
            dots = len(name) - len(name.lstrip("."))
            beside = [start] * os.path.exists(os.path.join(start, "__init__.py"))
            roots = [os.path.normpath(os.path.join(start, *[os.pardir] * (dots - 1)))] if dots else [*folders, *beside]
            for path in _files_of(name[dots:], roots):
                if path not in seen and len(seen) < _MOST_MODULES:
                    seen.add(path)
                    pending += filter(None, [_opened(path)])


def _opened(path: str, is_main: bool = False) -> Module | None:
    with suppress(OSError), open(path, "rb") as file:
        module = _read[path] = Module(file.read(), path, is_main)
        return module
    return None


def _files_of(name: str, roots: Sequence[str]) -> list[str]:
    """Of a module and the packages that hold it, in the first of `roots` that has any."""
    for folder in map(os.path.abspath, roots):
        found = []
        for part in name.split("."):
            candidates = os.path.join(folder, part, "__init__.py"), os.path.join(folder, f"{part}.py")
            found += [*filter(os.path.isfile, candidates)][:1]
            if not os.path.isdir(folder := os.path.join(folder, part)):
                break
        if found:
            return found
    return []


def _statements_about_paths(tree: ast.Module, source: bytes) -> Iterator[ast.stmt]:
    """Chosen by their text, since a walk through every expression would delay the start."""
    lines = source.splitlines()
    pending: list[Any] = [*tree.body]
    for node in pending:  # which grows
        if not isinstance(node, ast.Assign | ast.Expr):
            pending += (x for part in ("body", "handlers", "orelse", "finalbody") for x in getattr(node, part, ()))
        elif any(b"path" in line or b"osp" in line for line in lines[node.lineno - 1 : node.end_lineno]):
            yield node


def _named_folders(tree: ast.Module, source: bytes, here: str) -> Iterator[str]:
    """A guess, from the strings in each statement that joins or adds paths."""
    for statement in _statements_about_paths(tree, source):
        nodes = list(ast.walk(statement))
        if any(getattr(x, "attr", None) == "path" or getattr(x, "id", None) == "osp" for x in nodes):
            texts = sorted((x.lineno, x.col_offset, x.value) for x in nodes if type(getattr(x, "value", None)) is str)  # type: ignore[attr-defined]
            ups = [os.pardir] * max(sum(getattr(x, "attr", None) == "dirname" for x in nodes) - 1, 0)
            named = os.path.join("", *(text for *_, text in texts))
            guesses = os.path.abspath(named), os.path.normpath(os.path.join(here, *ups, named.lstrip(os.sep)))
            yield from (x for x in guesses if "\0" not in x and os.path.isdir(x) and is_local(os.path.join(x, "m.py")))
