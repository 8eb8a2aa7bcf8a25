"""A growing table, or one server's shard of it."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from headrace.errors import user_line
from headrace.runtime.scope import Array
from headrace.runtime.sharding import Shard
from headrace.tables.columns import Column
from headrace.tables.probing import ABSENT, PAYLOAD, WORD_MASK
from headrace.tables.records import PIECE_BYTES, WORD, Records, ids_of

_MOST_STEPS = 2**31 - 1


@dataclass(frozen=True)
class Policy:
    min_count: int = 1
    """An id gets a row in the step that is the `min_count`th to bring it a gradient."""
    evict_after: int = 0
    """Unless it is 0: every so many steps, the rows and counts that none of those steps touched are dropped."""

    def __post_init__(self) -> None:
        whole_number("min_count", self.min_count, least=1)
        whole_number("evict_after", self.evict_after, least=0)


def whole_number(name: str, number: int, least: int) -> int:
    if not (isinstance(number, Integral) and least <= number <= _MOST_STEPS):
        raise user_line().error(f"{name} must be a whole number from {least} to {_MOST_STEPS}, got {number!r}")
    return int(number)


class Table:
    """Reading changes nothing: an id without a row gives its first values. Any number of threads may use it."""

    def __init__(self, column: Column, policy: Policy | None = None, shard: Shard | None = None) -> None:
        self.name, self.policy, self.shard = column.name, policy or Policy(), shard or Shard()
        self.lock = threading.RLock()
        self.clear([column])

    def clear(self, columns: Sequence[Column]) -> None:
        """Start again, with those columns."""
        with self.lock:
            self._folder = Path(folder).absolute() if (folder := os.environ.get("HEADRACE_TABLE_DIR")) else None
            self._lay_out(columns, Records(sum(column.words for column in columns), self._folder))
            self.waiting = Records(1, self._folder)
            """The count of each id that has no row yet. It is 0 for one that has got its row since."""
            self._admitted = 0
            self.step = self.evicted_until = 0
            """How many updates it has had, and the latest whose rows have been evicted."""
            self.span: tuple[int, int] | None = None
            """The least and greatest id that has ever had a row."""
            self.saved_at: dict[str, int] = {}
            """The step of each recent save in its history."""
            self.copy_of: tuple[str, frozenset[str]] | None = None
            """The save and columns that it loaded, until it is changed."""

    def add_column(self, column: Column) -> None:
        """Or give one of that name its first values again. Any rows are copied, which for a moment doubles them."""
        with self.lock:
            columns = list((self.columns | {column.name: column}).values())
            wider = Records(sum(each.words for each in columns), self._folder)
            for piece in self.rows.pieces():
                kept = {name: piece[:, self.words_of(name)] for name in self.columns if name != column.name}
                wider.put(np.hstack([piece[:, :PAYLOAD], completed(columns, ids_of(piece), kept)]))
            self._lay_out(columns, wider)
            self.saved_at, self.copy_of = {}, None

    def words_of(self, name: str) -> slice:
        """Where a column lies in a record."""
        return self._places[name]

    def read(self, ids: Array, names: Sequence[str]) -> list[Array]:
        """For a vector of int64, the rows of each of those columns."""
        with self.lock:
            columns, places = [self.columns[name] for name in names], [self._places[name] for name in names]
            start = min(place.start for place in places)
            rows, words = self.rows.fetch(ids, start, max(place.stop for place in places) - start)
        results = [words[:, at.start - start : at.stop - start].view(each.dtype) for each, at in zip(columns, places)]
        if len(absent := np.flatnonzero(rows == ABSENT)):
            for column, result in zip(columns, results):
                result[absent] = column.first_values(ids.take(absent))
        return results

    def update(self, ids: Array, values: Mapping[str, Array]) -> None:
        """One step of training, which sets some columns for distinct ids."""
        with self.lock:
            self._write(ids, values, self.policy.min_count)
            if self.policy.evict_after and self.step % self.policy.evict_after == 0:
                self.evict(self.policy.evict_after)

    def fill(self, name: str, matrix: Array) -> None:
        """Set a column for the ids 0, 1 and so on, of which it keeps its shard's."""
        count = max(PIECE_BYTES // max(matrix[:1].nbytes, 1), 1)
        with self.lock:
            for start in range(0, len(matrix), count):
                ids = np.arange(start, min(start + count, len(matrix)))
                ids = ids[self.shard.positions_in(ids)]
                self._write(ids, {name: matrix[ids].astype(self.columns[name].dtype, copy=False)}, min_count=1)

    def evict(self, idle_steps: int) -> int:
        """Drop the rows and counts that none of the last so many steps has touched. Returns how many rows."""
        with self.lock:
            before = len(self.rows)
            if self.step - idle_steps > self.evicted_until:
                self.evicted_until, self.copy_of = self.step - idle_steps, None
                self.rows.keep_younger(self.step, idle_steps)
                self._sweep_waiting(idle_steps)
            return before - len(self.rows)

    def put_rows(self, records: Array) -> None:
        """Whole records, as they were saved."""
        with self.lock:
            self.rows.put(records)
            self._note_rows_for(ids_of(records))

    def _lay_out(self, columns: Sequence[Column], rows: Records) -> None:
        self.columns, self.rows, self._places = {each.name: each for each in columns}, rows, places_of(columns)

    def _write(self, ids: Array, values: Mapping[str, Array], min_count: int) -> None:
        self.step, self.copy_of = self.step + 1, None
        rows = self.rows.find(ids)
        new = np.flatnonzero(rows == ABSENT)
        if min_count > 1 and len(new):
            new = new[self._counted(ids[new]) >= min_count]
        if len(new):
            given = {name: each.take(new, 0).view(WORD) for name, each in values.items()}
            self.rows.append(ids[new], completed(list(self.columns.values()), ids[new], given), self.step)
            self._note_rows_for(ids[new])
        for name, each in values.items():
            self.rows.store(rows, self._places[name].start, each, self.step)

    def _counted(self, ids: Array) -> Array:
        rows, counts = self.waiting.fetch(ids, PAYLOAD, 1)
        new = np.flatnonzero(rows == ABSENT)
        counts[new] = 0
        counts += 1
        self.waiting.store(rows, PAYLOAD, counts, self.step)
        self.waiting.append(ids[new], counts[new], self.step)
        return counts[:, 0]

    def _note_rows_for(self, ids: Array) -> None:
        if len(ids):
            ends = (int(ids.min()), int(ids.max()), *(self.span or ()))
            self.span = min(ends), max(ends)
        if len(self.waiting):
            rows = self.waiting.find(ids)
            self.waiting.store(rows, PAYLOAD, np.zeros((len(ids), 1), WORD), self.step)
            self._admitted += int(np.count_nonzero(rows != ABSENT))
            if 4 * self._admitted > len(self.waiting):
                self._sweep_waiting(WORD_MASK + 1)

    def _sweep_waiting(self, idle_steps: int) -> None:
        self.waiting.keep_younger(self.step, idle_steps, needs_payload=True)
        self._admitted = 0


def places_of(columns: Sequence[Column]) -> dict[str, slice]:
    ends = np.cumsum([column.words for column in columns]).tolist()
    return {each.name: slice(PAYLOAD + end - each.words, PAYLOAD + end) for each, end in zip(columns, ends)}


def completed(columns: Sequence[Column], ids: Array, given: Mapping[str, Array]) -> Array:
    """The payloads of records: the words that are `given`, and the first values of the other columns."""
    return np.hstack(
        [given[each.name] if each.name in given else each.first_values(ids).view(WORD) for each in columns]
    )
