"""A compiled step, as data.

Each call has a frame, an array of 64-bit words in which launches find their arguments by slot:

    the header | run-time sizes | addresses of the inputs, results and constants | what the setup kernel computes

The setup kernel takes the frame as its one argument. It fails if the sizes are not ones that the plan serves, and
otherwise fills in task counts, the shapes of results and the addresses of temporaries. What depends on data
is filled in by further setup kernels, which are launches like any other.
"""

import marshal
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

from headrace.runtime.costs import Cost
from headrace.runtime.host import Request

SCRATCH_BYTES = 8 << 20
"""The memory that each thread lends to the task it is running."""

WALK = "headrace_walk"
"""The runner's own kernel, each of whose tasks runs a stretch of the plan."""

WHOLE_HEAP = -1


class Header(IntEnum):
    """The first slots of a frame. The runner reads the first four, and LOG."""

    POSITION = 0
    CODE = 1
    SCRATCH = 2
    POOL = 3
    FRAME = 4
    ARENA = 5
    ARENA_BYTES = 6
    HEAP = 7
    SHORTFALL = 8
    """If positive after a failure, the arena lacked at least this many bytes."""
    LASTING = 9
    """The address of what is kept from call to call, such as packed weights."""
    STALE = 10
    """Nonzero if that must be computed again."""
    LOG = 11
    """Zero, or where to note each task. Workers read it, so it keeps off the cache line of POSITION."""
    ARENA_END = 12
    REQUEST = 13
    """If positive after a failure, the step waits for Python to serve that request, counting from 1."""


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    PAUSED = 2


class Needs(NamedTuple):
    """What a launch takes where the processor and a GPU each have their own memory."""

    items: int
    """In each task, or none if it runs on the processor."""
    can_fail: bool
    buffers: tuple[tuple[int, int, bool], ...]
    """For each argument that is one: the slot of its size or WHOLE_HEAP, its bytes for each, and if it is written."""


class Launch(NamedTuple):
    kernel: str
    tasks: int
    arguments: tuple[int, ...]
    cost: Cost
    needs: Needs | None = None


class Wave(NamedTuple):
    """Launches that may run side by side."""

    worth_sharing: int
    launches: tuple[Launch, ...]
    changes_inputs: bool


class Jump(NamedTuple):
    """To the instruction numbered `target`, if the slot `unless` holds zero."""

    unless: int
    target: int


class Result(NamedTuple):
    label: Any
    dtype: str
    shape: tuple[int, ...]
    address: int | None
    """Given if the shape depends on the data, so that the result is left in the arena."""


class Plan(NamedTuple):
    """Every integer in a wave, launch or result is a slot."""

    objects: dict[str, bytes]
    setup: str
    frame_length: int
    lasting_bytes: tuple[int, int]
    """In all, and those at its start that are still needed once it has been computed."""
    code: tuple[Wave | Jump, ...]
    results: tuple[Result, ...]
    constants: tuple[bytes, ...]
    requests: tuple[Request, ...]
    steady: tuple[int, ...]
    """The positions of the inputs that what lasts follows from."""
    overwritten: tuple[int, ...]
    """Those of the inputs that it changes."""


def flatten(plan: Plan) -> bytes:
    def launch(x: Launch) -> tuple[Any, ...]:
        return *x[:3], tuple(x.cost), x.needs and tuple(x.needs)

    code = [
        (each[0], [*map(launch, each.launches)], each[2]) if isinstance(each, Wave) else tuple(each)
        for each in plan.code
    ]
    results, requests = ([*map(tuple, each)] for each in (plan.results, plan.requests))
    return marshal.dumps((*plan[:4], code, results, plan.constants, requests, plan.steady, plan.overwritten))


def restore(data: bytes) -> Plan:
    objects, setup, frame_length, lasting_bytes, code, results, constants, requests, *positions = marshal.loads(data)

    def launch(fields: tuple[Any, ...]) -> Launch:
        return Launch._make((*fields[:3], Cost(*fields[3]), fields[4] and Needs(*fields[4])))

    code = [Jump(*each) if len(each) == 2 else Wave(each[0], tuple(map(launch, each[1])), each[2]) for each in code]
    results, requests = tuple(map(Result._make, results)), tuple(map(Request._make, requests))
    return Plan(objects, setup, frame_length, lasting_bytes, tuple(code), results, constants, requests, *positions)


def encode(code: Sequence[Wave | Jump], addresses: Mapping[str, Any]) -> list[list[Any]]:
    """The words that the runner reads for each instruction, and last for the end."""

    def words(each: Wave | Jump) -> list[Any]:
        if isinstance(each, Jump):
            return [-1, each.unless, each.target]
        launches = [
            word for x in each.launches for word in (addresses[x.kernel], x.tasks, len(x.arguments), *x.arguments)
        ]
        return [2 + len(launches), each.worth_sharing, *launches]

    encoded = [*map(words, code), [0]]
    positions = positions_of(code)
    return [[*each[:2], positions[each[2]]] if each[0] < 0 else each for each in encoded]


def positions_of(code: Sequence[Wave | Jump]) -> list[int]:
    """Where `encode` puts each instruction, and last the end."""
    lengths = (3 if isinstance(each, Jump) else 2 + sum(3 + len(x.arguments) for x in each.launches) for each in code)
    return list(accumulate(lengths, initial=0))


def launch_positions(code: Sequence[Wave | Jump]) -> Iterator[tuple[int, Launch]]:
    """Where `encode` puts each launch."""
    for each, start in zip(code, positions_of(code)):
        position = start + 2
        for launch in () if isinstance(each, Jump) else each.launches:
            yield position, launch
            position += 3 + len(launch.arguments)
