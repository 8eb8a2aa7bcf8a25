"""Where models and their versions lie, and whether their files have changed."""

import os
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import cast

from headrace.conversion.sources import Source, find_source
from headrace.errors import ProgramError
from headrace.fluid.io.tables import tables_folder
from headrace.program.folders import read_program, variable_files
from headrace.tables.manifest import MANIFEST, Manifest
from headrace.urls import Url

_ONLY_VERSION = "1"
_MARKS_OF_CHANGE = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "created")


def models_in(paths: Sequence[Path]) -> dict[str, Path] | None:
    """The folders NAME of a folder of NAME/VERSION/. None if `paths` are those of one model."""
    if len(paths) > 1 or not paths[0].is_dir() or _holds_a_model(paths[0]):
        return None
    models = {name: folder for name, folder in named_folders(paths[0]).items() if has_versions(folder)}
    is_one_model = any(map(_holds_a_model, _numbered(paths[0]).values())) or (_numbered(paths[0]) and not models)
    return None if is_one_model else models


def versions_in(paths: Sequence[Path]) -> dict[str, Sequence[Path]]:
    """Newest first."""
    numbered = _numbered(paths[0]) if len(paths) == 1 and paths[0].is_dir() else {}
    if not numbered or _holds_a_model(paths[0]):
        return {_ONLY_VERSION: paths}
    return {str(number): [numbered[number]] for number in sorted(numbered, reverse=True)}


def has_versions(folder: Path) -> bool:
    return bool(_numbered(folder))


def named_folders(folder: Path) -> dict[str, Path]:
    visible = (path for path in folder.iterdir() if path.name.isprintable() and not path.name.startswith("."))
    return {path.name: path for path in sorted(visible) if path.is_dir()}


def _numbered(folder: Path) -> dict[int, Path]:
    with suppress(FileNotFoundError, PermissionError):  # such as lost+found
        named = (path for path in folder.iterdir() if re.fullmatch("[0-9]{1,18}", path.name))
        return {int(path.name): path for path in named if path.is_dir()}
    return {}


def _holds_a_model(folder: Path) -> bool:
    try:
        return find_source([folder]) is not None
    except ProgramError:
        return False


def stamp_of(paths: Sequence[Path]) -> Hashable:
    """It changes with any of the model's files, but not with others beside them, such as a log."""
    try:
        source = find_source(paths)
    except ProgramError as error:
        return str(error)
    files = [source.definition, *filter(None, [source.weights])]
    if source.format == "fluid":
        tensors, tables = _variable_files(source, _stamps([source.definition]))
        files += [*tensors, *(file for table in tables for file in _table_files(table, _stamps([table / MANIFEST])))]
    elif source.format == "onnx":
        beside, has_own_folder = sorted(source.definition.parent.iterdir()), source.definition != paths[0]
        files += [path for path in beside if _may_be_weights(path, source.definition, has_own_folder)]
    return tuple(files), _stamps(files)


def _may_be_weights(path: Path, model: Path, has_own_folder: bool) -> bool:
    if path.name.startswith(".") or path.suffix in (".log", ".out", ".txt"):
        return False
    return has_own_folder or path.name.startswith(model.name) or path.suffix in (".data", ".bin", ".weights")


@lru_cache(maxsize=64)
def _variable_files(source: Source, _stamp: Hashable) -> tuple[list[Path], list[Path]]:
    """Those of tensors, and the folders of growing tables."""
    folder, combined = source.definition.parent, source.weights and source.weights.absolute()
    try:
        blocks = read_program(source.definition).blocks
        saved = [var for block in blocks for var in block.vars.values() if var.persistable]
        tables = variable_files(tables_folder(folder, combined), [x.name for x in saved if x.is_growing_table], None)
        tensors = variable_files(folder, [var.name for var in saved if not var.is_growing_table], combined)
    except ProgramError:
        return [], []
    return list(tensors), list(tables)


@lru_cache(maxsize=16)
def _table_files(folder: Path, _stamp: Hashable) -> list[Path]:
    """Not those of a save that is still being written."""
    try:
        names = [name for save in Manifest.read(folder).saves for name in save.file_names]
    except ProgramError:
        names = []
    return [folder / name for name in (MANIFEST, *names)]


def _stamps(files: Sequence[Path]) -> tuple[Hashable, ...]:
    """A remote folder is listed once, however many of its files are asked about."""
    listed: dict[tuple[Hashable, str], Hashable] = {}
    for folder in {cast(Url, file).parent for file in files if isinstance(file, Url)}:
        with suppress(FileNotFoundError), folder.client() as (system, name):
            for info in system.ls(name, detail=True):
                listed[folder, os.path.basename(info["name"])] = tuple(str(info.get(x)) for x in _MARKS_OF_CHANGE)
    return tuple(listed.get((file.parent, file.name)) if isinstance(file, Url) else _stamp(file) for file in files)


def _stamp(file: Path) -> Hashable:
    try:
        found = file.stat()
    except OSError as error:
        return error.errno
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
