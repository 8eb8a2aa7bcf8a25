"""The models that a server has, kept up to date with their files."""

import gc
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from headrace.errors import Origin, ProgramError
from headrace.runtime.pages import return_freed_memory
from headrace.serving.layout import has_versions, models_in, named_folders
from headrace.serving.metrics import Metrics
from headrace.serving.reloading import Served
from headrace.serving.settings import Settings

log = logging.getLogger(__package__)

_FIRST_ATTEMPTS = 3
"""A model may be saved over while it is first read."""


class Repository:
    def __init__(self, paths: Sequence[Path], name: str | None, settings: Settings) -> None:
        self.metrics = Metrics()
        self.models: dict[str, Served] = {}
        """It is replaced, never changed, so any thread may read it."""
        self._paths, self._settings = paths, settings
        self._missing: set[str] = set()
        self._complaints: dict[str, str] = {}
        for path in (path for path in paths if not path.exists()):
            raise Origin(str(path)).error("there is no such file or folder")
        folders = models_in(paths)
        self._has_many = bool(folders) and name is None
        if folders and name is not None:
            if name not in folders:
                raise Origin(str(paths[0])).error(f"holds the models {list(folders)}, and none is named {name!r}")
            paths = [folders[name]]
        if not self._has_many:
            name = name or _own_name(paths[0])
            self.models = {name: Served(name, paths, settings, self.metrics)}

    def load(self) -> None:
        """Raises ProgramError if there is nothing to serve."""
        if self._has_many:
            self._find_models()
        for served in self.models.values():
            for _ in range(_FIRST_ATTEMPTS):
                if served.batcher is None:
                    served.update(at_once=True)
        if not any(served.batcher for served in self.models.values()):
            raise ProgramError("no model could be loaded")

    def watch(self, stopped: threading.Event) -> None:
        has_garbage = False
        while not stopped.wait(self._settings.poll_seconds):
            if has_garbage:  # by now, the last requests of an old version have most likely been answered
                gc.collect()
                return_freed_memory()
            has_garbage = self.update()

    def update(self) -> bool:
        """Whether anything was loaded or dropped."""
        before = self.models
        if self._has_many:
            with self._reporting(str(self._paths[0])):
                self._find_models()
        has_changed = before.keys() != self.models.keys()
        for served in self.models.values():
            with self._reporting(served.name):
                has_changed |= served.update()
        return has_changed

    def close(self) -> None:
        for served in self.models.values():
            served.close()

    def _find_models(self) -> None:
        """One goes when its folder is missing twice running. If all are, the disk is more likely to have gone."""
        folders, models = named_folders(self._paths[0]), dict(self.models)
        for name, folder in folders.items():
            if name not in models and has_versions(folder):
                models[name] = Served(name, [folder], self._settings, self.metrics)
        missing = models.keys() - folders.keys() if folders else set()
        removed = [models.pop(name) for name in missing & self._missing]
        self.models, self._missing = models, missing
        for served in removed:
            served.close()
            log.info("removed %s", served.name)

    @contextmanager
    def _reporting(self, subject: str) -> Iterator[None]:
        """A store that is out of reach stops nothing, and is reported once."""
        try:
            yield
        except Exception as error:
            if self._complaints.get(subject) != str(error):
                log.error("cannot look for changes to %s: %s", subject, error)
            self._complaints[subject] = str(error)
        else:
            self._complaints.pop(subject, None)


def _own_name(path: Path) -> str:
    whole = path.absolute() if path.name not in ("", "..") else path.resolve()
    if whole.is_dir():
        return whole.name or "model"
    return whole.parent.name if whole.name == "__model__" else whole.stem
