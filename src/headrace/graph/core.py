"""Values and primitives. A graph is just the values that some outputs depend on."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace.errors import OperandError, Origin, Site, blame
from headrace.sizes import Bindings, Shape, Size, Symbol, Symbolic, product, substitute, symbols_of
from headrace.traversal import post_order

if TYPE_CHECKING:
    from headrace.graph.interpreter import Interpreter

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Axes: TypeAlias = tuple[int, ...]
Type: TypeAlias = tuple[Shape, DType]

BOOL = np.dtype("bool")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")
UINT32 = np.dtype("uint32")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")
LIST = np.dtype("uint64")
"""The handle of a list of tensors. Gradients flow through it, as through floats."""

serial_numbers = count()


class Measured(Symbol):
    """A size that comes from data, and is known only once part of the step has run."""


def measured_in(*sizes: Size) -> frozenset[Symbol]:
    return frozenset(symbol for symbol in symbols_of(*sizes) if isinstance(symbol, Measured))


_site: ContextVar[Site] = ContextVar("site", default=Site(Origin("<graph>"), "graph"))  # noqa: B039


def current_site() -> Site:
    return _site.get()


class building:  # a generator would take three times as long, and passes enter one for each value
    """Attribute the values made in this block, and its errors, to `site`."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __enter__(self) -> None:
        self._token = _site.set(self._site)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _site.reset(self._token)
        if isinstance(error, OperandError):
            with blame(self._site.origin, self._site.subject):
                raise error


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

    def gradient(self, cotangent: Any, out: Value, *inputs: Any, **_: Any) -> Sequence[Value | None]:
        """The cotangent of each input, or None where nothing flows back."""
        return [None] * len(inputs)

    def run(self, interpreter: Interpreter, *inputs: Any) -> Any:
        """Overridden by primitives that need more than their inputs."""
        return (self.bind(interpreter.sizes) if interpreter.sizes and self.symbols else self).evaluate(*inputs)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """Those in its attributes."""
        return frozenset(_symbols_in(tuple(getattr(self, each.name) for each in fields(self))))

    def bind(self, sizes: Bindings) -> Primitive:
        def bound(attribute: Any) -> Any:
            if isinstance(attribute, tuple):
                return tuple(map(bound, attribute))
            return substitute(attribute, sizes) if isinstance(attribute, Symbolic) else attribute

        return replace(self, **{each.name: bound(getattr(self, each.name)) for each in fields(self)})


def _symbols_in(attribute: Any) -> Iterator[Symbol]:
    if isinstance(attribute, tuple):
        for each in attribute:
            yield from _symbols_in(each)
    else:
        yield from getattr(attribute, "symbols", ())


@dataclass(frozen=True)
class Multiple(Primitive):
    """A primitive with several results, each of which a Result picks out.

    It evaluates to a list, and its `gradient` takes a dictionary of cotangents by position, and its own node.
    """

    types: tuple[Type, ...] = field(repr=False)

    def infer(self, *inputs: Value) -> Type:
        return (), BOOL

    def results(self, node: Value) -> list[Value]:
        return [Result(position, *each)(node) for position, each in enumerate(self.types)]

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """Not those of `types`, which may be measured from its own results."""
        return frozenset(_symbols_in(tuple(getattr(self, each.name) for each in fields(self)[1:])))


@dataclass(frozen=True)
class Result(Primitive):
    position: int
    shape: Shape
    dtype: DType

    def infer(self, node: Value) -> Type:
        return self.shape, self.dtype

    def run(self, interpreter: Interpreter, results: Sequence[Array]) -> Array:
        return results[self.position]


Operand: TypeAlias = "Value | float | Size"


_dtype_name = cache(str)
"""NumPy is slow to spell one, and operators spell their operands in every message that they may need."""


def _elementwise(name: str, *operands: Operand) -> Value:
    return _apply()(name, *operands)


@cache
def _apply() -> Callable[..., Value]:
    from headrace.graph.elementwise import apply  # which needs Value itself

    return apply


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Value:
    """A tensor, and how it is computed. `==` is identity; compare elements with `equal`."""

    op: Primitive
    inputs: tuple[Value, ...]
    shape: Shape
    dtype: DType
    site: Site
    serial: int = field(init=False, default_factory=serial_numbers.__next__)
    """Tells what was made before a loop's body from what was made in it."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    def __repr__(self) -> str:
        return f"{_dtype_name(self.dtype)}{list(self.shape)}"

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
    return post_order(outputs, attrgetter("inputs"), known)


def describe(outputs: Sequence[Value]) -> str:
    """The graph as text, one value a line."""
    names = {value: f"%{number}" for number, value in enumerate(topological(outputs))}
    lines = [
        " ".join([f"{name}: {value} = {value.op}", *map(names.__getitem__, value.inputs)])
        for value, name in names.items()
    ]
    return "\n".join([*lines, "return " + " ".join(names[output] for output in outputs)])
