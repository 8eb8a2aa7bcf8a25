"""Code that is compiled as the program runs: `exec`, `eval`, `compile` and `execfile`."""

import builtins
import inspect
import sys
from types import CodeType
from typing import Any

from headrace.legacy.python2.strings import is_unicode, raw

_Namespace = dict[str, Any]


def callers_namespaces() -> tuple[_Namespace, Any]:
    """Those of the translated code that is running."""
    frame: Any = sys._getframe()
    while frame.f_back is not None and "__py2__" not in frame.f_builtins:
        frame = frame.f_back
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    return frame.f_globals, _Locals(frame.f_locals) if is_function else frame.f_locals


class _Locals(dict[str, Any]):
    """A function's, which Python 3 lets nobody else change."""

    def __setitem__(self, name: str, value: Any) -> None:
        if not name.startswith("__"):
            message = f"exec cannot set the local variable {name} of a function under headrace"
            raise NotImplementedError(f"{message}: give it a dictionary, as in `exec code in variables`")
        super().__setitem__(name, value)


def source_of(text: str) -> bytes:
    return str.encode(text) if is_unicode(text) else raw(text)


def compile_text(source: Any, filename: str, mode: str, *_: Any) -> Any:
    from headrace.legacy.python2.compiling import futures_in, translated  # which imports this

    if not isinstance(source, str):
        return builtins.compile(source, filename, mode)
    inherited = futures_in(callers_namespaces()[0])
    return translated(source_of(source), filename, mode, inherited)


def _run(code: Any, mode: str, globals: _Namespace | None, locals: Any) -> Any:
    from headrace.legacy.python2.names import BUILTINS  # which imports this

    if globals is None:
        globals, own = callers_namespaces()
        locals = own if locals is None else locals
    globals.setdefault("__builtins__", vars(BUILTINS))
    if not isinstance(code, CodeType):
        code = compile_text(code.lstrip(" \t") if mode == "eval" else code, "<string>", mode)
    return builtins.eval(code, globals, locals)


def evaluate(code: Any, globals: _Namespace | None = None, locals: Any = None) -> Any:
    return _run(code, "eval", globals, locals)


def execute(code: Any, globals: _Namespace | None = None, locals: Any = None) -> None:
    if isinstance(code, tuple):
        execute(*code)
    else:
        _run("".join(code) if hasattr(code, "readlines") else code, "exec", globals, locals)


def execute_file(filename: str, globals: _Namespace | None = None, locals: Any = None) -> None:
    from headrace.legacy.python2.compiling import translated  # which imports this

    with builtins.open(filename, "rb") as file:
        code = translated(file.read(), filename, "exec")
    execute(code, globals, locals)


def import_all(module: str) -> None:
    """`from module import *` in a function. The names go to the module that the function is in."""
    execute(f"from {module} import *", callers_namespaces()[0])
