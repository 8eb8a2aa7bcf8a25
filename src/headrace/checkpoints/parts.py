"""One process's part of a checkpoint: a file of arrays laid end to end, and a JSON file that lists them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from headrace.runtime.scope import Array
from headrace.sealed import Damaged, Seal, read_sealed, write_sealed


@dataclass(frozen=True)
class Part:
    arrays: Mapping[str, Array]
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Anything in JSON."""
    borrowed: Sequence[str] = ()
    """Arrays that are left out, since the first process's are the same."""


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

    try:
        text, data, arrays, start = contents(f"{name}.json"), contents(f"{name}.bin"), {}, 0
        index = json.loads(text)
        for key, dtype, shape in index["arrays"]:
            arrays[key] = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"), math.prod(shape), start).reshape(shape)
            start += arrays[key].nbytes
        return Part(arrays, dict(index["notes"]), list(index["borrowed"]))
    except Damaged:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise Damaged(folder / f"{name}.json", f"it does not describe {name}.bin: {error}") from None
