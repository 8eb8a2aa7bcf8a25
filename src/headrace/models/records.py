"""What a run folder says of itself."""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from headrace import __version__
from headrace.errors import Origin
from headrace.files import write_together
from headrace.json_types import require_type
from headrace.models.recipe import Metrics
from headrace.sealed import manifest_bytes, parsing, read_manifest

RECORD_FILE = "run.json"

_LEARNED_FILE, _VERSION = "learned.json", 1
_KINDS = {RECORD_FILE: "headrace run", _LEARNED_FILE: "headrace run's vocabulary"}


@dataclass
class Record:
    model: str
    settings: dict[str, Any]
    data: dict[str, dict[str, Any]]
    """For `train` and `held_out`: the `path`, the number of `examples` and their `sha256`."""
    headrace: str = __version__
    processes: int = 1
    epochs_done: int | None = None
    """By the saved model. None if there is none yet."""
    seconds: float = 0.0
    metrics: Metrics = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    """Each `epoch`, with its `loss` and any metrics."""

    @property
    def is_finished(self) -> bool:
        return bool(self.epochs_done == self.settings["epochs"])


def write_record(folder: Path, record: Record, learned: dict[str, Any] | None = None) -> None:
    contents = ({} if learned is None else {_LEARNED_FILE: learned}) | {RECORD_FILE: asdict(record)}
    folder.mkdir(parents=True, exist_ok=True)
    write_together({folder / name: partial(_write, name, each) for name, each in contents.items()})


def _write(name: str, contents: dict[str, Any], file: BinaryIO) -> None:
    file.write(manifest_bytes(_KINDS[name], _VERSION, contents))


def read_record(folder: Path) -> Record:
    if not (folder / RECORD_FILE).is_file():
        raise Origin(str(folder)).error(f"this is not a run folder: it has no {RECORD_FILE}")
    fields = _read(folder, RECORD_FILE)
    with parsing(folder / RECORD_FILE, "it does not describe a run"):
        require_type(fields, Record, "it")
        return Record(**fields)


def read_learned(folder: Path) -> dict[str, Any]:
    return _read(folder, _LEARNED_FILE)


def _read(folder: Path, name: str) -> dict[str, Any]:
    fields = read_manifest(folder / name, _KINDS[name], _VERSION)
    return {key: value for key, value in fields.items() if key not in ("format", "version")}
