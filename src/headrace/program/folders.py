"""A saved model on disk: a program file, and its variables in a file each or all in one."""

import io
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from headrace import pickles
from headrace.errors import Origin
from headrace.files import write_together
from headrace.program import wire
from headrace.program.desc import ProgramDesc, VarDesc
from headrace.program.tensors import TensorRecord, read_tensors, write_tensor
from headrace.runtime.scope import Array

MAX_PROGRAM_BYTES = 2**31 - 1
"""Protobuf's limit for one message."""

_HAS_LENGTH = 2
"""Protobuf's wire type for a message inside another."""

Content = ProgramDesc | Sequence[TensorRecord] | dict[str, Array] | bytes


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
    elif isinstance(content, bytes):
        file.write(content)
    elif isinstance(content, dict):
        pickles.dump(content, file)
    else:
        for record in content:
            write_tensor(file, record)


def write_files(contents: Mapping[Path, Content]) -> None:
    """No file takes the place of an earlier one until all of them are written."""
    folders = {folder for path in contents for folder in path.parents}
    for path in contents:
        if path.is_dir() or path in folders:
            raise Origin(str(path)).error("cannot save here: this is a folder, or another variable needs it to be one")
    for folder in {path.parent for path in contents}:
        folder.mkdir(parents=True, exist_ok=True)
    write_together({path: partial(write_content, content=content) for path, content in contents.items()})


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
        if not _is_framed(file, size):
            raise Origin(str(path)).error(wire.NOT_A_PROGRAM)
        file.seek(0)
        return wire.parse_program(file.read(), str(path))


def _is_framed(file: BinaryIO, size: int) -> bool:
    """Whether the outermost fields of a program fill the file. It spares reading a huge one that is something else."""
    while (key := _varint(file)) is not None:
        number, kind = divmod(key, 8)
        if not 0 < number < 16 or kind != _HAS_LENGTH or (length := _varint(file)) is None or length > size:
            return False
        if file.seek(length, io.SEEK_CUR) == size:
            return True
    return False


def _varint(file: BinaryIO) -> int | None:
    value = 0
    for shift in range(0, 35, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    return None


def read_state(path: Path) -> dict[str, Any]:
    """The dict in a pickle."""
    with _opened(path, "the checkpoint") as file:
        state = pickles.load(file, str(path))
        if left := path.stat().st_size - file.tell():
            raise Origin(str(path)).error(f"the file is damaged: {left} bytes are left over after the checkpoint")
    if not isinstance(state, dict):
        raise Origin(str(path)).error(f"a checkpoint is a dict of arrays, and this is a {type(state).__name__}")
    return state


def read_records(path: Path, variables: list[VarDesc]) -> list[TensorRecord]:
    with _opened(path, variables[0].name if len(variables) == 1 else "the parameters") as file:
        return read_tensors(file, str(path), variables)


def read_variables(
    folder: Path, variables: Mapping[str, VarDesc], combined: PurePath | None
) -> dict[str, TensorRecord]:
    """The saved value of every one of `variables`, or a ProgramError that names the file and the variable."""
    records: dict[str, TensorRecord] = {}
    for path, names in variable_files(folder, list(variables), combined).items():
        records.update(zip(names, read_records(path, [variables[name] for name in names])))
    return records
