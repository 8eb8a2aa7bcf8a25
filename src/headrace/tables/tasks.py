"""What each shard of a table does by itself. Arguments and results are JSON, so a server can do it for a trainer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from headrace.errors import user_line
from headrace.files import as_path
from headrace.runtime.scope import Array
from headrace.sealed import Damaged, read_sealed, write_sealed
from headrace.tables.columns import Column
from headrace.tables.manifest import KINDS, Manifest, Part, Save, file_name
from headrace.tables.probing import PAYLOAD
from headrace.tables.records import PIECE_BYTES, WORD, Records, ages_of, ids_of
from headrace.tables.table import Table, places_of

_REMEMBERED_SAVES = 1000
_TALLEST_MATRIX = 2**27
_FILE_BYTES = 1 << 30


class Remote(Protocol):
    """A table whose shards are elsewhere."""

    @property
    def name(self) -> str: ...

    def read(self, ids: Array, names: Sequence[str]) -> list[Array]: ...

    def ask(self, task: str, arguments: Mapping[str, Any]) -> list[Any]: ...


AnyTable = Table | Remote


def on_each_shard(table: AnyTable, task: Callable[..., Any], **arguments: Any) -> list[Any]:
    return [task(table, **arguments)] if isinstance(table, Table) else table.ask(task.__name__, arguments)


def columns_of(table: AnyTable) -> list[Column]:
    return [Column(**each) for each in on_each_shard(table, describe)[0]["columns"]]


def as_matrix(table: AnyTable, name: str) -> Array:
    """A column as the tensor that was declared, unless that would leave rows out."""
    shards = on_each_shard(table, describe)
    [height] = [column["height"] for column in shards[0]["columns"] if column["name"] == name]
    if height > _TALLEST_MATRIX or any(not 0 <= end < height for shard in shards for end in shard["span"] or ()):
        reason = f"has ids outside [0, {height})" if height <= _TALLEST_MATRIX else f"is declared with {height} rows"
        raise user_line().error(f"the growing table {name} {reason}", "read it with fluid.tables.GrowingTable")
    return np.ascontiguousarray(table.read(np.arange(height), [name])[0])


def describe(table: Table) -> dict[str, Any]:
    with table.lock:
        return {
            "rows": len(table.rows),
            "bytes": table.rows.bytes + table.waiting.bytes,
            "span": table.span,
            "columns": [*map(asdict, table.columns.values())],
            "policy": asdict(table.policy),
            "history": dict(table.saved_at),
        }


def evict(table: Table, idle_steps: int) -> int:
    return table.evict(idle_steps)


def write(table: Table, folder: str, save: str, names: list[str], has_counts: bool, after: str | None) -> Any:
    """Its files of a save: with all its rows, or with those that have changed since the save `after`."""
    with table.lock:
        since = None if after is None else table.saved_at[after]
        chosen = np.r_[(slice(0, PAYLOAD), *map(table.words_of, names))]

        def changed(records: Records) -> Iterator[Array]:
            for piece in records.pieces():
                yield piece if since is None else piece[ages_of(piece, table.step) < table.step - since]

        is_all = np.array_equal(chosen, np.arange(table.rows.width))
        pieces = {"rows": (piece if is_all else piece.take(chosen, 1) for piece in changed(table.rows))}
        pieces["counts"] = (piece[piece[:, PAYLOAD] != 0] for piece in (changed(table.waiting) if has_counts else ()))
        (path := as_path(folder)).mkdir(parents=True, exist_ok=True)
        files = {
            kind: [write_sealed(path / file_name(save, table.shard, n, kind), x) for n, x in enumerate(_in_files(each))]
            for kind, each in pieces.items()
        }
        table.saved_at = dict([*table.saved_at.items(), (save, table.step)][-_REMEMBERED_SAVES:])
        return asdict(Part(table.shard, table.step, table.evicted_until, files))


def _in_files(pieces: Iterator[Array]) -> Iterator[Iterator[memoryview]]:
    """An upload needs room for a whole file, so those are kept small."""

    def one_file(piece: Array | None) -> Iterator[memoryview]:
        room = _FILE_BYTES
        while piece is not None:
            yield piece.ravel().data
            room -= piece.nbytes
            piece = next(pieces, None) if room > 0 else None

    return (one_file(first) for first in pieces if len(first))


def check(table: Table, folder: str, names: list[str]) -> None:
    """Read all that `load` would, and raise Damaged if any of it is."""
    manifest = Manifest.read(as_path(folder))
    for save in _unapplied(table, manifest, names):
        for kind in KINDS:
            for _ in _records(table, as_path(folder), manifest, save, kind):
                pass


def load(table: Table, folder: str, names: list[str]) -> None:
    """Take those columns. The old rows go first, unless they hold other columns, so `check` should have passed.

    A table that is a copy of an earlier save in the folder takes only the changes, and can be read meanwhile.
    """
    manifest = Manifest.read(path := as_path(folder))
    saves = _unapplied(table, manifest, names)
    is_full, keeps_columns = len(saves) == len(manifest.saves), not table.columns.keys() <= set(names)
    with table.lock if is_full else nullcontext():
        before, counts = copy(table) if is_full and keeps_columns else table, table.waiting
        if is_full:
            table.clear(list((table.columns | {x.name: x for x in manifest.columns if x.name in names}).values()))
            for piece in () if manifest.has_counts else counts.pieces():
                table.waiting.append(ids_of(piece), piece[:, PAYLOAD:], manifest.saves[-1].step)
        for save in saves:
            _apply(table, path, manifest, save, names, before)
            table.copy_of = save.id, frozenset(names)
        is_as_saved = not keeps_columns and (manifest.has_counts or not len(table.waiting))
        table.saved_at = manifest.history | {manifest.saves[-1].id: table.step} if is_as_saved else {}


def _unapplied(table: Table, manifest: Manifest, names: Sequence[str]) -> list[Save]:
    copies = [(save.id, frozenset(names)) for save in manifest.saves]
    return manifest.saves[copies.index(table.copy_of) + 1 :] if table.copy_of in copies else manifest.saves


def _apply(table: Table, folder: Path, manifest: Manifest, save: Save, names: Sequence[str], before: Table) -> None:
    """Asynchronous servers may have been a few steps apart. No row that any of them had is evicted."""
    table.step, table.copy_of = save.step, None
    places, columns = places_of(manifest.columns), list(table.columns.values())
    is_alike = columns == manifest.columns and len(names) == len(columns)
    if save is manifest.saves[0]:
        size = sum(x["bytes"] for part in save.parts for x in part.files["rows"]) // _record_bytes(manifest, "rows")
        table.rows.reserve(size // table.shard.total)
        table.evicted_until = min(part.evicted_until for part in save.parts)
    for records in _records(table, folder, manifest, save, "rows"):
        if not is_alike:
            given = {name: records[:, places[name]] for name in names}
            if others := [name for name in table.columns if name not in names]:
                given |= {name: x.view(WORD) for name, x in zip(others, before.read(ids_of(records), others))}
            records = np.hstack([records[:, :PAYLOAD], *(given[column.name] for column in columns)])
        table.put_rows(records)
    for records in _records(table, folder, manifest, save, "counts"):
        table.waiting.put(records)
    table.evict(table.step - min(part.evicted_until for part in save.parts))


def _record_bytes(manifest: Manifest, kind: str) -> int:
    return (PAYLOAD + (sum(column.words for column in manifest.columns) if kind == "rows" else 1)) * WORD.itemsize


def _records(table: Table, folder: Path, manifest: Manifest, save: Save, kind: str) -> Iterator[Array]:
    """Those of this shard, from the files that can hold any."""
    size = _record_bytes(manifest, kind)
    parts = [part for part in save.parts if part.shard.overlaps(table.shard)]
    for name, seal in (each for part in parts for each in save.files(part, kind).items()):
        if seal["bytes"] % size:
            raise Damaged(folder / name, f"its length is no multiple of {size} bytes")
        for piece in read_sealed(folder / name, seal, max(PIECE_BYTES // size, 1) * size):
            records = np.frombuffer(piece, WORD).reshape(-1, size // WORD.itemsize)
            is_own = table.shard.total in (1, len(save.parts))
            yield records if is_own else records[table.shard.positions_in(ids_of(records))]


TASKS: dict[str, Callable[..., Any]] = {task.__name__: task for task in (describe, evict, write, check, load)}
