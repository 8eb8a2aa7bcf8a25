"""Primitives that compute, as ONNX's nodes."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from headrace.graph import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value
from headrace.graph.core import LIST, DType
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.reductions import Contract, Reduce, identity
from headrace.graph.sources import Extent, Iota
from headrace.onnx.writing.nodes import Nodes, Operand, stored_as
from headrace.onnx.writing.translator import Compact, Translator, writes
from headrace.sizes import Shape, Size, product

_NODES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "invert": "BitwiseNot",
    **{name: name.capitalize() for name in ("sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "floor", "where")},
}
_ON_BOOLEANS = {"bitwise_and": "And", "minimum": "And", "bitwise_or": "Or", "maximum": "Or"}
_ON_BOOLEANS |= {"bitwise_xor": "Xor", "invert": "Not"}
_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "maximum": "ReduceMax", "minimum": "ReduceMin"}
_POWERS_OF_TWO = 1 << np.arange(64, dtype=np.int64)


def working_type(dtype: DType) -> DType:
    """Runtimes have few kernels for the other types."""
    return dtype if dtype in (FLOAT32, FLOAT64, INT32, INT64, LIST) else FLOAT32 if dtype.kind == "f" else INT64


def converted(to: Nodes, x: Operand, old: DType, new: DType) -> Operand:
    return x if stored_as(old) == stored_as(new) else x.astype(new) if isinstance(x, np.ndarray) else to.cast(x, new)


def widely(to: Translator, x: Value, compute: Callable[[Operand, DType], Operand]) -> str:
    """A function of `x` and of the type in which it is computed, whose result has the type of `x`."""
    wide = working_type(x.dtype)
    return to.name_of(converted(to, compute(converted(to, to[x], x.dtype, wide), wide), wide, x.dtype))


def _broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)[::-1]


def _without_leading_ones(x: Compact) -> Compact:
    """Runtimes fuse a constant only if it is a scalar, and a bias only if it is a vector."""
    tensor = x.tensor
    while isinstance(tensor, np.ndarray) and tensor.shape[:1] == (1,):
        tensor = tensor.reshape(tensor.shape[1:])
    return Compact(tensor, tensor.shape) if isinstance(tensor, np.ndarray) else x


@writes(Elementwise)
def _elementwise(to: Translator, op: Elementwise, out: Value, *inputs: Value) -> Compact:
    operands = [_without_leading_ones(to.written[each]) for each in inputs]
    result = apply(to, op.name, inputs[-1].dtype, *(each.tensor for each in operands))
    return Compact(result, _broadcast_shape([each.shape for each in operands]))


def apply(to: Nodes, name: str, dtype: DType, *operands: Operand) -> str:
    """One of the graph's elementwise functions, of operands of `dtype`."""
    if dtype == BOOL and name in _ON_BOOLEANS:
        return to.add(_ON_BOOLEANS[name], *operands)
    wide = FLOAT32 if name == "erf" else working_type(dtype)
    tests = operands[: name == "where"]
    numbers = [converted(to, each, dtype, wide) for each in operands[len(tests) :]]
    if name in _NODES:
        result = to.add(_NODES[name], *tests, *numbers)
    elif name == "left_shift":  # which only routines have, in int64
        result = to.add("Mul", numbers[0], to.add("Gather", _POWERS_OF_TWO, numbers[1]))
    elif name == "right_shift":
        result = _shifted(to, stored_as(wide), *numbers)
    elif dtype.kind == "f":
        result = to.add("Mod", *numbers, fmod=1)
    else:
        result = _divided(to, name, stored_as(wide), *numbers)
    return result if name in ("less", "less_equal", "equal") else to.name_of(converted(to, result, wide, dtype))


