"""Reading the data sets' files where they lie. Nothing is extracted, and damage is reported with the file's name."""

import codecs
import gzip
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace.errors import Origin, ProgramError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, LookupError, ValueError)


@contextmanager
def reading(path: str, *other_damage: type[Exception]) -> Iterator[None]:
    """Blame the file for what goes wrong as it is unpacked or parsed."""
    try:
        yield
    except ProgramError:
        raise
    except _DAMAGE + other_damage as error:
        message = f"the file is cut off, or is not laid out as this data set is ({type(error).__name__}: {error})"
        raise Origin(str(path)).error(message, "replace it, or delete it to have it downloaded") from None


def tar_files(path: str, is_wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each wanted file, in the archive's order. There must be one. Links are passed over."""
    with reading(path), tarfile.open(path) as archive:
        found = False
        for member in archive:
            if member.isfile() and is_wanted(name := posixpath.normpath(member.name)):
                found = True
                yield name, archive.extractfile(member).read()  # type: ignore[union-attr]
        if not found:
            raise LookupError("the files that are needed are not in it")


def tar_file(path: str, ending: str) -> bytes:
    """The content of the first file whose name ends so."""
    return next(tar_files(path, lambda name: name.endswith(ending)))[1]


def zip_file(path: str, name: str) -> bytes:
    with reading(path), zipfile.ZipFile(path) as archive:
        return archive.read(name)


def all_lines(content: bytes) -> list[bytes]:
    """Each line, stripped, up to the last that is not blank."""
    text = content.removeprefix(codecs.BOM_UTF8).rstrip()
    return [line.strip() for line in text.split(b"\n")] if text else []


def lines(content: bytes) -> list[bytes]:
    """The lines that are not blank, stripped."""
    return [line for line in all_lines(content) if line]
