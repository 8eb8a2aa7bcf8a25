"""Which examples are for training, and which are held out."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from headrace.errors import Origin

_Example = TypeVar("_Example")

_HELD_OUT_NAMES = ("dev", "val", "valid", "validation", "test")
_MOST_HELD_OUT = 5000


def with_any_suffix(stem: Path) -> list[Path]:
    siblings = stem.parent.iterdir() if stem.parent.is_dir() else ()
    return sorted(each for each in siblings if each.stem == stem.name and each.suffix and each.is_file())


def _part(folder: Path, name: str) -> Path | None:
    """Several files with one stem are given as that stem."""
    found = sorted(each for each in folder.iterdir() if each.stem.casefold() == name)
    files = [each for each in found if each.is_file()]
    return files[0].with_suffix("") if len(files) > 1 else next(iter(files or found), None)


def training_part(data: Path) -> Path:
    return (_part(data, "train") if data.is_dir() else None) or data


def held_out_part(data: Path) -> Path | None:
    parts = (_part(data, name) for name in _HELD_OUT_NAMES if training_part(data) != data)
    return next(filter(None, parts), None)


def read_part(read: Callable[[Path], list[_Example]], path: Path) -> list[_Example]:
    if not path.exists() and len(with_any_suffix(path)) < 2:
        raise Origin(str(path)).error("there is no such file or folder")
    if not (examples := read(path)):
        raise Origin(str(path)).error("there are no examples")
    return examples


def split(examples: Sequence[_Example], source: Path) -> tuple[list[_Example], list[_Example]]:
    """A tenth is held out. It is the same for every seed, so that runs can be compared."""
    if len(examples) < 2:
        raise Origin(str(source)).error("there is only one example, so none can be held out")
    count = min(max(len(examples) // 10, 1), _MOST_HELD_OUT)
    held = set(np.random.RandomState(0).permutation(len(examples))[:count].tolist())  # whose stream never changes
    return [each for at, each in enumerate(examples) if at not in held], [examples[at] for at in sorted(held)]


def checksum(examples: Sequence[Any]) -> str:
    """Of what was read, so it does not change when files are moved or saved with other line ends."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(ascii(example).encode())
    return digest.hexdigest()
