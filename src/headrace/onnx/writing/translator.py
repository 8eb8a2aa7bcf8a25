"""Walks a graph, and keeps track of how each value and size is had in ONNX."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import DType, Multiple, Primitive, Result
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.reductions import Reduce
from headrace.graph.sources import Constant, Input
from headrace.graph.views import Broadcast, Concat, Reshape, Slice, Transpose
from headrace.onnx.writing.nodes import REFUSED, Names, Nodes, Operand
from headrace.runtime.scope import Array
from headrace.sizes import Maximum, Minimum, Quotient, Shape, Size, Symbol, bounds_of, product, symbols_of, terms_of


class Options(NamedTuple):
    checks: bool = False
    """Whether bad data fail a run, as they do in headrace."""
    signed_weights: bool = False
    """Whether 8-bit weights stay int8, as TensorRT needs."""


class Compact(NamedTuple):
    """A tensor that gives a value when it is broadcast. Most of ONNX's arithmetic does that by itself."""

    tensor: str | Array
    shape: Shape


Written = str | Array | Compact | Sequence[str]
"""A list is for a primitive with several results."""

Rule = TypeVar("Rule", bound=Callable[..., Written])

_RULES: dict[type[Primitive], Callable[..., Written]] = {}
_FOLDED = (Reshape, Transpose, Slice, Concat, Cast, Elementwise, Reduce)


