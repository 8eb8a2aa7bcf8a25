"""Modes. There is one compiler, so they differ only in the values that they forbid."""

from copy import copy
from typing import Any

from headrace.theano.lowering.guards import Guard
from headrace.theano.problems import problem
from headrace.theano.settings import config


class Mode:
    """Its linker and optimizer have no effect."""

    guard: Guard | None = None

    def __init__(self, linker: Any = None, optimizer: Any = "default") -> None:
        if not isinstance(linker, str | None):
            raise problem(NotImplementedError, f"the linker {linker!r} is not supported", "leave it out")
        self.linker, self.optimizer = linker, optimizer

    def including(self, *tags: str) -> "Mode":
        return copy(self)

    excluding = requiring = including

    def clone(self, link_kwargs: Any = None, optimizer: Any = "") -> "Mode":
        return copy(self)


class NanGuardMode(Mode):
    """A call fails at the first node that reads or gives a NaN, an infinity or a magnitude above 1e10."""

    def __init__(
        self,
        nan_is_error: bool | None = None,
        inf_is_error: bool | None = None,
        big_is_error: bool | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__(linker, optimizer)
        given = zip(Guard._fields, (nan_is_error, inf_is_error, big_is_error))
        self.guard = Guard(*(getattr(config.NanGuardMode, name) if x is None else bool(x) for name, x in given))


class DebugMode(Mode):
    """Only `check_isfinite` has an effect: the others are about Theano's own optimizer and C code."""

    def __init__(
        self,
        optimizer: Any = "fast_run",
        stability_patience: int | None = None,
        check_c_code: bool | None = None,
        check_py_code: bool | None = None,
        check_isfinite: bool | None = None,
        check_preallocated_output: Any = None,
        require_matching_strides: int | None = None,
        linker: Any = None,
    ) -> None:
        super().__init__(linker, optimizer)
        if config.DebugMode.check_finite if check_isfinite is None else check_isfinite:
            self.guard = Guard(nan_is_error=True, inf_is_error=True, big_is_error=False)


FAST_RUN, FAST_COMPILE = Mode("cvm", "fast_run"), Mode("py", "fast_compile")
predefined_modes = {"FAST_RUN": FAST_RUN, "FAST_COMPILE": FAST_COMPILE}
_KINDS = {
    "Mode": Mode,
    "ProfileMode": Mode,
    "NanGuardMode": NanGuardMode,
    "DebugMode": DebugMode,
    "DEBUG_MODE": DebugMode,
}


def get_mode(orig_string: Any) -> Mode:
    """From a mode, its name or None."""
    given, names = config.mode if orig_string is None else orig_string, [*predefined_modes, *_KINDS]
    if isinstance(given, Mode):
        return given
    if not isinstance(given, str) or given not in names:
        raise problem(ValueError, f"there is no mode {given!r}", f"use a Mode, or one of {', '.join(names)}")
    return predefined_modes.get(given) or _KINDS[given]()


def get_default_mode() -> Mode:
    return get_mode(None)
