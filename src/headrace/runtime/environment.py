"""Reading settings from environment variables."""

import os

from headrace.errors import ProgramError


def boolean(name: str, default: bool = False) -> bool:
    text = os.environ.get(name, "").strip() or str(default)
    if text.lower() in ("1", "true", "t", "yes", "y"):
        return True
    if text.lower() in ("0", "false", "f", "no", "n"):
        return False
    raise ProgramError(f"{name} must be 1, 0, true or false, not {text!r}")


def positive(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise ProgramError(f"{name} must be a positive whole number, not {text!r}")
    return int(text) if text else default
