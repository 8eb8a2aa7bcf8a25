"""Saving a whole table. Its shards write new files side by side, and a new manifest then makes those count."""

import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.errors import Origin, user_line
from headrace.files import is_draft
from headrace.sealed import Damaged
from headrace.tables import tasks
from headrace.tables.columns import Column
from headrace.tables.manifest import FILE_NAMES, MANIFEST, Manifest, Part, Save
from headrace.tables.table import Policy, Table
from headrace.tables.tasks import AnyTable, on_each_shard

_LONGEST_SAVE_SECONDS = 24 * 3600


@contextmanager
def saving(
    table: AnyTable, folder: Path, names: Collection[str], has_counts: bool = True, only_changes: bool = False
) -> Iterator[bytes]:
    """Gives the manifest, for the block to write as MANIFEST. Afterwards, the files that it replaced are removed.

    Columns that the folder has already are saved too, so that saving a model does not drop its optimizer's state.
    With `only_changes`, it adds to what the folder holds, if that is an earlier state of this very table.
    """
    if isinstance(table, Table) and table.shard.total > 1:
        raise user_line().error(f"a server holds only a shard of {table.name}", "save the table from a trainer")
    shards = on_each_shard(table, tasks.describe)
    if earlier := _manifest_in(folder):
        names, has_counts = {*names, *(column.name for column in earlier.columns)}, has_counts or earlier.has_counts
    columns = [Column(**each) for each in shards[0]["columns"] if each["name"] in names]
    common = [save for save in shards[0]["history"] if all(save in shard["history"] for shard in shards)]
    can_add = only_changes and earlier and (earlier.columns, earlier.has_counts) == (columns, has_counts)
    saves = earlier.saves if earlier and can_add and earlier.saves[-1].id in common else []
    ended = {own := f"{int(time.time()):08x}{secrets.token_hex(4)}"}
    new = {"save": own, "after": saves[-1].id if saves else None, "has_counts": has_counts}
    try:
        parts = on_each_shard(table, tasks.write, folder=str(folder.absolute()), names=[x.name for x in columns], **new)
        save = Save(own, [Part.parse(**part) for part in parts])
        for name in (name for name in save.file_names if not (folder / name).exists()):
            hint = "save to a folder that all the machines share, or to a URL"
            raise Origin(str(folder)).error(f"a server has written {name}, but this process cannot see it", hint)
        history = {each: min(shard["history"][each] for shard in shards) for each in common}
        ended.update(each.id for each in _saves_in(folder))
        yield Manifest(columns, Policy(**shards[0]["policy"]), has_counts, [*saves, save], history).encode()
    finally:
        with suppress(OSError):
            _remove_unlisted(folder, ended)


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return Manifest.read(folder)
    except Damaged:
        return None


def _saves_in(folder: Path) -> list[Save]:
    return manifest.saves if (manifest := _manifest_in(folder)) else []


def _remove_unlisted(folder: Path, ended: Collection[str]) -> None:
    """Those of the `ended` saves, and what killed processes left long ago. Another rank may be writing others."""
    listed = {save.id for save in _saves_in(folder)}
    if not listed and (folder / MANIFEST).exists():  # a damaged one may yet be mended
        return
    long_ago = time.time() - _LONGEST_SAVE_SECONDS
    for path in folder.iterdir():
        if FILE_NAMES.fullmatch(path.name):
            save = path.name.partition("-")[0]
            if save not in listed and (save in ended or int(save[:8], 16) < long_ago):
                path.unlink(missing_ok=True)
        elif is_draft(path) and 0 < path.stat().st_mtime < long_ago:
            path.unlink(missing_ok=True)
