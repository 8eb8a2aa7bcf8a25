"""The numbered folders of a job's checkpoints. One counts from when its manifest is written until that is removed."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from headrace.errors import ProgramError
from headrace.files import atomic_write, is_draft, remove_tree
from headrace.json_types import require_type
from headrace.sealed import Damaged, Seal, manifest_bytes, parsing, read_manifest

MANIFEST, TABLES = "manifest.json", "tables"

_FORMAT, _VERSION = "headrace checkpoint", 1
_FOLDER = re.compile(r"headrace-checkpoint-([0-9]{6}|[1-9][0-9]{6,})")
_FILE = re.compile(r"(shared|process-[0-9]+)\.(json|bin)")


@dataclass(frozen=True)
class Manifest:
    steps: int
    processes: int
    present: list[int]
    """The processes that have a part. The others had finished."""
    model: dict[str, str]
    """The type of each variable."""
    files: dict[str, Seal]
    damaged: list[int]
    """Earlier checkpoints that were found to be so."""
    attempt: str
    """The start of the job that wrote it."""
    loaded: dict[str, int]
    """A checksum of each variable that the script had loaded for itself before its first step."""

    def write(self, folder: Path) -> None:
        with atomic_write(folder / MANIFEST, durable=True) as file:
            file.write(manifest_bytes(_FORMAT, _VERSION, asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            fields = read_manifest(folder / MANIFEST, _FORMAT, _VERSION)
        except FileNotFoundError:
            raise Damaged(folder / MANIFEST, "it is missing") from None
        with parsing(folder / MANIFEST, "it does not describe a checkpoint"):
            require_type(fields := {"attempt": "", "loaded": {}} | fields, cls, "it")
            if not fields["present"] or not all(map(_FILE.fullmatch, fields["files"])):
                raise ValueError("it lists no process, or a file that is no part")
            return cls(**{name: fields[name] for name in cls.__dataclass_fields__})


def misfits(folder: Path, seals: Mapping[str, Seal]) -> list[str]:
    """The files that are missing or have another length, which is as much as can be told without reading them."""
    return [
        name
        for name, seal in seals.items()
        if not (folder / name).is_file() or (folder / name).stat().st_size != seal["bytes"]
    ]


def _is_ours(path: Path) -> bool:
    return path.name == TABLES or _FILE.fullmatch(path.name) is not None or is_draft(path)


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __getitem__(self, number: int) -> Path:
        return self.root / f"headrace-checkpoint-{number:06}"

    def finished(self) -> list[int]:
        """The newest first."""
        return [number for number in self._numbers() if (self[number] / MANIFEST).exists()]

    def unfinished(self) -> list[int]:
        """Those that have parts, but no manifest."""
        folders = {number: self[number] for number in self._numbers() if not (self[number] / MANIFEST).exists()}
        return [
            number for number, folder in folders.items() if folder.is_dir() and any(map(_is_ours, folder.iterdir()))
        ]

    def try_writing(self) -> None:
        with atomic_write(probe := self.root / ".headrace-probe"):
            pass
        probe.unlink(missing_ok=True)

    def begin(self) -> int:
        """The number for a new one. What killed jobs have left unfinished is removed first, to make room."""
        self.root.mkdir(parents=True, exist_ok=True)
        numbers = self._numbers()
        for number in set(numbers).difference(self.finished()):
            self.remove(number)
        return max(numbers, default=0) + 1

    def keep_newest(self, count: int) -> None:
        """Damaged ones do not count, and stay for as long as an older one does."""
        damaged: set[int] = set()
        for number in self.finished():
            if count:
                count -= self._looks_whole(number, damaged)
            elif not self._is_later_version(number):
                self.remove(number)

    def remove(self, number: int) -> None:
        """Anything that somebody else has put there stays, as does a link to a checkpoint elsewhere."""
        if os.path.islink(str(folder := self[number])) or not folder.is_dir():
            return
        (folder / MANIFEST).unlink(missing_ok=True)
        entries = list(folder.iterdir())
        ours = list(filter(_is_ours, entries))
        for path in [folder] if ours == entries else ours:
            remove_tree(path)

    def _numbers(self) -> list[int]:
        names = (_FOLDER.fullmatch(path.name) for path in self.root.iterdir())
        return sorted((int(found[1]) for found in names if found), reverse=True)

    def _looks_whole(self, number: int, damaged: set[int]) -> bool:
        with suppress(ProgramError):
            manifest = Manifest.read(self[number])
            damaged.update(manifest.damaged)
            return number not in damaged and not misfits(self[number], manifest.files)
        return False

    def _is_later_version(self, number: int) -> bool:
        try:
            Manifest.read(self[number])
        except ProgramError as error:
            return not isinstance(error, Damaged)
        return False
