"""Choices about how programs run, which come from the environment."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import platformdirs

from headrace.errors import ProgramError
from headrace.kernels.target import TARGETS, Target
from headrace.runtime.cache import Cache
from headrace.runtime.cores import usable_cores

_MOST_THREADS = 1024

interpret_everything = ContextVar(
    "interpret_everything", default=os.environ.get("HEADRACE_INTERPRET", "0") not in ("", "0")
)


@contextmanager
def interpreting() -> Iterator[None]:
    """Run programs on the NumPy reference in this block, as HEADRACE_INTERPRET=1 does for a whole process."""
    token = interpret_everything.set(True)
    try:
        yield
    finally:
        interpret_everything.reset(token)


class _Switches:
    """Each is read from the environment when first needed, and a program may set it."""

    @cached_property
    def checks_finite(self) -> bool:
        return _boolean("FLAGS_check_nan_inf")


switches = _Switches()


def _boolean(name: str, default: bool = False) -> bool:
    text = os.environ.get(name, "").strip() or str(default)
    if text.lower() in ("1", "true", "t", "yes", "y"):
        return True
    if text.lower() in ("0", "false", "f", "no", "n"):
        return False
    raise ProgramError(f"{name} must be 1, 0, true or false, not {text!r}")


def _positive(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise ProgramError(f"{name} must be a positive whole number, not {text!r}")
    return int(text) if text else default


@cache
def code_cache() -> Cache:
    folder = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
    return Cache(Path(folder).absolute(), _positive("HEADRACE_CACHE_MB", 1024) << 20)


def host_target(available: Sequence[str]) -> Target:
    name = os.environ.get("HEADRACE_TARGET") or available[0]
    if name not in available:
        raise ProgramError(f"HEADRACE_TARGET is {name!r}, but this processor runs only {', '.join(available)}")
    threads = min(_positive("HEADRACE_THREADS", usable_cores()), _MOST_THREADS)
    return replace(TARGETS[name], threads=threads, winograd=_boolean("HEADRACE_WINOGRAD", default=True))
