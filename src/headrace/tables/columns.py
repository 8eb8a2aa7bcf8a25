"""What a row holds: a parameter's values and, beside them, its optimizer's. And what they are before any update."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from headrace import graph as g
from headrace.compiler.functions import Compiled
from headrace.errors import user_line
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.graph.random import Key, fold_in
from headrace.runtime.scope import Array
from headrace.sizes import Shape

DRAWS: dict[str, Callable[[Key, Shape, DType], Value]] = {
    "uniform": g.random.uniform,
    "normal": g.random.normal,
    "truncated_normal": g.random.truncated_normal,
}


@dataclass(frozen=True)
class Column:
    """An element starts as `shift + scale * x`, with `x` from the `distribution`, or 0 if that is "constant"."""

    name: str
    width: int
    dtype: str = "float32"
    distribution: str = "constant"
    shift: float = 0.0
    scale: float = 0.0
    seed: int = 0
    height: int = 0
    """As it was declared, which limits nothing."""

    def __post_init__(self) -> None:
        if self.dtype not in ("float32", "float64") or not (isinstance(self.width, int) and 0 < self.width <= 2**24):
            raise user_line().error(f"a row holds from 1 to {2**24} float32 or float64, not {self.width} {self.dtype}")
        numbers = [(self.seed, int), (self.height, int), (self.shift, Real), (self.scale, Real)]
        if not (all(isinstance(*each) for each in numbers) and -(2**63) <= self.seed < 2**63):
            raise user_line().error(f"the first values of {self.name} are not described by numbers")
        if self.distribution not in ("constant", *DRAWS):
            raise user_line().error(f"there is no distribution {self.distribution!r}")

    @property
    def words(self) -> int:
        return self.width * np.dtype(self.dtype).itemsize // 4

    def first_values(self, ids: Array) -> Array:
        """They depend on nothing but this column and the id."""
        if self.distribution == "constant":
            return np.full((len(ids), self.width), self.shift, self.dtype)
        numbers = np.array([self.shift, self.scale], self.dtype)
        return _drawn(ids, np.array([self.seed], np.int64), numbers, distribution=self.distribution, width=self.width)[
            0
        ]


@Compiled
def _drawn(ids: Value, seed: Value, numbers: Value, *, distribution: str, width: int) -> list[Value]:
    def item(vector: Value, position: int) -> Value:
        return g.reshape(g.take_rows(vector, g.constant([position], g.INT64)), ())

    keys = fold_in(g.random.make_key(item(seed, 0)), g.along_axis(ids, 0, 2))
    return [DRAWS[distribution](keys, (width,), numbers.dtype) * item(numbers, 1) + item(numbers, 0)]