def _shifted(to: Nodes, dtype: DType, x: Operand, bits: Operand) -> str:
    """ONNX shifts only unsigned integers. This divides, twice where one power of two might not fit in the type."""
    most = np.array(8 * dtype.itemsize - 2, dtype)
    if isinstance(bits, np.ndarray) and (bits <= most).all():
        return _divided(to, "floor_divide", dtype, x, np.asarray(_POWERS_OF_TWO[bits], dtype))
    first = to.add("Min", bits, most)
    for part in first, to.add("Min", to.add("Sub", bits, first), most):
        x = _divided(to, "floor_divide", dtype, x, to.cast(to.add("Gather", _POWERS_OF_TWO, part), dtype))
    return to.name_of(x)


def _divided(to: Nodes, name: str, dtype: DType, x: Operand, y: Operand) -> str:
    """For integers. Dividing by zero gives zero here, and would kill a runtime's process."""
    zero, one = np.zeros((), dtype), np.ones((), dtype)
    is_safe = isinstance(y, np.ndarray) and y.all()
    divisor = y if is_safe else to.add("Where", to.add("Equal", y, zero), one, y)
    if name == "fmod":
        return to.add("Sub", x, to.add("Mul", to.add("Div", x, divisor), divisor))
    quotient = to.add("Div", to.add("Sub", x, to.add("Mod", x, divisor)), divisor)
    return quotient if is_safe else to.add("Where", to.add("Equal", y, zero), zero, quotient)


@writes(Cast)
def _cast(to: Translator, op: Cast, out: Value, x: Value) -> Compact:
    tensor, shape = to.written[x]
    return Compact(to.cast(tensor, op.dtype), shape)


@writes(Extent)
def _extent(to: Translator, op: Extent, out: Value) -> str:
    return to.scalar(op.size)


@writes(Iota)
def _iota(to: Translator, op: Iota, out: Value) -> str:
    return count_to(to, op.size)


def count_to(to: Translator, size: Size) -> str:
    return to.add("Range", to.scalar(0), to.scalar(size), to.scalar(1))


@writes(Reduce)
def _reduce(to: Translator, op: Reduce, out: Value, x: Value) -> str:
    def reduced(wide: Operand, dtype: DType) -> str:
        result = to.add(_REDUCTIONS[op.combiner], wide, op.axes, keepdims=0)
        if dtype == x.dtype:
            return result
        return to.add(_NODES[op.combiner], result, np.array(identity(op.combiner, x.dtype), dtype))  # for no elements

    return widely(to, x, reduced)


def transposed(to: Nodes, x: Operand, order: Sequence[int]) -> Operand:
    if list(order) == sorted(order):
        return x
    return x.transpose(order) if isinstance(x, np.ndarray) else to.add("Transpose", x, perm=list(order))


@writes(Contract)
def _contract(to: Translator, op: Contract, out: Value, a: Value, b: Value) -> str:
    """As a MatMul, which runtimes do far better than an Einsum."""
    sizes, wide = op.sizes(a, b), working_type(out.dtype)
    batch = [letter for letter in op.result if letter in op.left and letter in op.right]
    rows, columns = ([letter for letter in op.result if letter not in term] for term in (op.right, op.left))
    outer = [[letter] for letter in batch]
    row_axes = [[letter] for letter in rows] if rows and not batch else [rows]

    def merged(groups: Sequence[Sequence[str]]) -> Shape:
        return tuple(product(sizes[letter] for letter in group) for group in groups)

    def matrices(x: Value, term: str, groups: Sequence[Sequence[str]]) -> Operand:
        order, known = [letter for group in groups for letter in group], to.known(x)
        whole = known if known is not None and known.shape == x.shape else to[x]
        moved = transposed(to, converted(to, whole, x.dtype, wide), [term.index(letter) for letter in order])
        return to.reshape(moved, merged(order), merged(groups))

    left = matrices(a, op.left, [*outer, *row_axes, op.summed])
    result = to.add("MatMul", left, matrices(b, op.right, [*outer, op.summed, columns]))
    order = [*batch, *rows, *columns]
    result = to.reshape(result, merged([*outer, *row_axes, columns]), merged(order))
    return to.name_of(converted(to, transposed(to, result, list(map(order.index, op.result))), wide, out.dtype))
