"""Compiling a module of Python 2, and what its process needs first."""

import __future__

import ast
import atexit
import sys
import warnings
from collections.abc import Collection
from functools import cache
from types import CodeType, ModuleType
from typing import Any

from headrace.legacy import amending
from headrace.legacy.python2 import rules, statements, syntax
from headrace.legacy.python2.incoming import item
from headrace.legacy.python2.libraries import as_held
from headrace.legacy.python2.names import BUILTINS
from headrace.legacy.python2.printing import Printing, modulo, text_of
from headrace.legacy.rewrite import add_aids

_PLACEHOLDER = "the module's code"


def translated(source: bytes, path: str, mode: str = "exec", futures: Collection[str] = ()) -> CodeType:
    """For a namespace that has our builtins."""
    parsed = syntax.parsed(source, path, mode, futures)
    statements.amend(parsed)
    rules.rewrite(parsed)
    if isinstance(parsed.tree, ast.Module):
        add_aids(parsed.tree)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # such as of `is` with a literal
        code: CodeType = compile(parsed.tree, path, mode, dont_inherit=True)
    return code


def futures_in(namespace: dict[str, Any]) -> set[str]:
    """Importing one also binds its name."""
    return {name for name, x in namespace.items() if isinstance(x, __future__._Feature)}


def compile_module(source: bytes, path: str) -> CodeType:
    """For any namespace. Code takes its builtins as it starts, so this is other code, which sets ours and runs it."""
    text = f"__import__('importlib').import_module({__name__!r}).run({_PLACEHOLDER!r}, globals())"
    outer, code = compile(text, __file__, "exec"), translated(source, path)
    return outer.replace(co_consts=tuple(code if each == _PLACEHOLDER else each for each in outer.co_consts))


def run(code: CodeType, namespace: dict[str, Any]) -> None:
    _prepare_process()
    namespace["__builtins__"] = vars(BUILTINS)
    if isinstance(path := namespace.get("__file__"), str):
        namespace["__file__"] = as_held(path)
    exec(code, namespace)


@cache
def _prepare_process() -> None:
    sys.argv[:] = map(as_held, sys.argv)
    if hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(encoding="ascii", errors="surrogateescape", newline="\n")
    for stream in (sys.stdout, sys.stderr):
        _take_bytes(stream)
    atexit.register(_end_line)
    amending.after_import("logging", _log_bytes)
    amending.after_import("multiprocessing", _fork_by_default)
    amending.after_import("numpy", _print_plain_scalars)
    amending.after_import("random", _draw_as_before)


def _take_bytes(stream: Any) -> None:
    def write(text: Any) -> Any:
        stream.softspace = 0
        return plain(item(text))

    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="surrogateescape")
        plain, stream.write = stream.write, write


def _end_line() -> None:
    if getattr(sys.stdout, "softspace", 0):
        Printing().end()


def _log_bytes(logging: ModuleType) -> None:
    opened = logging.FileHandler._open

    def open_log(handler: Any) -> Any:
        handler.errors = "surrogateescape"
        return opened(handler)

    def get_message(record: Any) -> Any:
        message = record.msg if isinstance(record.msg, str) else text_of(record.msg)
        return modulo(message, record.args) if record.args else message

    logging.FileHandler._open, logging.LogRecord.getMessage = open_log, get_message


def _fork_by_default(multiprocessing: ModuleType) -> None:
    """Python 3.14 does not, and old scripts have no guard for `__main__`. `set_start_method` stays free."""
    if sys.platform == "linux":
        multiprocessing.context._default_context._default_context = multiprocessing.get_context("fork")


def _print_plain_scalars(numpy: ModuleType) -> None:
    if not numpy.__version__.startswith("1."):
        numpy.set_printoptions(legacy="1.25")


def _draw_as_before(random: ModuleType) -> None:
    """So that a seed shuffles and samples as it did."""
    exact = random.Random._randbelow
    random.Random._randbelow = lambda self, count: int(self.random() * count) if count < 2**53 else exact(self, count)
