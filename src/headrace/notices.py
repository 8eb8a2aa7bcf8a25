"""Warnings that point at the user's line."""

import warnings

from headrace.errors import user_line


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    caller = user_line()
    warnings.warn_explicit(message, category, caller.file, caller.line or 0)
