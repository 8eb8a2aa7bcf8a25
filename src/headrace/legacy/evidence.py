"""What one module shows of the Python that it was written for."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from headrace.legacy.renamed_modules import RENAMED_MODULES

_OLD_NAMES = "xrange", "raw_input", "execfile", "unichr", "basestring", "unicode", "reload", "reduce"
_OLD_METHODS = "has_key", "iterkeys", "itervalues", "iteritems"
_MAY_BE_OLD = re.compile("|".join([*_OLD_NAMES, *_OLD_METHODS]).encode())
_NEW_MODULES = "asyncio", "configparser", "dataclasses", "queue", "urllib.parse", "urllib.request"
_NEW_NODES = (
    *(ast.JoinedStr, ast.AnnAssign, ast.Nonlocal, ast.AsyncFunctionDef, ast.YieldFrom, ast.NamedExpr, ast.Match),
    ast.MatMult,
)
_CODING = re.compile(rb"\xef\xbb\xbf|(?:.*\n)?[ \t\f]*#.*coding[:=]")


class Sign(NamedTuple):
    """Of Python 2."""

    line: int
    what: str
    is_proof: bool
    """Whether Python 3 cannot even compile it."""


class Module:
    def __init__(self, source: bytes, path: str) -> None:
        self.source, self.path = source, path
        self.error: Exception | None = None
        """Python 3's."""
        with warnings.catch_warnings(record=True) as self.warnings:
            warnings.simplefilter("always")
            try:
                self._tree: Any = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                self._tree, self.error = None, error

    @cached_property
    def as_python2(self) -> ast.Module | SyntaxError:
        from headrace.legacy.python2.syntax import parsed

        try:
            tree: ast.Module = parsed(self.source, self.path).tree
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error))
        return tree

    @property
    def tree(self) -> ast.Module | None:
        """Of whichever version reads it."""
        tree = self.as_python2 if isinstance(self.error, SyntaxError) else self._tree
        return tree if isinstance(tree, ast.Module) else None

    def likely_error(self) -> Exception | None:
        """A slip in Python 2 is not to be blamed on a print statement before it."""
        error = self.error
        if isinstance(error, SyntaxError) and "Missing parentheses" in error.msg:
            other = self.as_python2
            return other if isinstance(other, SyntaxError) and (other.lineno or 0) > (error.lineno or 0) else error
        return error

    @cached_property
    def sign(self) -> Sign | None:
        if self.tree is None:
            return None
        if isinstance(self.error, SyntaxError):
            return None if self.needs_python3 else Sign(self.error.lineno or 1, "the syntax of Python 2", True)
        if re.match(rb"#!.*python2", self.source):
            return Sign(1, "python2 in its first line", False)
        old = (Sign(x.lineno, name, False) for x, name in imports(self.tree) if RENAMED_MODULES.get(name, "") != "")
        return next(old, None) or (_old_name(self.tree) if _MAY_BE_OLD.search(self.source) else None)

    @cached_property
    def needs_python3(self) -> bool:
        """Whether it has syntax that Python 2 lacks."""
        prints = b"print_function" in self.source
        return self.tree is not None and any(_is_new(node, prints) for node in ast.walk(self.tree))

    @property
    def suggests_python3(self) -> bool:
        if self.tree is None or self.error is not None:
            return False
        is_undeclared = not self.source.isascii() and not _CODING.match(self.source)
        has_new_import = any(name in _NEW_MODULES for _, name in imports(self.tree))
        return self.needs_python3 or is_undeclared or has_new_import or bool(re.match(rb"#!.*python3", self.source))


def _is_new(node: ast.AST, prints: bool) -> bool:
    match node:
        case ast.Call(ast.Name("print"), arguments, keywords) if not prints:
            return bool(keywords) or any(isinstance(each, ast.Starred) for each in arguments)
        case ast.Call(ast.Name("super"), []):
            return True
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return any(isinstance(each, ast.Starred) for each in items)
        case ast.Dict(keys):
            return None in keys
    parts = (
        "annotation",
        "returns",
        "kwonlyargs",
        "posonlyargs",
        "cause",
        *["keywords"] * isinstance(node, ast.ClassDef),
    )
    return isinstance(node, _NEW_NODES) or any(getattr(node, each, None) for each in parts)


def _unconditional(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements under no `if` or `try`, which is where code for both versions keeps what is for one."""
    pending: list[Any] = tree.body[::-1]
    while pending:
        node = pending.pop()
        is_main = isinstance(node, ast.If) and getattr(getattr(node.test, "left", None), "id", "") == "__name__"
        if is_main or not isinstance(node, ast.If | ast.Try):
            yield node
            pending += getattr(node, "body", [])[::-1]


def imports(tree: ast.Module) -> Iterator[tuple[ast.stmt, str]]:
    """Unconditional ones, with each name that may be a module. A relative name starts with its dots."""
    for node in _unconditional(tree):
        if isinstance(node, ast.Import):
            yield from ((node, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (node.module or "")
            yield from (
                (node, name) for name in (start, *(f"{start}{'.' * bool(node.module)}{x.name}" for x in node.names))
            )


def _old_name(tree: ast.Module) -> Sign | None:
    nodes = list(ast.walk(tree))
    bound = {getattr(x, "asname", None) or getattr(x, "name", None) or getattr(x, "arg", None) for x in nodes}
    bound |= {x.id for x in nodes if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load)}
    if bound & {"*", "six", "PY2", "PY3"} or any(
        getattr(x, "attr", "") in ("version_info", "PY2", "PY3") for x in nodes
    ):
        return None
    for statement in _unconditional(tree):
        own = (x for name, x in ast.iter_fields(statement) if name in ("value", "iter", "test"))
        for node in (node for part in own if part is not None for node in ast.walk(part)):
            match node:
                case ast.Name(name) if name in _OLD_NAMES and name not in bound:
                    return Sign(node.lineno, name, False)
                case ast.Call(ast.Attribute(_, name), arguments) if name in _OLD_METHODS and name not in bound:
                    if len(arguments) == (name == "has_key") and "pandas" not in bound and "pd" not in bound:
                        return Sign(node.lineno, name, False)
    return None
