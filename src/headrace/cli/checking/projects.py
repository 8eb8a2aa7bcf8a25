"""Which files to check, and how."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from headrace.cli.checking import extensions, models, prototxts, scripts
from headrace.files import files_below, is_url

_SKIPPED_FOLDERS = ("__pycache__", "site-packages", "node_modules")


def check(paths: Iterable[Path]) -> dict[Path, list[str]]:
    """The problems in each file that was read."""
    found: dict[Path, list[str]] = {}
    for path in paths:
        if path.is_dir():
            found |= _check_folder(path)
        elif not path.is_file():  # reading a pipe would wait for ever
            found[path] = [f"{path}: this is neither a file nor a folder"]
        elif _is_script(path):
            found |= {path: scripts.check(path).problems} if is_url(path) else _check_with_imports(path)
        elif path.suffix == prototxts.SUFFIX:
            found[path] = prototxts.check(path)
        elif path.suffix in extensions.SOURCES:
            found |= extensions.check([path], list(path.parent.iterdir()))
        else:
            found[path] = models.check(path)
    return found


def _is_script(path: Path) -> bool:
    if path.suffix == ".py":
        return True
    try:
        with path.open("rb") as file:
            first_line = file.readline(200)
    except OSError:
        return False
    return first_line.startswith(b"#!") and b"python" in first_line


def _check_folder(folder: Path) -> dict[Path, list[str]]:
    unreadable: list[OSError] = []
    files = sorted(_files_under(folder, unreadable))
    found = {Path(error.filename): [f"{error.filename}: cannot be read: {error.strerror}"] for error in unreadable}
    for path in files:
        if path.suffix == ".py":
            found[path] = scripts.check(path).problems
        elif path.suffix == prototxts.SUFFIX:
            found[path] = prototxts.check(path)
        elif models.is_saved(path):
            found[path] = models.check(path)
    return found | extensions.check(files, files)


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


def _check_with_imports(script: Path) -> dict[Path, list[str]]:
    found: dict[Path, list[str]] = {}
    pending, seen = [script], set()
    while pending:
        if (path := pending.pop(0)).resolve() in seen:
            continue
        seen.add(path.resolve())
        found[path], imports = scripts.check(path)
        for level, parts in imports:
            base = Path(os.path.normpath(path.joinpath(*[".."] * level))) if level else script.parent
            for file in _module_files(base, parts):
                if file.suffix == ".py":
                    pending.append(file)
                else:
                    found |= extensions.check([file], list(file.parent.iterdir()))
    return found


def _module_files(base: Path, parts: Sequence[str]) -> Iterator[Path]:
    """The sources of a module and of the packages that hold it."""
    for part in parts:
        candidates = [base / part / "__init__.py", *(base / (part + end) for end in (".py", *extensions.SOURCES))]
        yield from list(filter(os.path.isfile, candidates))[:1]
        base /= part
