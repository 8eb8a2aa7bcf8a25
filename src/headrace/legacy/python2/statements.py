"""What differs in scopes and statements: unpacking, the lives of variables, and the ends of generators."""

import ast
from typing import Any

from headrace.legacy.python2.syntax import HELPERS, KEYWORD, Parsed
from headrace.legacy.scopes import own_nodes

_FUNCTIONS = ast.FunctionDef, ast.Lambda
_OWN_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.GeneratorExp, ast.SetComp, ast.DictComp)


def placed(source: str, place: ast.AST) -> Any:
    """A statement, all of which is on the line of `place`."""
    [statement] = ast.parse(source).body
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def amend(parsed: Parsed) -> None:
    nodes = list(ast.walk(parsed.tree))
    for node in nodes:
        _restore_keywords(node)
    for scope in (node for node in nodes if isinstance(node, ast.Module | ast.FunctionDef)):
        _leak_variables(scope)
    for node in nodes:
        if isinstance(node, ast.ExceptHandler) and node.name:
            target = parsed.targets[node.name]
            node.body.insert(0, placed(f"{target} = {node.name}{'.args' * (target[0] in '([')}", node))
        elif isinstance(node, _FUNCTIONS):
            _unpack_parameters(node, parsed.targets)
        if isinstance(node, ast.FunctionDef):
            _import_all_elsewhere(node)
            _end_on_stop_iteration(node)
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
            _declare_globals_first(node)


def _restore_keywords(node: ast.AST) -> None:
    for name, value in ast.iter_fields(node):
        if isinstance(value, str) and not isinstance(node, ast.Constant):
            setattr(node, name, value.removeprefix(KEYWORD))


def _start_of(body: list[ast.stmt]) -> int:
    """After a docstring."""
    return int(bool(body) and isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Constant))


def _unpack_parameters(function: ast.FunctionDef | ast.Lambda, targets: dict[str, str]) -> None:
    for name in (each.arg for each in reversed(function.args.args) if each.arg in targets):
        if isinstance(function, ast.FunctionDef):
            function.body.insert(_start_of(function.body), placed(f"{targets[name]} = {name}", function))
        else:
            body, function.body = function.body, placed(f"[0 for {targets[name]} in [{name}]][0]", function).value
            function.body.value.elt = body


def _import_all_elsewhere(function: ast.FunctionDef) -> None:
    for block in (
        x for node in (function, *own_nodes(function, _OWN_SCOPES)) for _, x in ast.iter_fields(node) if type(x) is list
    ):
        for at, each in enumerate(block):
            if isinstance(each, ast.ImportFrom) and each.names[0].name == "*":
                block[at] = placed(f"{HELPERS}.import_all({'.' * each.level + (each.module or '')!r})", each)


def _end_on_stop_iteration(function: ast.FunctionDef) -> None:
    if any(isinstance(node, ast.Yield) for node in own_nodes(function, _OWN_SCOPES)):
        start, guard = _start_of(function.body), placed("try: pass\nexcept StopIteration: return", function)
        guard.body, function.body[start:] = function.body[start:], [guard]


def _declare_globals_first(scope: ast.Module | ast.FunctionDef | ast.ClassDef) -> None:
    """Python 2 only warned of a declaration after a use. In a module it means nothing."""
    declarations = [node for node in own_nodes(scope, _OWN_SCOPES) if isinstance(node, ast.Global)]
    if declarations and not isinstance(scope, ast.Module):
        names = ", ".join(name for each in declarations for name in each.names)
        scope.body.insert(_start_of(scope.body), placed(f"global {names}", declarations[0]))
    for each in declarations:
        each.__class__ = ast.Pass  # type: ignore[assignment]


def _bound_by(comprehension: Any) -> list[ast.Name]:
    targets = (node for each in comprehension.generators for node in ast.walk(each.target))
    return [node for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def _read_freely(node: ast.AST) -> set[str]:
    """The names that it reads, other than those of the comprehensions that they are read in."""
    names, pending = set(), [(node, frozenset[str]())]
    while pending:
        each, bound = pending.pop()
        if isinstance(each, ast.Name) and each.id not in bound and not isinstance(each.ctx, ast.Store):
            names.add(each.id)
        elif isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name):
            names.add(each.target.id)
        elif hasattr(each, "generators"):
            bound = bound.union(x.id for x in _bound_by(each))
        pending += [(child, bound) for child in ast.iter_child_nodes(each)]
    return names


def _leak_variables(scope: ast.AST) -> None:
    """Those of a list comprehension were the scope's own. That is imitated only where something could tell."""
    own = list(own_nodes(scope, _OWN_SCOPES))
    # Python 3 allows no `:=` in what a comprehension loops over.
    inside = {node for each in own if isinstance(each, ast.comprehension) for node in ast.walk(each.iter)}
    lists = [node for node in own if isinstance(node, ast.ListComp) and node not in inside]
    seen = _read_freely(scope) if lists else set()
    for loop in (loop for each in lists for loop in each.generators):
        for name in _bound_by(ast.ListComp(loop.target, [loop])):
            if name.id in seen:
                loop.ifs.insert(0, placed(f"[({name.id} := __py2_{name.id}__)]", name).value)
                name.id = f"__py2_{name.id}__"
