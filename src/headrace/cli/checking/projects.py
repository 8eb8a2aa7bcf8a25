"""Which files to check, and how."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from headrace.cli.checking import extensions, models, prototxts, scripts
from headrace.cli.checking.scripts import Report
from headrace.files import files_below, is_url

_SKIPPED_FOLDERS = ("__pycache__", "site-packages", "node_modules")


def reports(paths: Iterable[Path]) -> dict[Path, Report]:
    """For each file that was read."""
    found: dict[Path, Report] = {}
    for path in paths:
        if path.is_dir():
            found |= _check_folder(path)
        elif not path.is_file():  # reading a pipe would wait for ever
            found[path] = Report([f"{path}: this is neither a file nor a folder"])
        elif _is_script(path):
            found |= {path: scripts.check(path)} if is_url(path) else _check_with_imports(path)
        elif prototxts.is_prototxt(path):
            found[path] = Report(prototxts.check(path))
        elif path.suffix in extensions.SOURCES:
            found |= _of_extensions([path], list(path.parent.iterdir()))
        else:
            found[path] = Report(models.check(path))
    return found


def _of_extensions(sources: Sequence[Path], files: Sequence[Path]) -> dict[Path, Report]:
    return {path: Report(problems) for path, problems in extensions.check(sources, files).items()}


def _is_script(path: Path) -> bool:
    if path.suffix in scripts.SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            first_line = file.readline(200)
    except OSError:
        return False
    return first_line.startswith(b"#!") and b"python" in first_line


def _check_folder(folder: Path) -> dict[Path, Report]:
    unreadable: list[OSError] = []
    files = sorted(_files_under(folder, unreadable))
    found = {Path(x.filename): Report([f"{x.filename}: cannot be read: {x.strerror}"]) for x in unreadable}
    for path in files:
        if path.suffix in scripts.SUFFIXES:
            found[path] = scripts.check(path)
        elif prototxts.is_prototxt(path):
            found[path] = Report(prototxts.check(path))
        elif models.is_saved(path):
            found[path] = Report(models.check(path))
    return found | _of_extensions(files, files)


def _files_under(folder: Path, unreadable: list[OSError]) -> Iterator[Path]:
    if is_url(folder):
        for path in files_below(folder):
            if not any(part.startswith(".") or part in _SKIPPED_FOLDERS for part in path.relative_to(folder).parts):
                yield path
        return
    for root, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if not _is_skipped(Path(root, name))]
        yield from filter(os.path.isfile, (Path(root, name) for name in names if not name.startswith(".")))


def _is_skipped(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS or os.path.exists(folder / "pyvenv.cfg")


def _check_with_imports(script: Path) -> dict[Path, Report]:
    found: dict[Path, Report] = {}
    pending, seen = [script], set()
    while pending:
        if (path := pending.pop(0)).resolve() in seen:
            continue
        seen.add(path.resolve())
        found[path] = scripts.check(path)
        for level, parts in found[path].imports:
            base = Path(os.path.normpath(path.joinpath(*[".."] * level))) if level else script.parent
            is_in_package = not level and path.with_name("__init__.py").exists()  # where Python 2 looked first
            for file in [*_module_files(base, parts)] or (_module_files(path.parent, parts) if is_in_package else ()):
                if file.suffix == ".py":
                    pending.append(file)
                else:
                    found |= _of_extensions([file], list(file.parent.iterdir()))
    return found


def _module_files(base: Path, parts: Sequence[str]) -> Iterator[Path]:
    """The sources of a module and of the packages that hold it."""
    for part in parts:
        candidates = [base / part / "__init__.py", *(base / (part + end) for end in (".py", *extensions.SOURCES))]
        yield from list(filter(os.path.isfile, candidates))[:1]
        base /= part
