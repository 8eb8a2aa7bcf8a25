"""`matrix`, `ivector`, `dscalars` and the like."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import TensorVariable

_PREFIXES = {"b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32", "d": "float64"}
_PATTERNS = {"scalar": [], "vector": [False], "matrix": [False] * 2, "row": [True, False], "col": [False, True]}
_PATTERNS |= {f"tensor{rank}": [False] * rank for rank in range(3, 8)}


def tensor(dtype: DTypeLike | None, broadcastable: Iterable[bool], name: str | None = None) -> TensorVariable:
    return TensorType(dtype, broadcastable)(name)


def _one(pattern: list[bool], name: str | None = None, dtype: DTypeLike | None = None) -> TensorVariable:
    return tensor(dtype, pattern, name)


def _several(make: Callable[..., TensorVariable], *names: Any) -> list[TensorVariable]:
    """By their number, their names, or a string of one-letter names."""
    if len(names) == 1 and isinstance(names[0], int):
        return [make() for _ in range(names[0])]
    return list(map(make, names[0] if len(names) == 1 else names))


def _constructors() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for kind, pattern in _PATTERNS.items():
        found[kind] = partial(_one, pattern)
        found |= {prefix + kind: TensorType(dtype, pattern) for prefix, dtype in _PREFIXES.items()}
    return found | {f"{name}s".replace("matrixs", "matrices"): partial(_several, make) for name, make in found.items()}


CONSTRUCTORS = _constructors()
