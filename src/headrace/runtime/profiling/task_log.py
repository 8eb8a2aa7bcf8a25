"""The memory in which the native runner notes each task, and what can be read from it."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from headrace.runtime.costs import Cost, slots_in, value_of
from headrace.runtime.plan import Header, Jump, Launch, Wave, launch_positions
from headrace.runtime.profiling.rows import Operator, Row, Work, title
from headrace.runtime.scope import Array, address_of

ROWS = 1 << 15
"""How many tasks a log holds before it must be read, unless one wave has more."""


class _Word(IntEnum):
    """A log's header, which the slots to copy follow. `runner.ll` has the same layout, here and for a row."""

    USED = 0
    CAPACITY = 1
    WANTED = 2
    WAVE = 3
    CLOCK = 4
    ROWS = 5
    SLOTS = 6


_LAUNCH, _WAVE, _THREAD, _START, _END, _FIRST_SLOT = range(6)
_ARENA_SLOTS = (Header.ARENA, Header.ARENA_BYTES, Header.ARENA_END, Header.SHORTFALL)


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


@dataclass(frozen=True, eq=False)
class Listing:
    """A plan's code as it was loaded, and the operators of the program that is running it."""

    code: Sequence[Wave | Jump]
    address: int
    operators: Sequence[Operator]

    @cached_property
    def launches(self) -> dict[int, tuple[Work, Cost]]:
        """By address."""
        return {
            self.address + 8 * position: (self._work(launch), launch.cost)
            for position, launch in launch_positions(self.code)
        }

    def _work(self, launch: Launch) -> Work:
        is_left_to_cpu = launch.needs is not None and not launch.needs.items
        return Work(launch.cost.kernel, tuple(self.operators[at] for at in launch.cost.operators), is_left_to_cpu)

    @cached_property
    def slots(self) -> list[int]:
        """Those from which costs and the size of the arena follow."""
        formulas = (each for _, cost in self.launches.values() for each in (cost.flops, cost.bytes))
        return sorted({*map(int, _ARENA_SLOTS), *(slot for each in formulas for slot in slots_in(each))})


class TaskLog:
    """One call at a time appends to it. Meanwhile what earlier calls wrote can be read."""

    def __init__(self, listing: Listing) -> None:
        self.listing, self.is_lent = listing, False
        self._header = np.array([0] * len(_Word) + listing.slots, np.int64)
        self._header[[_Word.CLOCK, _Word.SLOTS]] = time.CLOCK_MONOTONIC, len(listing.slots)
        self.address = address_of(self._header)
        self.renew()

    @property
    def is_full(self) -> bool:
        return bool(self._header[_Word.WANTED])

    def renew(self) -> None:
        """Empty it, with room for the wave that did not fit."""
        capacity = max(ROWS, int(self._header[_Word.WANTED]))
        self._rows = np.empty((capacity, _FIRST_SLOT + len(self.listing.slots)), np.int64)
        self._header[[_Word.USED, _Word.WANTED, _Word.CAPACITY, _Word.ROWS]] = 0, 0, capacity, address_of(self._rows)
        self._read = self._complete = 0

    def append(self, position: int, start: int, words: Sequence[int]) -> None:
        """As the native runner would, for a launch that has just ended and was a wave by itself."""
        used = int(self._header[_Word.USED])
        slots = (words[slot] for slot in self.listing.slots)
        self._rows[used] = self.listing.address + 8 * position, used, threading.get_ident(), start, now(), *slots
        self._header[[_Word.USED, _Word.WANTED]] = used + 1, used + 1 == len(self._rows)

    def take_back(self) -> None:
        self._complete, self.is_lent = int(self._header[_Word.USED]), False

    def read(self) -> "Tasks | None":
        """Those that have not been read yet."""
        rows, self._read = self._rows[self._read : self._complete], self._complete
        return Tasks(self.listing, rows) if len(rows) else None


@dataclass(frozen=True, eq=False)
class Tasks:
    """Those of some whole waves."""

    listing: Listing
    rows: Array

    def _slots(self, rows: Array) -> dict[int, Array]:
        return dict(zip(self.listing.slots, rows.T[_FIRST_SLOT:]))

    @cached_property
    def arena_bytes(self) -> int:
        """The most in use. A setup kernel that allocates leaves what is still free as a negative shortfall."""
        start, fixed, end, shortfall = map(self._slots(self.rows).__getitem__, _ARENA_SLOTS)
        return int(np.where(shortfall < 0, end - start + shortfall, fixed).max())

    @cached_property
    def _seconds(self) -> Array:
        """A wave's time on the clock is shared out among its tasks, by how long each took."""
        start, end, waves = self.rows[:, _START], self.rows[:, _END], self.rows[:, _WAVE]
        _, first, wave = np.unique(waves, return_index=True, return_inverse=True)
        elapsed = np.maximum.reduceat(end, first) - np.minimum.reduceat(start, first)
        taken = np.maximum(end - start, 1)
        return np.asarray(taken * (elapsed / np.add.reduceat(taken, first))[wave] / 1e9)

    @cached_property
    def totals(self) -> list[tuple[Work, Row]]:
        order = np.argsort(self.rows[:, _LAUNCH], kind="stable")
        _, cuts = np.unique(self.rows[order, _LAUNCH], return_index=True)
        return [self._total(self.rows[chosen], self._seconds[chosen]) for chosen in np.split(order, cuts[1:])]

    def _total(self, rows: Array, shares: Array) -> tuple[Work, Row]:
        """Of one launch, which ran once in each wave among `rows`."""
        work, cost = self.listing.launches[rows[0, _LAUNCH]]
        _, calls = np.unique(rows[:, _WAVE], return_index=True)
        seconds, slots = np.add.reduceat(shares, calls).tolist(), self._slots(rows[calls])
        flops, size = (int(np.broadcast_to(value_of(x, slots), len(calls)).sum()) for x in (cost.flops, cost.bytes))
        began = int(rows[0, _START])
        return work, Row(title(work), len(calls), sum(seconds), min(seconds), max(seconds), began, flops, size)

    def events(self, before: float) -> Iterator[tuple[int, int, int, Work]]:
        """The start, end, thread and work of those that began in time."""
        chosen = self.rows[self.rows[:, _START] < before][:, [_START, _END, _THREAD, _LAUNCH]]
        return ((start, end, thread, self.listing.launches[at][0]) for start, end, thread, at in chosen.tolist())
