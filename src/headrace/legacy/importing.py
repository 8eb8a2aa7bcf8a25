"""The import hooks: one compiles the user's modules our way, the other amends a library once it has loaded."""

import os
import re
import runpy
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

from headrace.legacy.rewrite import compile_script

_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_HEADRACE = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_OLD_IMPORT = re.compile(rb"^\s*(import|from) +(paddle(\.| +import +)fluid|caffe|theano)\b", re.MULTILINE)


def is_users_file(path: str) -> bool:
    """Whether `path` is outside the standard library and headrace and, if installed, imports an old framework."""
    real_path = os.path.realpath(path)
    if real_path.startswith(_HEADRACE):
        return False
    if _INSTALL_FOLDERS.isdisjoint(path.split(os.sep)):
        return not real_path.startswith(_STANDARD_LIBRARY)
    with suppress(OSError), open(path, "rb") as file:
        source = file.read()
        return (
            any(name in source for name in (b"fluid", b"caffe", b"theano")) and _OLD_IMPORT.search(source) is not None
        )
    return False


def rewrite_user_modules() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _UserModuleFinder())
    # `runpy.run_path` imports nothing, and it is how multiprocessing loads the script in a spawned worker.
    vars(runpy)["compile"] = _compile_for_runpy


def _compile_for_runpy(source: bytes, path: str, mode: str) -> CodeType:
    if is_users_file(os.fsdecode(path)):
        return compile_script(source, path)
    return compile(source, path, "exec")


class RewritingLoader(SourceFileLoader):
    """Compiles from source every time: a .pyc file would be shared with plain Python."""

    def get_code(self, fullname: str | None = None) -> CodeType:
        return compile_script(self.get_data(self.path), self.path)


class _UserModuleFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and type(spec.loader) is SourceFileLoader and is_users_file(spec.loader.path):
            spec.loader = RewritingLoader(name, spec.loader.path)
        return spec


def after_import(name: str, amend: Callable[[ModuleType], None], *, removed: bool = False) -> None:
    """Call `amend` on a module when it has been imported, or now if it already is.

    A `removed` module is made empty if it cannot be found, and is loaded without its warning if it can.
    """
    if name in sys.modules:
        amend(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AmendingFinder(name, amend, removed))


class _AmendingFinder:
    def __init__(self, name: str, amend: Callable[[ModuleType], None], removed: bool) -> None:
        self._name = name
        self._removed = removed
        self._amend = amend
        self._searching = False  # Python asks finders under its import lock, so threads cannot confuse this.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if self._removed and name not in sys.modules:
            spec = spec or ModuleSpec(name, None)
            spec.loader = _RemovedLoader(spec.loader)  # type: ignore[assignment]
        if spec is not None and spec.loader is not None and name not in sys.modules:
            spec.loader = _AmendingLoader(spec, self._amend)  # type: ignore[assignment]
        return spec


class _RemovedLoader:
    """Runs what is left of a removed module, if anything is."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._loader is not None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self._loader.exec_module(module)


class _AmendingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, amend: Callable[[ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._amend = amend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._amend(module)