def writes(*primitives: type[Primitive]) -> Callable[[Rule], Rule]:
    """Register a function of the translator, the primitive, its value and its inputs. It may raise OperandError."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


class Translator(Nodes):
    """For one graph: the model's, or a loop's."""

    def __init__(self, names: Names, options: Options, outer: Translator | None = None) -> None:
        super().__init__(names, outer)
        self.options = options
        self.symbols: ChainMap[Symbol, str] = outer.symbols.new_child() if outer else ChainMap()
        self.heaps: dict[DType, str] = dict(outer.heaps) if outer else {}
        self.written: dict[Value, Compact] = {}
        self._results: dict[Value, Sequence[str]] = {}

    def nested(self) -> Translator:
        return Translator(self.names, self.options, self)

    def translate(self, graph: Graph) -> list[str]:
        """Its outputs, given that its inputs are `written`."""
        measured, given = defaultdict(list), {value.op: self.written[value] for value in graph.inputs}
        for symbol, value in graph.measures.items():
            measured[value].append(symbol)
        for value in graph.values:
            self.names.site = value.site
            if isinstance(value.op, Input):
                self.written[value] = given[value.op]
            else:
                self._write(value)
            for symbol in measured.get(value, ()):
                self.symbols[symbol] = self.add("Reshape", self[value], [1])
        outputs = [self[value] for value in graph.outputs]
        for check in graph.checks if self.options.checks else ():
            outputs[0] = self.unless(self.add("Less", self.size(check.larger), self.size(check.smaller)), outputs[0])
        return outputs

    def _write(self, value: Value) -> None:
        result: Written
        try:
            result = self._by_rule(value) if (folded := self._folded(value)) is None else folded
        except OperandError as error:
            refused = self.add(REFUSED, *(self[each] for each in value.inputs), reason=str(error))
            result = [refused] * len(value.op.types) if isinstance(value.op, Multiple) else refused
        if isinstance(result, str | np.ndarray):
            self.written[value] = Compact(result, value.shape)
        elif isinstance(result, Compact):
            self.written[value] = result
        else:
            self._results[value] = result

    def _by_rule(self, value: Value) -> Written:
        if isinstance(op := value.op, Result):
            return self._results[value.inputs[0]][op.position]
        if type(op) not in _RULES:
            raise OperandError("ONNX has no equivalent of this operator")
        return _RULES[type(op)](self, op, value, *value.inputs)

    def _folded(self, value: Value) -> Array | None:
        """What only rearranges or scales weights is done now, so that the runtime finds them constant."""
        if isinstance(op := value.op, Constant):
            return op.evaluate()
        if not isinstance(op, _FOLDED) or op.symbols or any(symbols_of(*each.shape) for each in value.inputs):
            return None
        arrays = [self.written[each].tensor for each in value.inputs]
        known = [each for each in arrays if isinstance(each, np.ndarray)]
        if len(known) < len(arrays) or np.prod(np.array(value.shape)) > 4 * sum(each.size for each in known):
            return None
        with np.errstate(all="ignore"):
            whole = (np.broadcast_to(array, np.array(each.shape, int)) for array, each in zip(known, value.inputs))
            return np.asarray(op.evaluate(*whole), value.dtype)

    def __getitem__(self, value: Value) -> str:
        """The name of the whole tensor."""
        tensor, shape = self.written[value]
        if shape != value.shape and product(shape) == value.size:
            return self.reshape(tensor, shape, value.shape)
        return self.name_of(tensor) if shape == value.shape else self.add("Expand", tensor, self.shape(value.shape))

    def known(self, value: Value) -> Array | None:
        """Its contents, less any broadcasting, if they are constant."""
        tensor = self.written[value].tensor
        return tensor if isinstance(tensor, np.ndarray) else None

    def reshape(self, x: Operand, old: Shape, new: Shape) -> str:
        """By a constant if possible, in which 0 copies a size and -1 is what is left."""
        if old == new:
            return self.name_of(x)
        varying = [axis for axis, size in enumerate(new) if not isinstance(size, int)]
        is_kept = all(old[axis : axis + 1] == new[axis : axis + 1] for axis in varying)
        if 0 not in new and (len(varying) <= 1 or is_kept):
            return self.add("Reshape", x, [size if isinstance(size, int) else 0 if is_kept else -1 for size in new])
        return self.add("Reshape", x, self.shape(new), allowzero=1)

    def shape(self, sizes: Sequence[Size]) -> str:
        """As an int64 vector."""
        parts: list[Any] = []
        for is_constant, run in groupby(sizes, lambda size: isinstance(size, int)):
            alike = list(run)
            parts += [alike] if is_constant else map(self.size, alike)
        return self.add("Concat", *parts, axis=0) if len(parts) > 1 else self.name_of(parts[0] if parts else [])

    def scalar(self, size: Size) -> str:
        return self.name_of(np.array(size, np.int64)) if isinstance(size, int) else self.add("Squeeze", self.size(size))

    def size(self, size: Size) -> str:
        """As an int64 vector of one element."""
        if isinstance(size, int):
            return self.name_of([size])
        if isinstance(size, Symbol):
            return self.symbols[size]
        if isinstance(size, Maximum | Minimum):
            return self.add("Max" if isinstance(size, Maximum) else "Min", *map(self.size, size.operands))
        if isinstance(size, Quotient):
            dividend, divisor = self.size(size.dividend), self.size(size.divisor)
            if not isinstance(size.divisor, int):
                divisor = self.add("Where", self.add("Equal", divisor, [0]), [1], divisor)
            if min(bounds_of(size.dividend)[0], bounds_of(size.divisor)[0]) < 0:  # Div rounds towards zero
                dividend = self.add("Sub", dividend, self.add("Mod", dividend, divisor))
            return self.add("Div", dividend, divisor)
        terms: list[Shape] = [(*atoms, k) if k != 1 or not atoms else atoms for atoms, k in terms_of(size).items()]
        return reduce(partial(self.add, "Add"), [reduce(partial(self.add, "Mul"), map(self.size, x)) for x in terms])

    def unless(self, failed: str, x: str) -> str:
        """`x`, by a node that fails if the one element of `failed` is true: ONNX has no assertion."""
        index = self.add("Reshape", self.cast(failed, np.int64), [])
        return self.add("Gather", self.add("Unsqueeze", x, [0]), index)


@writes(Broadcast)
def _broadcast(to: Translator, op: Broadcast, out: Value, x: Value) -> Compact:
    return to.written[x]
