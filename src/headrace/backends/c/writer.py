"""Writes the body of one function, with a constant for each value."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np

from headrace.backends.c.dialect import Dialect, type_name
from headrace.kernels.expressions import DType


@dataclass(frozen=True)
class Operand:
    parts: tuple[str, ...]
    """One for each lane, or one for all."""
    dtype: DType
    vector: str | None = None
    """A name for all the lanes together, if they have one."""

    def lane(self, number: int) -> str:
        return self.parts[number if len(self.parts) > 1 else 0]


def literal(value: float, dtype: DType) -> str:
    """Exact: floats are in hexadecimal."""
    if dtype.kind != "f":
        return f"(({type_name(dtype)}){int(value)})" if abs(value) < 2**31 else _long_literal(int(value), dtype)
    with np.errstate(over="ignore"):
        number = float(dtype.type(value))
    if not math.isfinite(number):
        return f"(({type_name(dtype)}){'-' * (number < 0)}{'NAN' if math.isnan(number) else 'INFINITY'})"
    digits, exponent = number.hex().split("p")
    return f"({digits.rstrip('0').rstrip('.')}p{exponent}{'f' * (dtype.itemsize == 4)})"


def _long_literal(value: int, dtype: DType) -> str:
    return f"(({type_name(dtype)}){value % 2**64:#x}u)"


class Writer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines: list[str] = []
        self._known: ChainMap[tuple[str, str], str] = ChainMap()
        self._numbers = count()

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def emit(self, line: str) -> None:
        self.lines.append("  " * len(self._known.maps) + line)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.emit(f"{head} {{".lstrip())
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.emit("}")

    def pinned(self, kind: str, text: str) -> str:
        """The present value of something that may change."""
        self.emit(f"const {kind} {(name := self.fresh('v'))} = {text};")
        return name

    def named(self, kind: str, text: str) -> str:
        """The value of an expression over constants, which is computed only once."""
        if (kind, text) not in self._known:
            self._known[kind, text] = self.pinned(kind, text)
        return self._known[kind, text]

    def vector_type(self, dtype: DType, lanes: int) -> str | None:
        is_vector = dtype.kind == "f" and lanes in self.dialect.vector_lanes
        return f"{'float' if dtype.itemsize == 4 else 'double'}{lanes}" if is_vector else None

    def as_vector(self, x: Operand, lanes: int) -> str:
        kind = self.vector_type(x.dtype, lanes)
        assert kind is not None
        return x.vector or self.named(kind, f"({kind})({', '.join(x.parts)})")

    def by_lane(self, texts: Sequence[str], dtype: DType) -> Operand:
        return Operand(tuple(self.named(type_name(dtype), text) for text in texts), dtype)


def in_vector(name: str, dtype: DType, lanes: int) -> Operand:
    return Operand(tuple(f"{name}.s{lane:x}" for lane in range(lanes)), dtype, name)
