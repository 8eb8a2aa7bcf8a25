"""A model's settings are its dataclass's fields. Their annotations give the help and the bounds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from inspect import get_annotations
from typing import Any, Literal, get_args, get_origin

from headrace.errors import user_line


@dataclass(frozen=True)
class About:
    """Goes in a field's `Annotated`. A subclass that only changes the default need not repeat it."""

    text: str
    least: float | None = None
    """By default 1 for an int, and 0 for a float."""
    below: float = math.inf


@dataclass(frozen=True)
class Setting:
    name: str
    default: Any
    about: About
    choices: tuple[Any, ...]

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    def checked(self, value: Any) -> Any:
        kind = type(self.default)
        value = float(value) if kind is float and type(value) is int else value
        if type(value) is not kind:
            raise user_line().error(f"{self.flag} must be of type {kind.__name__}, got {value!r}")
        if self.choices and value not in self.choices:
            raise user_line().error(f"{self.flag} must be one of {', '.join(map(str, self.choices))}, got {value!r}")
        least = int(kind is int) if self.about.least is None else self.about.least
        if kind in (int, float) and not self.choices and not least <= value < self.about.below:
            most = f" and under {self.about.below}" if self.about.below < math.inf else ""
            raise user_line().error(f"{self.flag} must be at least {least}{most}, got {value}")
        return value


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def settings_of(model: Any) -> dict[str, Setting]:
    """Of a class or an instance."""
    classes = (model if isinstance(model, type) else type(model)).__mro__
    found = {}
    for field in (field for field in fields(model) if field.init):
        hints = (get_annotations(each).get(field.name) for each in classes)
        kind, about = get_args(next(hint for hint in hints if hasattr(hint, "__metadata__")))
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        found[field.name] = Setting(field.name, field.default, about, choices)
    return found


def checked_settings(model: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    known = settings_of(model)
    for name in given.keys() - known.keys():
        hint = "".join(f"did you mean {flag_of(near)}?" for near in get_close_matches(name, known, 1))
        raise user_line().error(f"{model.name} has no setting {flag_of(name)}", hint)
    return {name: known[name].checked(value) for name, value in given.items()}
