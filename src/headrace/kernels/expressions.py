"""Scalar expressions: what a kernel computes at one point of its loops."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from headrace import sizes
from headrace.sizes import Bindings, Size, Symbol
from headrace.traversal import post_order

DType: TypeAlias = np.dtype[Any]
BOOL = np.dtype("bool")
INT64 = np.dtype("int64")

_PREDICATES = ("less", "less_equal", "equal")
_operands = attrgetter("operands")


@dataclass(frozen=True, eq=False)
class Buffer:
    """`size` elements in a row. Kernels get its address as an argument."""

    name: str
    dtype: DType
    size: Size
    is_half: bool = False
    """Whether its floats lie in memory in 16 bits: as float16, or on CUDA as bfloat16."""

    @property
    def itemsize(self) -> int:
        return 2 if self.is_half else self.dtype.itemsize

    @property
    def bytes(self) -> Size:
        return self.size * self.itemsize


class Expr:
    """A node that several others share is computed once in a statement."""

    dtype: DType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    def with_operands(self, *operands: Expr) -> Expr:
        return self


@dataclass(frozen=True, eq=False)
class Const(Expr):
    value: float
    dtype: DType


@dataclass(frozen=True, eq=False)
class Index(Expr):
    """An integer expression over loop variables and run-time sizes."""

    size: Size
    dtype: DType = INT64


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    """A register, with a value for each of `lanes` lanes."""

    name: str
    dtype: DType
    lanes: int = 1


@dataclass(frozen=True, eq=False)
class Element(Expr):
    """`buffer[index + offset]`, where `offset` comes from data. Where `when` is false it is zero, and is not read."""

    buffer: Buffer
    index: Size
    offset: Expr | None = None
    when: Expr | None = None

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.buffer.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        if self.offset is None:
            return () if self.when is None else (self.when,)
        return (self.offset,) if self.when is None else (self.offset, self.when)

    def with_operands(self, *operands: Expr) -> Expr:
        return replace(self, offset=self.offset and operands[0], when=self.when and operands[-1])


@dataclass(frozen=True, eq=False)
class AddressOf(Expr):
    buffer: Buffer
    dtype: DType = INT64


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """A function named as in NumPy, or one of `where`, `multiply_add`, `cast`, `bitcast` and a `Dot`'s name.

    `sin_where(test, x, otherwise)` is `where(test, sin(x), otherwise)` for a test that seldom holds; `cos_where` too.
    `lane(x, n)` is one lane of the variable `x`, for a constant `n`.
    """

    name: str
    arguments: tuple[Expr, ...]
    dtype: DType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments

    def with_operands(self, *operands: Expr) -> Expr:
        return Apply(self.name, operands, self.dtype)


@dataclass(frozen=True, eq=False)
class _Combined(Expr):
    combiner: str
    term: Expr

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.term.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.term,)

    def with_operands(self, *operands: Expr) -> Expr:
        return replace(self, term=operands[0])


@dataclass(frozen=True, eq=False)
class AcrossLanes(_Combined):
    """The lanes of a variable, combined into one value."""


@dataclass(frozen=True, eq=False)
class Reduction(_Combined):
    """`term`, combined over a group's reduced ranges. A schedule replaces it with loops."""

    identity: float


def apply(name: str, *arguments: Expr | float) -> Expr:
    """Numbers take the dtype of the last expression among the arguments."""
    dtype = [argument for argument in arguments if isinstance(argument, Expr)][-1].dtype
    operands = tuple(argument if isinstance(argument, Expr) else Const(argument, dtype) for argument in arguments)
    return Apply(name, operands, BOOL if name in _PREDICATES else dtype)


def cast_to(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Apply("cast", (x,), dtype)


def moved(elements: Iterable[Element], bindings: Bindings) -> list[Element]:
    """`substitute`, for elements that have no operands."""
    return [Element(each.buffer, sizes.substitute(each.index, bindings)) for each in elements]


def is_less(a: Size, b: Size) -> Expr:
    return apply("less", Index(a), Index(b))


def all_of(conditions: Iterable[Expr | None]) -> Expr | None:
    """None stands for true."""
    result = None
    for condition in filter(None, conditions):
        result = condition if result is None else apply("bitwise_and", result, condition)
    return result


def walk(roots: Iterable[Expr], stop_at: type[Expr] | tuple[()] = (), known: Container[Expr] = ()) -> list[Expr]:
    """Each node once, after its operands, except `known` nodes and the insides of those of the type `stop_at`."""
    return post_order(roots, (lambda x: () if isinstance(x, stop_at) else x.operands) if stop_at else _operands, known)


def transform(
    roots: Sequence[Expr], change: Callable[[Expr], Expr], given: Mapping[Any, Expr] | None = None
) -> tuple[Expr, ...]:
    """Apply `change` to each node, operands first. A node in `given` is replaced whole."""
    done = dict(given or {})
    for expr in walk(roots, known=done):
        operands = tuple(map(done.__getitem__, old := expr.operands))
        done[expr] = change(expr if operands == old else expr.with_operands(*operands))
    return tuple(done[root] for root in roots)


def replaced(roots: Sequence[Expr], given: Mapping[Any, Expr]) -> tuple[Expr, ...]:
    return transform(roots, lambda expr: expr, given)


def substitute(roots: Sequence[Expr], bindings: Bindings) -> tuple[Expr, ...]:
    def change(expr: Expr) -> Expr:
        if isinstance(expr, Element):
            when = None if _is_true(expr.when) else expr.when
            return Element(expr.buffer, sizes.substitute(expr.index, bindings), expr.offset, when)
        return Index(sizes.substitute(expr.size, bindings)) if isinstance(expr, Index) else _unless_certain(expr)

    return transform(roots, change)


def _is_true(condition: Expr | None) -> bool:
    return isinstance(condition, Const) and condition.dtype == BOOL and bool(condition.value)


def _unless_certain(expr: Expr) -> Expr:
    """Drops the tests of an index that its bounds have settled."""
    match expr:
        case Apply("less", (Index(a), Index(b))) if sizes.surely_at_least(b - 1, a):
            return Const(True, BOOL)
        case Apply("bitwise_and", (a, b)) if _is_true(a) or _is_true(b):
            return b if _is_true(a) else a
        case Apply("where", (test, chosen, _)) if _is_true(test):
            return chosen
    return expr


def elements_in(roots: Iterable[Expr]) -> list[Element]:
    return [expr for expr in walk(roots) if isinstance(expr, Element)]


def buffers_in(roots: Iterable[Expr]) -> list[Buffer]:
    return list(dict.fromkeys(expr.buffer for expr in walk(roots) if isinstance(expr, Element | AddressOf)))


def indices_in(roots: Iterable[Expr]) -> list[Size]:
    return [
        expr.index if isinstance(expr, Element) else expr.size
        for expr in walk(roots)
        if isinstance(expr, Element | Index)
    ]


def symbols_in(*roots: Expr) -> frozenset[Symbol]:
    return sizes.symbols_of(*indices_in(roots))
