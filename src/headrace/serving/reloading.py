"""Keeping one model at the newest of its versions that works."""

import logging
import time
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.conversion.sources import Source, find_source, read
from headrace.errors import ProgramError
from headrace.fluid.io.tables import tables_folder
from headrace.fluid.predictor.reading import read_files
from headrace.inference import Trained
from headrace.serving.batcher import Batcher
from headrace.serving.layout import has_versions, stamp_of, versions_in
from headrace.serving.metrics import Metrics, ModelMetrics
from headrace.serving.settings import Settings
from headrace.serving.version import Version
from headrace.tables.manifest import Manifest
from headrace.tables.table import Table

log = logging.getLogger(__package__)

_LONGEST_PAUSE_SECONDS = 1
"""Requests wait so long for a table's update, so that they see all of it or none. After that they go on beside it."""
_FIRST_RETRY_SECONDS = 60
"""It doubles each time. A version may fail for want of memory or of a network, though its files are sound."""


class _Failure(NamedTuple):
    stamp: Hashable
    message: str
    when: float
    delay: float

    def stands_for(self, stamp: Hashable) -> bool:
        return stamp == self.stamp and time.monotonic() < self.when + self.delay


class _StillChanging(Exception):
    pass


class Served:
    def __init__(self, name: str, paths: Sequence[Path], settings: Settings, metrics: Metrics) -> None:
        self.name = name
        self.batcher: Batcher | None = None
        """None until a version has loaded."""
        self._paths, self._settings, self._metrics = paths, settings, metrics
        self._loaded: tuple[str, Hashable] | None = None
        self._seen: dict[str, Hashable] = {}
        self._broken: dict[str, _Failure] = {}
        self._is_versioned = False

    def update(self, at_once: bool = False) -> bool:
        """Whether it tried to load something. Unless `at_once`, files must be as they were at the last call."""
        if self._is_versioned and not has_versions(self._paths[0]):
            return False
        versions, seen, has_tried = versions_in(self._paths), self._seen, False
        self._is_versioned = all(paths is not self._paths for paths in versions.values())
        self._seen, self._broken = {}, {name: each for name, each in self._broken.items() if name in versions}
        for name, paths in versions.items():
            stamp = self._seen[name] = stamp_of(paths)
            if (name, stamp) == self._loaded:
                break
            if name not in self._broken or not self._broken[name].stands_for(stamp):
                if not at_once and seen.get(name) != stamp:
                    break
                has_tried = True
                if self._try(name, paths, stamp):
                    break
            if self._loaded and name == self._loaded[0]:  # what is in memory is newer than any that remain
                break
        return has_tried

    def close(self) -> None:
        if self.batcher:
            self.batcher.close()
        self._metrics.forget(self.name)

    def _try(self, name: str, paths: Sequence[Path], stamp: Hashable) -> bool:
        """Whether to look no further."""
        try:
            version = self._load(name, paths, stamp)
        except Exception as error:
            if isinstance(error, _StillChanging) or stamp_of(paths) != stamp:
                return self.batcher is not None
            self._note_failure(name, stamp, error)
            return False
        self._broken.pop(name, None)
        self._loaded = name, stamp
        self._metrics.loads.labels(self.name, "loaded").inc()
        self._metrics.version.labels(self.name).set(int(name))
        manner = f"unbatched: {version.unbatched_because}" if version.unbatched_because else "batched"
        log.info("loaded %s version %s, %s", self.name, name, manner)
        if version.cold_because:
            log.warning("%s is not warmed up, since it rejects made-up inputs: %s", self.name, version.cold_because)
        return True

    def _note_failure(self, name: str, stamp: Hashable, error: Exception) -> None:
        if (last := self._broken.get(name)) and (last.stamp, last.message) == (stamp, str(error)):
            self._broken[name] = last._replace(when=time.monotonic(), delay=2 * last.delay)
            return
        self._broken[name] = _Failure(stamp, str(error), time.monotonic(), _FIRST_RETRY_SECONDS)
        self._metrics.loads.labels(self.name, "failed").inc()
        kept = f", so version {self.batcher.version.name} stays" if self.batcher else ""
        is_expected = isinstance(error, ProgramError | OSError | ImportError | MemoryError)
        log.error("cannot load %s version %s%s: %s", self.name, name, kept, error, exc_info=not is_expected)

    def _load(self, name: str, paths: Sequence[Path], stamp: Hashable) -> Version:
        """Tables that it shares with the old version change last, when nothing else can fail."""
        source, old = find_source(paths), self.batcher and self.batcher.version
        tables = _tables_to_keep(old, name, source) if old and source.format == "fluid" else {}
        trained = read_files(source.definition, _combined(source), tables) if tables else read(source)
        for note in trained.notes:
            log.warning("%s: %s", self.name, note)
        version = Version(name, source.format, trained, self._settings)
        if version.cold_because and old and not old.cold_because:
            raise ProgramError(f"it does not run: {version.cold_because}")
        if stamp_of(paths) != stamp:
            raise _StillChanging
        if self.batcher is None:
            self.batcher = Batcher(self.name, version, self._settings, ModelMetrics(self._metrics, self.name))
        elif tables:
            with self.batcher.paused(_LONGEST_PAUSE_SECONDS):
                trained.refresh_tables()
                self.batcher.version = version
        else:
            self.batcher.version = version
        return version


def _combined(source: Source) -> Path | None:
    return source.weights and source.weights.absolute()


def _tables_to_keep(old: Version, name: str, source: Source) -> dict[str, Table]:
    """Those that have been saved over in place, or whose save in another version goes on from theirs."""
    folder, kept = tables_folder(source.definition.parent, _combined(source)), {}
    for column, table in _tables_of(old.trained).items():
        if (folder / column).is_dir():
            saved = Manifest.read(folder / column)
            goes_on = table.copy_of is not None and table.copy_of[0] in [save.id for save in saved.saves]
            new, held = saved.columns[0], table.columns[column]
            if (goes_on or name == old.name) and (new.dtype, new.width) == (held.dtype, held.width):
                kept[column] = table
    return kept


def _tables_of(trained: Trained) -> dict[str, Table]:
    return {name: each.table for name, each in trained.scope.tensors.items() if isinstance(each.table, Table)}
