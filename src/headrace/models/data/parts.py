"""Which examples are for training, and which are held out."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from headrace.errors import Origin
from headrace.models.data.images import is_hidden
from headrace.models.data.text import is_json

_Example = TypeVar("_Example")

_TRAINING_NAMES = ("train", "training")
_HELD_OUT_NAMES = ("dev", "val", "valid", "validation", "test", "testing")
_READABLE_SUFFIXES = (".csv", ".tsv", ".conll", ".conllu", ".txt", ".json")
_SELDOM_DATA = (".py", ".pyc", ".ipynb", ".sh", ".bat", ".log", ".md", ".prototxt", ".yaml", ".yml", ".zip", ".tar")
"""A project has a train.py. Beside train.en, though, that is one side of a corpus."""
_MOST_HELD_OUT = 5000


def with_any_suffix(stem: Path) -> list[Path]:
    siblings = stem.parent.iterdir() if stem.parent.is_dir() else ()
    return sorted(each for each in siblings if each.stem == stem.name and each.suffix and each.is_file())


def _part(folder: Path, names: Sequence[str]) -> Path | None:
    """The first that there is."""
    lists = folder / "ImageSets" / "Main"  # where VOC names its parts
    entries = sorted((lists if lists.is_dir() else folder).iterdir()) if folder.is_dir() else []
    found = (_best([each for each in entries if each.stem.casefold() == name]) for name in names)
    return next(filter(None, found), None)


def _best(namesakes: Sequence[Path]) -> Path | None:
    """Files with one stem, such as train.en and train.fr, are given as that stem."""
    files = [each for each in namesakes if each.is_file()]
    if readable := [each for suffix in _READABLE_SUFFIXES for each in files if each.suffix.lower() == suffix]:
        return readable[0]
    if not (likely := [each for each in files if each.suffix.lower() not in _SELDOM_DATA]):
        return next((each for each in namesakes if each not in files), None)
    if (tables := list(filter(is_json, likely))) and len(likely) < 3:  # the others cannot be a corpus
        return tables[0]
    return files[0].with_suffix("") if len(files) > 1 else files[0]


def training_part(data: Path) -> Path:
    if (part := _part(data, _TRAINING_NAMES)) is None:
        return data
    others = (each for each in data.iterdir() if each.is_dir() and each != part and not is_hidden(each))
    is_a_class = part.is_dir() and any(others) and _part(data, _HELD_OUT_NAMES) is None  # as beside car and plane
    return data if is_a_class else part


def held_out_part(data: Path) -> Path | None:
    return None if training_part(data) == data else _part(data, _HELD_OUT_NAMES)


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
