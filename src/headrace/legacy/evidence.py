"""What one module shows of the Python that it was written for."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

_NEW_MODULES = "asyncio", "configparser", "dataclasses", "queue", "urllib.parse", "urllib.request"
_NEW_NODES = (
    *(ast.JoinedStr, ast.AnnAssign, ast.Nonlocal, ast.AsyncFunctionDef, ast.YieldFrom, ast.NamedExpr, ast.Match),
    ast.MatMult,
)
_NESTED_IMPORT = re.compile(rb"\n[ \t]+(?:from \S+ )?import ")
_CODING = re.compile(rb"\xef\xbb\xbf|(?:.*\n)?[ \t\f]*#.*coding[:=]")


class Sign(NamedTuple):
    """Of Python 2."""

    line: int
    what: str
    is_proof: bool
    """Whether Python 3 cannot even compile it."""


class Reason(NamedTuple):
    module: "Module"
    sign: Sign


class Module:
    def __init__(self, source: bytes, path: str, is_main: bool = True) -> None:
        self.source, self.path, self.is_main = source, path, is_main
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
        return Sign(1, "python2 in its first line", False) if re.match(rb"#!.*python2", self.source) else None

    @cached_property
    def imports(self) -> list[str]:
        """Each name that may be a module which it surely imports. A relative one starts with its dots."""
        if self.tree is None:
            return []
        is_nested = _NESTED_IMPORT.search(self.source)  # Following calls takes time.
        nodes = (x for _, x in surely_run([self])) if is_nested else self.tree.body
        return [name for node in nodes for name in imported_by(node)]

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
        has_new_import = any(name in _NEW_MODULES for name in self.imports)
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


def surely_run(modules: Sequence[Module], *, calls_all: bool = False) -> Iterator[tuple[Module, ast.AST]]:
    """What is under no `if` or `try`, which is where code for both versions keeps what is for one.

    A function counts once such code calls anything of that name, since a port to Python 3 leaves dead code behind.
    """
    pending: list[tuple[Module, Any]] = [(x, x.tree) for x in reversed(modules) if x.tree is not None]
    uncalled: dict[str, list[tuple[Module, ast.stmt]]] = {}
    called: set[str] = set()

    def define(name: str, module: Module, function: ast.FunctionDef) -> None:
        body = [(module, each) for each in reversed(function.body)]
        (pending if calls_all or name in called else uncalled.setdefault(name, [])).extend(body)

    def call(name: str) -> None:
        called.add(name)
        pending.extend(uncalled.pop(name, []))

    while pending:
        module, node = pending.pop()
        yield module, node
        parts: list[Any] = []
        match node:
            case ast.FunctionDef(name):
                define(name, module, node)
            case ast.ClassDef(name, bases, body=parts):
                if any(getattr(each, "attr", None) == "Layer" for each in bases) and b"caffe" in module.source:
                    for method in ("setup", "reshape", "forward"):  # which Caffe calls
                        call(method)
                for each in parts:
                    if isinstance(each, ast.FunctionDef) and each.name == "__init__":
                        define(name, module, each)
            case ast.If(ast.Compare(ast.Name("__name__")), body):
                parts = body if calls_all or module.is_main else []
            case ast.If(first) | ast.IfExp(first) | ast.BoolOp(_, [first, *_]):
                parts = [first]
            case ast.Try() | ast.Lambda() | ast.AsyncFunctionDef() | ast.Match():
                pass
            case _:
                parts = [*ast.iter_child_nodes(node)]
        if isinstance(node, ast.Call):
            call(getattr(node.func, "id", None) or getattr(node.func, "attr", ""))
        pending += [(module, each) for each in reversed(parts)]


def imported_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (node.module or "")
        return [start, *(f"{start}{'.' * bool(node.module)}{x.name}" for x in node.names)]
    return [each.name for each in node.names] if isinstance(node, ast.Import) else []
