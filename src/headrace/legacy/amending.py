"""The import hook that amends a library once it has loaded."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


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
