"""Choices about how programs run, which come from the environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

from headrace.runtime.environment import boolean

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
        return boolean("FLAGS_check_nan_inf")


switches = _Switches()
