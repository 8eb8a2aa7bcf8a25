"""A built-in optimizer as a name and numbers, which is how it reaches a server or a file."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from headrace.errors import ProgramError, user_line
from headrace.kvstore import lr_scheduler as schedules
from headrace.kvstore.optimizer import Compiled, Optimizer

_SAMPLES: list[Callable[[], Any]] = [
    *Optimizer.opt_registry.values(),  # before any user can have added to it
    lambda: schedules.FactorScheduler(1),
    lambda: schedules.MultiFactorScheduler([1]),
    lambda: schedules.PolyScheduler(1),
    lambda: schedules.CosineScheduler(1),
]
_BUILT_IN = {type(make()): make for make in _SAMPLES}
_BY_NAME = {kind.__name__: make for kind, make in _BUILT_IN.items()}


def describe(optimizer: Optimizer) -> dict[str, Any] | None:
    """None if it or its schedule is the user's own code."""
    if any(type(each) not in _BUILT_IN for each in (optimizer, optimizer.lr_scheduler) if each is not None):
        return None
    try:
        description: dict[str, Any] = json.loads(json.dumps(_described(optimizer), default=np.generic.item))
        restore(description)
    except (TypeError, ProgramError) as error:
        raise user_line().error(f"cannot use this {type(optimizer).__name__}: {error}") from None
    return description


def _described(x: Any) -> Any:
    if type(x) in _BUILT_IN:
        names = vars(_BUILT_IN[type(x)]())
        return {"name": type(x).__name__, "settings": {name: _described(getattr(x, name)) for name in names}}
    return list(x.items()) if isinstance(x, Mapping) else x  # JSON would turn int keys into strings


def restore(description: Any) -> Optimizer:
    """It may have come from anywhere, so only attributes that a new one has are set, and only to plain data."""
    try:
        _restored(description, Compiled).next_step(0)  # on a spare one, since it counts
        optimizer: Optimizer = _restored(description, Compiled)
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise ProgramError(f"the optimizer's settings are wrong: {error}") from None
    return optimizer


def _restored(description: Any, base: type) -> Any:
    if not isinstance(made := _BY_NAME.get(description["name"], object)(), base):
        raise ValueError(f"{description['name']!r} is not built in")
    for name, usual in list(vars(made).items()):
        given = description["settings"][name]
        if name == "lr_scheduler":
            given = None if given is None else _restored(given, schedules.LRScheduler)
        elif isinstance(usual, dict):
            kind = str if name == "idx2name" else int | float
            given = {_plain(name, key, int | str): _plain(name, x, kind) for key, x in given}
        elif isinstance(usual, list):
            given = [_plain(name, x, int | float) for x in given]
        elif not (usual is None and given is None):
            _plain(name, given, str if isinstance(usual, str) else int | float)
        setattr(made, name, given)
    return made


def _plain(name: str, given: Any, kind: Any) -> Any:
    if not isinstance(given, kind):
        raise ValueError(f"{name} cannot be {given!r:.100}")
    return given
