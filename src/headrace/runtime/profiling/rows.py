"""What time is spent on, and the totals for each such thing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from headrace.errors import Origin


class Operator(NamedTuple):
    type: str
    origin: Origin
    output: str


class Work(NamedTuple):
    """A kernel, and the operators that it computes with the chief one first. Setup kernels have none."""

    kernel: str
    operators: tuple[Operator, ...] = ()
    is_left_to_cpu: bool = False
    """In a step that runs on another device."""


class Activity(Enum):
    COMPILING = "compiling"
    INTERPRETED = "interpreted"
    PYTHON = "python"
    HOST = "host calls"
    STEP = "between kernels"
    """Native code. Its row has what is left once the kernels have had theirs."""
    PROFILER = "profiler"


@dataclass(frozen=True)
class Row:
    name: str
    """An operator's type, or in parentheses what else the time went on."""
    calls: int
    seconds: float
    shortest: float
    longest: float
    began: int
    """When the first call did, in nanoseconds."""
    flops: int = 0
    bytes: int = 0
    origin: Origin | None = None
    fused: tuple[str, ...] = ()
    detail: str = ""
    """What sets it apart from other rows of the same operator and line."""

    @property
    def gflops(self) -> float:
        """A second."""
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0

    def __add__(self, other: Row) -> Row:
        return replace(
            self,
            calls=self.calls + other.calls,
            seconds=self.seconds + other.seconds,
            shortest=min(self.shortest, other.shortest),
            longest=max(self.longest, other.longest),
            began=min(self.began, other.began),
            flops=self.flops + other.flops,
            bytes=self.bytes + other.bytes,
            fused=tuple(dict.fromkeys(self.fused + other.fused)),
        )


def title(subject: Work | Activity) -> str:
    if isinstance(subject, Activity):
        return f"({subject.value})"
    if not subject.operators:
        return f"({subject.kernel})"
    return subject.operators[0].type + " (on the CPU)" * subject.is_left_to_cpu
