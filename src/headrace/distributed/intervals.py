"""How often something is done: every so many steps, or every so many seconds."""

import re
from dataclasses import dataclass

from headrace.distributed.settings import CHECKPOINT_EVERY
from headrace.errors import ProgramError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Interval:
    """Exactly one of the two is set."""

    steps: int | None = None
    seconds: float | None = None


def parse_interval(text: str, source: str = CHECKPOINT_EVERY) -> Interval:
    """From `500`, `30s`, `10m` or `1.5h`. An error names the `source` of the text."""
    if re.fullmatch(r"[0-9]{1,18}", text.strip()) and int(text):
        return Interval(steps=int(text))
    if seconds := parse_seconds(text):
        return Interval(seconds=seconds)
    raise ProgramError(f"{source} must be a number of steps, or a time such as 30s, 10m or 2h, not {text!r}")


def parse_seconds(text: str) -> float | None:
    """From a number and its unit."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])", text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None
