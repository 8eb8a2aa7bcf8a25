"""The limits and secrets of a job, which come from the environment."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from headrace.errors import ProgramError

CHECKPOINT_DIR, CHECKPOINT_EVERY = "HEADRACE_CHECKPOINT_DIR", "HEADRACE_CHECKPOINT_EVERY"
RESTARTS, ATTEMPT = "HEADRACE_RESTARTS", "HEADRACE_ATTEMPT"

_LARGEST_MESSAGE = 2**31 - 1
"""gRPC's own limit."""


def _positive(name: str, default: float) -> float:
    text = os.environ.get(name, "").strip()
    try:
        number = float(text or default)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ProgramError(f"{name} must be a positive number, not {text!r}")
    return number


def timeout() -> float:
    """The seconds for which a peer may give no sign of life. Fluid's flag is in milliseconds."""
    return _positive("HEADRACE_TIMEOUT", _positive("FLAGS_rpc_deadline", 180_000) / 1000)


def patience() -> float:
    """The seconds for which a peer that is alive may keep the others waiting."""
    return _positive("HEADRACE_PATIENCE", 10 * timeout())


def message_limit() -> int:
    return min(int(_positive("HEADRACE_MESSAGE_MB", 1024) * 2**20), _LARGEST_MESSAGE)


def token() -> bytes:
    return os.fsencode(os.environ.get("HEADRACE_TOKEN", "").strip())


def checkpoint_dir() -> str:
    """Empty if none is asked for."""
    return os.path.expanduser(os.environ.get(CHECKPOINT_DIR, "").strip())


def attempt() -> str:
    """What tells this start of the job from every other. Empty if nothing of ours has started it."""
    return os.environ.get(ATTEMPT, "")


def begin_attempt() -> None:
    os.environ[ATTEMPT] = os.urandom(8).hex()


@dataclass(frozen=True)
class Tls:
    """The contents of PEM files. A server needs the first two, and a trainer checks them against the third."""

    certificate: bytes | None
    key: bytes | None
    authority: bytes | None


def tls() -> Tls | None:
    certificate, key, authority = (_contents(f"HEADRACE_TLS_{part}") for part in ("CERT", "KEY", "CA"))
    return None if (certificate, key, authority) == (None,) * 3 else Tls(certificate, key, authority or certificate)


def _contents(variable: str) -> bytes | None:
    if not (path := os.environ.get(variable)):
        return None
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ProgramError(f"{variable} names {path}, which cannot be read: {error.strerror}") from None
