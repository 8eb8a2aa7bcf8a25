"""Values and primitives. A graph is just the values that some outputs depend on."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace.errors import Origin, blame
from headrace.sizes import Bindings, Shape, Size, Symbolic, product, substitute
from headrace.traversal import post_order

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Axes: TypeAlias = tuple[int, ...]

BOOL = np.dtype("bool")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")
UINT32 = np.dtype("uint32")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")


@dataclass(frozen=True)
class Site:
    """What the user asked for that led to a value."""

    origin: Origin
    subject: str


_site: ContextVar[Site] = ContextVar("site", default=Site(Origin("<graph>"), "graph"))  # noqa: B039


@contextmanager
def building(site: Site) -> Iterator[None]:
    """Attribute the values made in this block, and its errors, to `site`."""
    token = _site.set(site)
    try:
        with blame(site.origin, site.subject):
            yield
    finally:
        _site.reset(token)


@dataclass(frozen=True)
class Primitive:
    """An operation with its attributes. Calling it on values makes a new value."""

    def __call__(self, *inputs: Value) -> Value:
        return Value(self, inputs, *self.infer(*inputs), _site.get())

    # The signatures are open because each primitive names its own inputs.
    def infer(self, *inputs: Any, **_: Any) -> tuple[Shape, DType]:
        """The result's type. Raises OperandError if the inputs do not fit."""
        raise NotImplementedError

    def evaluate(self, *inputs: Any, **_: Any) -> Array:
        """The reference result. Every size in the attributes is a constant by now."""
        raise NotImplementedError

    def gradient(self, cotangent: Value, out: Value, *inputs: Any, **_: Any) -> Sequence[Value | None]:
        """The cotangent of each input, or None where nothing flows back."""
        return [None] * len(inputs)

    def bind(self, sizes: Bindings) -> Primitive:
        def bound(attribute: Any) -> Any:
            if isinstance(attribute, tuple):
                return tuple(map(bound, attribute))
            return substitute(attribute, sizes) if isinstance(attribute, Symbolic) else attribute

        return replace(self, **{field.name: bound(getattr(self, field.name)) for field in fields(self)})


Operand: TypeAlias = "Value | float | Size"


def _elementwise(name: str, *operands: Operand) -> Value:
    from headrace.graph.elementwise import apply  # which needs Value itself

    return apply(name, *operands)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Value:
    """A tensor, and how it is computed. `==` is identity; compare elements with `equal`."""

    op: Primitive
    inputs: tuple[Value, ...]
    shape: Shape
    dtype: DType
    site: Site

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __add__(self, other: Operand) -> Value:
        return _elementwise("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return _elementwise("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _elementwise("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _elementwise("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return _elementwise("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _elementwise("divide", other, self)

    def __neg__(self) -> Value:
        return _elementwise("negative", self)

    def __lt__(self, other: Operand) -> Value:
        return _elementwise("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return _elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _elementwise("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return _elementwise("less_equal", other, self)

    def __and__(self, other: Operand) -> Value:
        return _elementwise("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Value:
        return _elementwise("bitwise_or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _elementwise("bitwise_xor", self, other)

    def __invert__(self) -> Value:
        return _elementwise("invert", self)

    def __rshift__(self, other: int) -> Value:
        return _elementwise("right_shift", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the program runs; choose with `where`")


def topological(outputs: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """Every value that `outputs` depend on, each after its inputs. The search stops short of `known` values."""
    return post_order(outputs, lambda value: value.inputs, known)


def describe(outputs: Sequence[Value]) -> str:
    """The graph as text, one value a line."""
    names = {value: f"%{number}" for number, value in enumerate(topological(outputs))}
    lines = [
        " ".join([f"{name}: {value} = {value.op}", *map(names.__getitem__, value.inputs)])
        for value, name in names.items()
    ]
    return "\n".join([*lines, "return " + " ".join(names[output] for output in outputs)])
