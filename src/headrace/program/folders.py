"""A saved model on disk: a program file, and its variables in a file each or all in one."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

from headrace.errors import Origin
from headrace.files import atomic_write
from headrace.program import wire
from headrace.program.desc import ProgramDesc, VarDesc
from headrace.program.tensors import TensorRecord, read_tensors, write_tensor

MAX_PROGRAM_BYTES = 2**31 - 1
"""Protobuf's limit for one message."""

Content = ProgramDesc | Sequence[TensorRecord]


def variable_files(folder: Path, names: Sequence[str], combined: PurePath | None) -> dict[Path, list[str]]:
    """The names of the variables in each file. A combined file holds them in sorted order."""
    if combined is not None:
        return {folder / combined: sorted(names)}
    for name in names:
        relative = PurePath(name)
        if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
            raise Origin(str(folder)).error(f"the variable {name!r} does not name a file inside this folder")
    return {folder / name: [name] for name in names}


def write_content(file: BinaryIO, content: Content) -> None:
    if isinstance(content, ProgramDesc):
        file.write(wire.serialize(content))
    else:
        for record in content:
            write_tensor(file, record)


def write_files(contents: Mapping[Path, Content]) -> None:
    """No file takes the place of an earlier one until all of them are written."""
    folders = {folder for path in contents for folder in path.parents}
    for path in contents:
        if path.is_dir() or path in folders:
            raise Origin(str(path)).error("cannot save here: this is a folder, or another variable needs it to be one")
    with ExitStack() as drafts:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Closed at once, since a model may have more files than a process may keep open.
            with drafts.enter_context(atomic_write(path)) as file:
                write_content(file, content)


@contextmanager
def _opened(path: Path, subject: str) -> Iterator[BinaryIO]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise Origin(str(path)).error(f"cannot load {subject}: this is not a file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise Origin(str(path)).error(f"cannot load {subject}: {error.strerror}") from None


def read_program(path: Path) -> ProgramDesc:
    with _opened(path, "the program") as file:
        if (size := path.stat().st_size) > MAX_PROGRAM_BYTES:
            raise Origin(str(path)).error(f"this is not a Fluid program: at {size} bytes, it is too large to be one")
        return wire.parse_program(file.read(), str(path))


def read_variables(
    folder: Path, variables: Mapping[str, VarDesc], combined: PurePath | None
) -> dict[str, TensorRecord]:
    """The saved value of every one of `variables`, or a ProgramError that names the file and the variable."""
    records: dict[str, TensorRecord] = {}
    for path, names in variable_files(folder, list(variables), combined).items():
        with _opened(path, names[0] if len(names) == 1 else "the parameters") as file:
            records.update(zip(names, read_tensors(file, str(path), [variables[name] for name in names])))
    return records
