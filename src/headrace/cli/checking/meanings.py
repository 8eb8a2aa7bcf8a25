"""What a script's names stand for. The answers come from the live API, so they cannot fall behind it."""

import importlib
import importlib.util
import inspect
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from headrace.fluid.missing import Refused
from headrace.fluid.refusals import refusal_of
from headrace.legacy.aliases import ALIASES, real_name


@dataclass(frozen=True)
class Known:
    """Something of ours."""

    name: str = field(compare=False)
    value: Any
    is_instance: bool = False
    """If so, `value` is only its class."""
    is_method: bool = False


@dataclass(frozen=True)
class Unsupported:
    problem: str


Meaning = Known | Unsupported | None
"""None is for all that is not ours, or cannot be told without running the script."""


def of_import(name: str) -> Meaning:
    """The meaning of a dotted name in an import statement."""
    root, *parts = name.split(".")
    if root == "headrace" and parts[:1] == ["fluid"]:
        root = "paddle"
    if root == "headrace" and parts[:1] in (["caffe"], ["theano"], ["visualdl"]):
        root, *parts = parts
    if root not in ALIASES:
        return None
    meaning: Meaning = Known(root, importlib.import_module(real_name(root) or root))
    for position, part in enumerate(parts, start=1):
        # A module may be hidden by a function of its name, as `paddle.batch` is.
        inner = _submodule(meaning, part) if position < len(parts) and isinstance(meaning, Known) else None
        meaning = inner or of_member(meaning, part)
    return meaning


def of_member(owner: Meaning, member: str) -> Meaning:
    if not isinstance(owner, Known):
        return owner
    name, is_module = f"{owner.name}.{member}", isinstance(owner.value, ModuleType)
    try:
        value = getattr(owner.value, member)
    except AttributeError:
        if refusal := refusal_of(name):
            return Unsupported(refusal.message(name))
        if name.startswith("theano.") and (reason := _theano_refusal(name)):
            return Unsupported(reason)
        if is_module:
            return _submodule(owner, member) or Unsupported(f"{name} is not provided by headrace")
        return None  # an instance may have more than its class shows
    if isinstance(value, Refused):
        return Unsupported(value.__refusal__.message(value.__name__))
    if not (isinstance(value, ModuleType) or callable(value)):
        return None
    is_plain_function = inspect.isfunction(inspect.getattr_static(owner.value, member, None))
    return Known(name, value, is_method=owner.is_instance and is_plain_function)


def _theano_refusal(name: str) -> str | None:
    from headrace.theano.missing import refusal_of  # not for other scripts, since Theano reads its settings at import

    return refusal_of(name)


def _submodule(owner: Known, member: str) -> Known | None:
    if (
        not hasattr(owner.value, "__path__")
        or importlib.util.find_spec(name := f"{owner.value.__name__}.{member}") is None
    ):
        return None
    return Known(f"{owner.name}.{member}", importlib.import_module(name))


def of_result(called: Meaning) -> Meaning:
    """What a call gives, as far as a class or an annotation says."""
    if not isinstance(called, Known) or called.is_instance:
        return None
    if isinstance(called.value, type):
        return Known(called.name, called.value, is_instance=True)
    function = inspect.unwrap(called.value)
    kind = getattr(function, "__annotations__", {}).get("return")
    kind = function.__globals__.get(kind) if isinstance(kind, str) else kind
    if isinstance(kind, type) and kind.__module__.startswith("headrace."):
        return Known(kind.__name__, kind, is_instance=True)
    return None


def exported(module: Known) -> list[str]:
    """The names that `import *` takes."""
    return list(getattr(module.value, "__all__", [name for name in vars(module.value) if not name.startswith("_")]))


def misfit_arguments(called: Known, count: int, keywords: list[str]) -> list[str]:
    """What is wrong with so many positional arguments and those keywords. Nothing is said of missing ones."""
    if called.is_instance:
        return []
    try:
        signature = inspect.signature(called.value)
    except (TypeError, ValueError):
        return []
    old = getattr(called.value, "old_keywords", {})
    positional, problems = [None] * (count + called.is_method), []
    for extra in [{}, *({name: None} for name in keywords if name not in old)]:
        try:
            signature.bind_partial(*positional, **extra)
        except TypeError as error:
            problems.append(f"{called.name}: {error}")
    return list(dict.fromkeys(problems))
