"""The original frameworks' import names, as second names for our own modules."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from headrace.legacy import amending

# Each row covers the submodules too. The longest name that matches wins.
ALIASES = {
    "caffe": "headrace.caffe",
    "paddle": "headrace.fluid.paddle",
    "paddle.fluid": "headrace.fluid",
    "theano": "headrace.theano",
    "visualdl": "headrace.visualdl",
}
_PADDLE = ALIASES["paddle"]


def install() -> None:
    # An original that is loaded already would be found before any finder is asked.
    for name in list(sys.modules):
        if real_name(name) is not None:
            del sys.modules[name]
    sys.meta_path.insert(0, finder := _AliasFinder())
    _keep_first(finder)
    amending.after_import("imp", _extend_to_imp)


def _keep_first(finder: "_AliasFinder") -> None:
    """A script may put a finder before ours, or replace the list. Every import goes through this function."""
    machinery = vars(sys.modules["importlib._bootstrap"])
    find_spec = machinery["_find_spec"]

    def find_aliases_first(name: str, *rest: Any, **options: Any) -> Any:
        if name.partition(".")[0] in ALIASES and sys.meta_path and sys.meta_path[0] is not finder:
            sys.meta_path[:] = [finder, *(other for other in sys.meta_path if other is not finder)]
        return find_spec(name, *rest, **options)

    machinery["_find_spec"] = find_aliases_first


def _extend_to_imp(imp: ModuleType) -> None:
    """The old `imp` module searches and loads by itself, and asks no finder."""
    find_module, load_package = imp.find_module, imp.load_package

    def find(name: str, path: list[str] | None = None) -> Any:
        # In folders other than those of sys.path, the name may be that of someone's submodule.
        if name not in ALIASES or path not in (None, sys.path):
            return find_module(name, path)
        package = os.path.dirname(os.path.dirname(__file__))
        return None, os.path.join(package, *ALIASES[name].split(".")[1:]), ("", "", imp.PKG_DIRECTORY)

    def load(name: str, path: str) -> Any:
        return importlib.import_module(name) if real_name(name) else load_package(name, path)

    vars(imp).update(find_module=find, load_package=load)


def real_name(alias: str) -> str | None:
    """The module of ours that an import name stands for, whether or not it exists."""
    prefix = alias
    while prefix and prefix not in ALIASES:
        prefix = prefix.rpartition(".")[0]
    return ALIASES[prefix] + alias.removeprefix(prefix) if prefix else None


class _AliasFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # `importlib.util.find_spec` is a question, and its answer for a missing module is None.
        is_question = sys._getframe(2).f_globals is vars(importlib.util)
        # For `from paddle import nn`, Python asks under the package's own name.
        alias = "paddle" + name.removeprefix(_PADDLE) if name.startswith(f"{_PADDLE}.") else name
        if alias.startswith("paddle.") and (refused := _refused_spec(alias, is_question)) is not None:
            return refused
        if not is_question and (theirs := name.removeprefix("headrace.")).startswith("theano."):
            _refuse_if_left_out_of_theano(theirs)
        if (our_name := real_name(name)) is None:
            return None
        real = importlib.util.find_spec(our_name)
        if real is None:
            if is_question:
                return None
            raise ModuleNotFoundError(f"No module named {name!r}: headrace does not provide it", name=name)
        spec = ModuleSpec(name, _AliasLoader(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


def _refuse_if_left_out_of_theano(name: str) -> None:
    """The import fails, since libraries try for Theano's optional parts and do without."""
    missing = sys.modules.get(f"{ALIASES['theano']}.missing")  # importing it here would come back here
    if refusal := getattr(missing, "refusal_of", lambda _: None)(name):
        raise ModuleNotFoundError(refusal, name=name)


def _refused_spec(name: str, is_question: bool) -> ModuleSpec | None:
    from headrace.fluid.refusals import refusal_of  # not before a script imports paddle, since this brings NumPy

    refusal = refusal_of(name)
    if refusal is None or (refusal.is_absent and is_question):
        return None
    if refusal.is_absent:
        raise ModuleNotFoundError(refusal.message(name), name=name)
    module = name.removesuffix(".__main__")  # which `python -m` asks a package for
    return ModuleSpec(name, _RefusedLoader(refusal.message(module)), is_package=name == module)  # type: ignore[arg-type]


class _RefusedLoader:
    def __init__(self, message: str) -> None:
        self._message = message

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        from headrace.fluid.missing import Refused

        return Refused(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""

    def get_code(self, name: str) -> CodeType:
        raise ImportError(self._message)


class _AliasLoader:
    """Loads a blank module and swaps the real one in, since Python overwrites the `__spec__` of what it loads."""

    def __init__(self, real: ModuleSpec) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        # Done before the blank is in sys.modules, where another thread could pick it up.
        importlib.import_module(self._real.name)

    def exec_module(self, blank: ModuleType) -> None:
        # Whoever loads a spec by hand keeps the blank.
        vars(blank)["__getattr__"] = partial(getattr, sys.modules[self._real.name])
        # Loaded submodules are entered too. Importing one later would set it on its package again, in place
        # of a function of the same name such as `paddle.batch`.
        for name, module in list(sys.modules.items()):
            alias = blank.__name__ + name.removeprefix(self._real.name)
            if real_name(alias) == name:
                sys.modules[alias] = module

    def get_code(self, name: str) -> CodeType | None:
        """What `python -m` runs."""
        return self._real.loader.get_code(self._real.name)  # type: ignore[union-attr, no-any-return]
