"""What functions of every front end do with their arguments."""

from collections.abc import Iterable
from typing import Any

from headrace.errors import user_line


def as_list(given: Any) -> list[Any]:
    """One thing, or a list or a tuple of them."""
    return list(given) if isinstance(given, list | tuple) else [given]


def as_list_or_empty(given: Any) -> list[Any]:
    return [] if given is None else as_list(given)


def require_among(noun: str, given: object, choices: Iterable[object]) -> None:
    allowed = tuple(choices)  # in which something unhashable can be looked for too
    if given not in allowed:
        raise user_line().error(f"{noun} must be one of {', '.join(map(str, allowed))}, got {given!r}")
