"""What a saved table's folder holds: one full save and any later changes, each in files by shard."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from headrace.json_types import require_type
from headrace.runtime.sharding import Shard
from headrace.sealed import Damaged, Seal, manifest_bytes, parsing, read_manifest
from headrace.tables.columns import Column
from headrace.tables.table import Policy

MANIFEST = "table.json"
KINDS = ("rows", "counts")
FILE_NAMES = re.compile(r"[0-9a-f]{16}-[0-9]+-of-[0-9]+\.[0-9]+\.(rows|counts)")

_FORMAT, _VERSION = "headrace table", 1


@dataclass(frozen=True)
class Part:
    """One shard's share of a save."""

    shard: Shard
    step: int
    evicted_until: int
    files: dict[str, list[Seal]]
    """By suffix."""

    @classmethod
    def parse(cls, shard: list[int], step: int, evicted_until: int, files: dict[str, list[Seal]]) -> "Part":
        seals = {kind: [Seal(bytes=int(x["bytes"]), crc32=int(x["crc32"])) for x in files[kind]] for kind in KINDS}
        return cls(Shard(*map(int, shard)), int(step), int(evicted_until), seals)


@dataclass(frozen=True)
class Save:
    id: str
    """In hexadecimal, the time at which it began and a random number."""
    parts: list[Part]

    @property
    def step(self) -> int:
        return max(part.step for part in self.parts)

    def files(self, part: Part, kind: str) -> dict[str, Seal]:
        return {file_name(self.id, part.shard, number, kind): seal for number, seal in enumerate(part.files[kind])}

    @property
    def file_names(self) -> list[str]:
        return [name for part in self.parts for kind in KINDS for name in self.files(part, kind)]


def file_name(save: str, shard: Shard, number: int, kind: str) -> str:
    return f"{save}-{shard.number}-of-{shard.total}.{number}.{kind}"


@dataclass(frozen=True)
class Manifest:
    columns: list[Column]
    policy: Policy
    has_counts: bool
    saves: list[Save]
    history: dict[str, int]
    """The steps of earlier saves, to any folder, so that a table which is loaded can add its changes to those."""

    def encode(self) -> bytes:
        return manifest_bytes(_FORMAT, _VERSION, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            fields = read_manifest(path, _FORMAT, _VERSION)
        except (FileNotFoundError, NotADirectoryError):
            raise Damaged(path, "it is missing") from None
        with parsing(path, "it does not describe a table"):
            columns = [Column(**each) for each in fields["columns"]]
            saves = [Save(each["id"], [Part.parse(**part) for part in each["parts"]]) for each in fields["saves"]]
            history = {name: int(step) for name, step in fields["history"].items()}
            if not (columns and saves and all(map(_is_whole, saves))):
                raise ValueError("it lists no columns, or not all of a table's shards")
            require_type([column.name for column in columns], list[str], "the names of its columns")
            if len({column.name for column in columns}) < len(columns):
                raise ValueError("two columns have one name")
            return cls(columns, Policy(**fields["policy"]), fields["has_counts"], saves, history)


def _is_whole(save: Save) -> bool:
    shards = [part.shard for part in save.parts]
    is_covered = shards == [(number, len(shards)) for number in range(max(len(shards), 1))]
    return is_covered and re.fullmatch("[0-9a-f]{16}", save.id) is not None
