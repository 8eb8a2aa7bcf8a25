"""A graph once it has become kernels, and before they have been compiled or given addresses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from headrace.graph.facts import SizeCheck
from headrace.graph.host import HostCall
from headrace.kernels.expressions import Buffer
from headrace.kernels.statements import Kernel
from headrace.sizes import Shape, Size, Symbol

Launchable: TypeAlias = "Kernel | Repetition | HostWork"


@dataclass(frozen=True)
class Measure:
    buffer: Buffer
    wave: int
    """The first before which the size can be read."""


@dataclass
class Section:
    """A whole step, or the body of a loop."""

    waves: list[list[Launchable]]
    inputs: list[Buffer]
    outputs: list[Buffer]
    measures: dict[Symbol, Measure]
    checks: Sequence[SizeCheck]
    kept: set[Buffer]
    """Buffers that go on the heap."""
    aliases: dict[Buffer, Buffer] = field(default_factory=dict)
    """Buffers that are written over inputs."""
    prelude: list[Kernel] = field(default_factory=list)
    """For a loop: kernels that run once, before it."""
    overwritable: dict[Buffer, list[Buffer]] = field(default_factory=dict)
    """The buffers that each may be written over, if they are temporaries that nothing else still needs."""

    def buffers(self) -> Iterator[Buffer]:
        """All that it uses, in its loops too."""
        for launch in (launch for wave in self.waves for launch in wave):
            yield from buffers_of(launch)
            yield from launch.body.buffers() if isinstance(launch, Repetition) else ()


@dataclass(frozen=True)
class Carried:
    first: Buffer
    current: Buffer
    following: Buffer
    last: Buffer


@dataclass(frozen=True)
class Stacked:
    whole: Buffer
    part: Buffer
    start: Size
    """In elements."""


@dataclass(frozen=True, eq=False)
class Repetition:
    """A loop. The first carried value is its flag."""

    body: Section
    carried: Sequence[Carried]
    stacked: Sequence[Stacked]
    shared: Sequence[Buffer]
    """What the body reads from outside."""
    is_self_contained: bool
    """Whether it is a scan of plain kernels that leaves only its stacked outputs, and so can run beside another."""

    work: Size = 0

    @cached_property
    def arguments(self) -> tuple[Buffer, ...]:
        return (*self.shared, *(each.first for each in self.carried), *(each.whole for each in self.stacked))


@dataclass(frozen=True, eq=False)
class HostWork:
    """A call of Python, on whole tensors."""

    call: HostCall
    inputs: Sequence[tuple[Buffer, Shape]]
    outputs: Sequence[tuple[Buffer, Shape]]
    work: Size = 0

    @property
    def arguments(self) -> tuple[Buffer, ...]:
        return tuple(buffer for buffer, _ in [*self.inputs, *self.outputs])


def buffers_of(launch: Launchable) -> list[Buffer]:
    return [argument for argument in launch.arguments if isinstance(argument, Buffer)]
