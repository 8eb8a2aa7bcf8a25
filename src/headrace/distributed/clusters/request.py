"""What a user asks of any cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    name: str
    processes: int
    launch_words: Sequence[str]
    """What follows `headrace launch` in each of them, but for the options about restarts and their folder."""
    max_restarts: int
    checkpoint_dir: str | None
    wants_checkpoints: bool
    environment: Mapping[str, str]
    queue: str | None
    seconds: float | None
    cpus: int
    """This and the rest are for each process."""
    mebibytes: int | None
    gpus: int | None
