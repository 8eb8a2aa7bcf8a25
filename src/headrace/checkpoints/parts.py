"""One process's part of a checkpoint: a file of arrays laid end to end, and a JSON file that lists them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from headrace.json_types import require_type
from headrace.runtime.scope import Array
from headrace.sealed import Damaged, Seal, parsing, read_sealed, write_sealed


@dataclass(frozen=True)
class Part:
    arrays: Mapping[str, Array]
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Anything in JSON."""
    borrowed: Sequence[str] = ()
    """Arrays that are left out, since the first process's are the same."""


class _Index(TypedDict):
    arrays: list[tuple[str, str, list[int]]]
    """The name, dtype and shape of each."""
    borrowed: list[str]
    notes: dict[str, Any]


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


def as_json(value: Any) -> bytes:
    """NumPy's numbers and arrays become plain ones."""

    def plain(other: Any) -> Any:
        if not isinstance(other, np.generic | np.ndarray):
            raise TypeError(f"a checkpoint keeps only what JSON can, not a {type(other).__name__}")
        return other.tolist()

    return json.dumps(value, default=plain).encode()


def write_part(folder: Path, name: str, part: Part) -> dict[str, Seal]:
    listed = [[key, array.dtype.name, array.shape] for key, array in part.arrays.items()]
    index = as_json({"arrays": listed, "borrowed": part.borrowed, "notes": part.notes})
    files = {f"{name}.json": [index], f"{name}.bin": map(bytes_of, part.arrays.values())}
    return {file: write_sealed(folder / file, pieces) for file, pieces in files.items()}  # type: ignore[arg-type]


def read_part(folder: Path, name: str, seals: Mapping[str, Seal]) -> Part:
    def contents(file: str) -> bytearray:
        data = bytearray()
        for piece in read_sealed(folder / file, seals[file]):
            data += piece
        return data

    for file in {f"{name}.json", f"{name}.bin"}.difference(seals):
        raise Damaged(folder / file, "the manifest does not list it")
    text, data, arrays, start = contents(f"{name}.json"), contents(f"{name}.bin"), {}, 0
    with parsing(folder / f"{name}.json", f"it does not describe {name}.bin"):
        require_type(index := json.loads(text), _Index, "it")
        for key, dtype, shape in index["arrays"]:
            if np.dtype(dtype).kind not in "biufc" or min(shape, default=0) < 0:
                raise ValueError(f"{key} cannot be {dtype}{shape}")
            arrays[key] = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"), math.prod(shape), start).reshape(shape)
            start += arrays[key].nbytes
        if start != len(data):
            raise ValueError(f"its arrays have {start} bytes, and not {len(data)}")
        return Part(arrays, index["notes"], index["borrowed"])
