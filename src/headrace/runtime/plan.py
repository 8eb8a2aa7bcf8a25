"""A compiled step, as data.

Each call has a frame, an array of 64-bit words in which launches find their arguments by slot:

    the header | run-time sizes | addresses of the inputs, results and constants | what the setup kernel computes

The setup kernel takes the frame as its one argument. It fails if the sizes are not ones that the plan serves, and
otherwise fills in task counts, the shapes of results and the addresses of temporaries.
"""

import marshal
from enum import IntEnum
from typing import NamedTuple

SCRATCH_BYTES = 2 << 20
"""The memory that each thread lends to the task it is running."""


class Header(IntEnum):
    """The first slots of a frame. The runner reads the first four."""

    POSITION = 0
    CODE = 1
    SCRATCH = 2
    POOL = 3
    FRAME = 4
    ARENA = 5
    ARENA_BYTES = 6


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    PAUSED = 2


class Launch(NamedTuple):
    kernel: str
    tasks: int
    arguments: tuple[int, ...]


class Wave(NamedTuple):
    """Launches that may run side by side."""

    worth_sharing: int
    launches: tuple[Launch, ...]
    changes_inputs: bool


class Result(NamedTuple):
    label: str
    dtype: str
    shape: tuple[int, ...]


class Plan(NamedTuple):
    """Every integer in a wave, launch or result is a slot."""

    objects: dict[str, bytes]
    setup: str
    frame_length: int
    waves: tuple[Wave, ...]
    results: tuple[Result, ...]
    constants: tuple[bytes, ...]


def flatten(plan: Plan) -> bytes:
    waves = [(slot, [tuple(launch) for launch in launches], changes) for slot, launches, changes in plan.waves]
    return marshal.dumps((*plan[:3], waves, [tuple(result) for result in plan.results], plan.constants))


def restore(data: bytes) -> Plan:
    objects, setup, frame_length, waves, results, constants = marshal.loads(data)
    waves = tuple(Wave(slot, tuple(map(Launch._make, launches)), changes) for slot, launches, changes in waves)
    return Plan(objects, setup, frame_length, waves, tuple(map(Result._make, results)), constants)
