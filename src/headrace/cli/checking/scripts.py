"""One Python file: its syntax, the names that it takes from an old framework, and how it calls them."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.cli.checking import aids, meanings
from headrace.cli.checking.meanings import Known, Meaning, Unsupported
from headrace.errors import ProgramError
from headrace.legacy.evidence import Module
from headrace.legacy.notebooks import read_cells
from headrace.legacy.scopes import own_nodes
from headrace.ops import OPERATORS

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MOST_BYTES = 1 << 24
SHELL_SUFFIXES = ".sh", ".bash"
SUFFIXES = ".py", ".ipynb", *SHELL_SUFFIXES


class Report(NamedTuple):
    problems: list[str]
    imports: Sequence[tuple[int, list[str]]] = ()
    """What may be other modules of the project: the number of leading dots, and the parts of the name."""
    notes: Sequence[str] = ()


def check(path: Path) -> Report:
    """A script, a notebook or a shell script."""
    try:
        if path.stat().st_size > (most := _MOST_BYTES * (16 if path.suffix == ".ipynb" else 1)):  # it holds pictures
            return Report([f"{path}: too large to check, at over {most >> 20} MiB"])
        content = path.read_bytes()
        if path.suffix in SHELL_SUFFIXES:
            return Report([], notes=[*aids.of_shell(content.decode(errors="replace"), str(path))])
        modules = read_cells(content, str(path))[0] if path.suffix == ".ipynb" else [Module(content, str(path))]
        return _of_modules(modules)
    except OSError as error:
        return Report([f"{path}: cannot be read: {error.strerror}"])
    except (ProgramError, ModuleNotFoundError) as error:
        return Report([str(error)])
    except (RecursionError, MemoryError) as error:
        return Report([f"{path}: is nested too deeply to check: {error}"])


def _of_modules(modules: Sequence[Module]) -> Report:
    """A notebook's cells share their names."""
    problems = [_syntax_problem(each) for each in modules if each.tree is None]
    read = [(each, each.tree) for each in modules if each.tree is not None]
    whole = ast.Module([statement for _, tree in read for statement in tree.body], [])
    shared = _Scope(whole, None) if len(read) > 1 else None
    for module, tree in read:
        problems += [f"{module.path}:{line}: {text}" for line, text in sorted(set(_Scope(tree, shared).problems()))]
    imports = [
        (getattr(node, "level", 0), _imported_name(node, alias).strip(".").split("."))
        for node in ast.walk(whole)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
    return Report(problems, imports, [note for each in modules for note in aids.of_python(each)])


def _syntax_problem(module: Module) -> str:
    error = module.likely_error()
    place = f"{module.path}:{error.lineno or 1}" if isinstance(error, SyntaxError) else module.path
    return f"{place}: does not parse as Python 3 or 2: {getattr(error, 'msg', error)}"


def _imported_name(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """A relative one starts with a dot."""
    if isinstance(node, ast.Import):
        return alias.name
    return "." * node.level + f"{node.module or ''}.{alias.name}".removesuffix(".*")


class _Scope:
    """A module, class or function. A name has a meaning here if all that bind it here agree on one."""

    def __init__(self, node: ast.AST, outer: _Scope | None) -> None:
        self._outer, self._is_class = outer, isinstance(node, ast.ClassDef)
        self._nodes = list(own_nodes(node, _SCOPES))
        self._bindings: dict[str, list[str | ast.expr | None]] = defaultdict(list)
        """For each name: what is imported as it, an expression that is assigned to it, or None for anything else."""
        self._meanings: dict[str, Meaning] = {}
        assigned = {
            target: each.value for each in self._nodes if isinstance(each, ast.Assign) for target in each.targets
        }
        for each in self._nodes:
            if isinstance(each, ast.withitem) and each.optional_vars is not None:
                assigned[each.optional_vars] = ast.Call(
                    ast.Attribute(each.context_expr, "__enter__", ast.Load()), [], []
                )
        for each in self._nodes:
            match each:
                case ast.Import() | ast.ImportFrom():
                    self._bind_imports(each)
                case ast.Name(name, ast.Store()):
                    value = assigned.get(each)
                    if not (isinstance(value, ast.Constant) and value.value is None):  # as after a failed import
                        self._bindings[name].append(value)
                case ast.arg(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    self._bindings[name].append(None)
                case ast.ExceptHandler(_, str() as name):
                    self._bindings[name].append(None)

    def _bind_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            imported = _imported_name(node, alias)
            if alias.name == "*":
                module = meanings.of_import(imported)
                for name in meanings.exported(module) if isinstance(module, Known) else ():
                    self._bindings[name].append(f"{imported}.{name}")
            elif isinstance(node, ast.Import) and alias.asname is None:
                root = imported.partition(".")[0]
                self._bindings[root].append(root)
            else:
                self._bindings[alias.asname or alias.name].append(imported)

    def _of_name(self, name: str) -> Meaning:
        if name not in self._bindings:
            outer = self._outer
            while outer is not None and outer._is_class:
                outer = outer._outer
            return None if outer is None else outer._of_name(name)
        if name not in self._meanings:
            self._meanings[name] = None  # for a name that is defined in terms of itself
            first, *others = (
                meanings.of_import(each) if isinstance(each, str) else self._of(each) for each in self._bindings[name]
            )
            self._meanings[name] = first if all(each == first for each in others) else None
        return self._meanings[name]

    def _of(self, node: ast.expr | None) -> Meaning:
        match node:
            case ast.Name(name):
                return self._of_name(name)
            case ast.Attribute(owner, member):
                return meanings.of_member(self._of(owner), member)
            case ast.Call(function):
                return meanings.of_result(self._of(function))
        return None

    def problems(self) -> Iterator[tuple[int, str]]:
        for node in self._nodes:
            if isinstance(node, _SCOPES):
                yield from _Scope(node, self).problems()
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    if isinstance(meaning := meanings.of_import(_imported_name(node, alias)), Unsupported):
                        yield alias.lineno, meaning.problem
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                if isinstance(meaning := self._of(node), Unsupported):
                    yield node.lineno, meaning.problem
            elif isinstance(node, ast.Call):
                yield from ((node.lineno, problem) for problem in self._call_problems(node))

    def _call_problems(self, call: ast.Call) -> Iterator[str]:
        if isinstance(called := self._of(call.func), Known):
            count = sum(not isinstance(each, ast.Starred) for each in call.args)
            yield from meanings.misfit_arguments(called, count, [each.arg for each in call.keywords if each.arg])
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("append_op", "_prepend_op", "_insert_op"):
            for given in [*call.args, *(each.value for each in call.keywords if each.arg == "type")]:
                is_type = isinstance(given, ast.Constant) and isinstance(given.value, str)
                if is_type and (op_type := ast.literal_eval(given)) not in (*OPERATORS, "feed", "fetch"):
                    yield f"{op_type}: headrace does not have this operator"
