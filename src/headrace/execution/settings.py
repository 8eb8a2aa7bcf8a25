"""Choices about how programs run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
