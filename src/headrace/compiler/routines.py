"""Translates a routine from Python to the kernel language. `graph/routines.py` gives the rules."""

import ast
import builtins
import inspect
import math
import operator
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from headrace.graph.routines import Routine, prefetch, widened
from headrace.kernels.cpu.loops import spread, task_count
from headrace.kernels.expressions import BOOL, INT64, Apply, Buffer, Const, DType, Element, Expr, Index, Variable, apply
from headrace.kernels.group import Range
from headrace.kernels.statements import Break, Continue, Fail, If, Kernel, Prefetch, Repeat, Statement, assign
from headrace.kernels.target import Target
from headrace.sizes import Shape, Symbolic

_FLOAT64, _UINT64 = np.dtype("float64"), np.dtype("uint64")
_WIDTHS = [BOOL, INT64, _FLOAT64]

_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.Pow: ("power", operator.pow),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.LShift: ("left_shift", operator.lshift),
    ast.RShift: ("right_shift", operator.rshift),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
}
_FLOAT_FUNCTIONS = {getattr(module, name): name for module in (np, math) for name in ("exp", "log", "sqrt")}
_CONVERSIONS: dict[Any, DType] = {bool: BOOL, int: INT64, float: _FLOAT64}


@dataclass(frozen=True)
class Tensor:
    buffer: Buffer
    shape: Shape


def routine_kernel(op: Routine, tensors: Sequence[Tensor], target: Target) -> Kernel:
    """`tensors` are its inputs and then its outputs, all row-major."""
    item, block = routine_body(op, tensors)
    body, tasks = spread([item], task_count(op.work, target), block)
    return Kernel(op.function.__name__.strip("_"), body, tasks, op.work)


def routine_body(op: Routine, tensors: Sequence[Tensor]) -> tuple[Range, list[Statement]]:
    """The range of its items, and what is done for each."""
    item = Range.named("item", op.items)
    dtypes: dict[str, DType] = {}
    while True:  # a name that is given a wider number than it began with must be wide from the start
        before, block = dict(dtypes), list[Statement]()
        _Translator(op.function, block, dtypes, "").call([Index(item.symbol), *tensors], dict(op.constants))
        if dtypes == before:
            return item, block


@cache
def _syntax(function: Callable[..., Any]) -> ast.FunctionDef:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def _number(x: Any, dtype: DType | None = None) -> Expr:
    if isinstance(x, Symbolic):
        x = Index(x)
    elif not isinstance(x, Expr):
        x = Const(x, widened(np.asarray(x).dtype))
    return x if dtype is None or x.dtype == dtype else Apply("cast", (x,), dtype)


def _widest(*dtypes: DType) -> DType:
    return max(dtypes, key=_WIDTHS.index)


def _combine(name: str, *operands: Any) -> Expr:
    least = _FLOAT64 if name in ("divide", "power") else BOOL if name.startswith("bitwise") else INT64
    dtype = _widest(least, *(_number(each).dtype for each in operands))
    a, b = (_number(each, dtype) for each in operands)
    match name:
        case "greater" | "greater_equal":
            return apply(name.replace("greater", "less"), b, a)
        case "not_equal":
            return apply("invert", apply("equal", a, b))
        case "remainder":
            return apply("subtract", a, apply("multiply", apply("floor_divide", a, b), b))
    return apply(name, a, b)


def _is_static(x: Any) -> bool:
    return not isinstance(x, Expr | Symbolic)


class _Translator:
    """For one call. An expression gives an Expr, a Tensor, or whatever Python object it is known to be."""

    def __init__(
        self, function: Callable[..., Any], block: list[Statement], dtypes: dict[str, DType], path: str
    ) -> None:
        self.function, self.block, self.dtypes, self.path = function, block, dtypes, path
        self.names: dict[str, Any] = {}

    def call(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        bound = inspect.signature(self.function).bind(*arguments, **keywords)
        bound.apply_defaults()
        *body, last = _syntax(self.function).body
        assigned = {
            node.id
            for node in ast.walk(_syntax(self.function))
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        for name, value in bound.arguments.items():
            if name in assigned:
                self.set(name, value)
            else:
                self.names[name] = value
        self.statements(body if isinstance(last, ast.Return) else [*body, last])
        return self.value(last.value) if isinstance(last, ast.Return) and last.value else None

    def unsupported(self, node: ast.AST) -> NotImplementedError:
        return NotImplementedError(f"the routine {self.function.__name__} cannot use `{ast.unparse(node)}`")

    @contextmanager
    def inner_block(self) -> Iterator[list[Statement]]:
        outer, self.block = self.block, []
        yield self.block
        self.block = outer

    def set(self, name: str, value: Any) -> Variable:
        key, number = f"{self.path}{name}", _number(value)
        dtype = self.dtypes[key] = _widest(self.dtypes.get(key, BOOL), number.dtype)
        if name not in self.names or self.names[name].dtype != dtype:
            self.names[name] = Variable(key, dtype)
        variable: Variable = self.names[name]
        self.block.append(assign(variable, _number(number, dtype)))
        return variable

    def held(self, value: Any) -> Any:
        """Its value now, whatever is assigned later."""
        if isinstance(value, tuple):
            return tuple(map(self.held, value))
        if not isinstance(value, Expr):
            return value
        variable = Variable("held", value.dtype)
        self.block.append(assign(variable, value))
        return variable

    def statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.held(self.value(value))
                for target in targets:
                    self.store(target, result)
            case ast.AnnAssign(target, _, value) if value is not None:
                self.store(target, self.value(value))
            case ast.AugAssign(target, op, value):
                self.store(target, self.binary(op, self.value(target), self.value(value)))
            case ast.If(test, body, otherwise):
                self.branch(self.value(test), lambda: self.statements(body), lambda: self.statements(otherwise))
            case ast.While(test, body, []):
                with self.inner_block() as block:
                    self.block.append(If(_number(self.value(test), BOOL), [], [Break()]))
                    self.statements(body)
                self.block.append(Repeat(block))
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                self.count(name, [self.held(self.value(bound)) for bound in bounds], body)
            case ast.Break() | ast.Continue():
                self.block.append(Break() if isinstance(node, ast.Break) else Continue())
            case ast.Assert(test):
                self.block.append(Fail(apply("invert", _number(self.value(test), BOOL))))
            case ast.Expr(value):
                self.value(value)
            case ast.Pass():
                pass
            case _:
                raise self.unsupported(node)

    def branch(self, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> None:
        if _is_static(test):
            (yes if test else no)()
            return
        with self.inner_block() as body:
            yes()
        with self.inner_block() as otherwise:
            no()
        self.block.append(If(_number(test, BOOL), body, otherwise))

    def count(self, name: str, bounds: list[Any], body: Sequence[ast.stmt]) -> None:
        start, stop, step = (*([0] if len(bounds) == 1 else []), *bounds, 1)[:3]
        upcoming = self.held(_number(start, INT64))
        with self.inner_block() as block:
            self.block.append(If(_combine("less" if step > 0 else "greater", upcoming, stop), [], [Break()]))
            self.set(name, upcoming)
            self.block.append(assign(upcoming, _combine("add", upcoming, step)))
            self.statements(body)
        self.block.append(Repeat(block))

    def store(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.set(name, value)
            case ast.Tuple(parts):
                for part, each in zip(parts, value, strict=True):
                    self.store(part, each)
            case ast.Subscript(tensor, index):
                element = self.element(self.value(tensor), self.value(index))
                self.block.append(assign(element, _number(value, element.dtype)))
            case _:
                raise self.unsupported(target)

    def element(self, tensor: Tensor, index: Any, is_checked: bool = True) -> Element:
        offset: Any = None
        for coordinate, size in zip(index if isinstance(index, tuple) else [index], tensor.shape, strict=True):
            if is_checked:  # as an unsigned number, a negative index is too large
                self.block.append(Fail(apply("less_equal", _number(size, _UINT64), _number(coordinate, _UINT64))))
            offset = (
                _number(coordinate, INT64)
                if offset is None
                else _combine("add", _combine("multiply", offset, size), coordinate)
            )
        return Element(tensor.buffer, 0, offset)

    def binary(self, op: ast.AST, a: Any, b: Any) -> Any:
        name, function = _OPERATORS[type(op)]
        return function(a, b) if _is_static(a) and _is_static(b) else _combine(name, a, b)

    def choice(self, node: ast.expr, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """Only the chosen side is computed."""
        if _is_static(test):
            return yes() if test else no()
        name = f"choice at {node.lineno}:{node.col_offset}:{node.end_col_offset}"
        self.branch(test, lambda: self.set(name, yes()), lambda: self.set(name, no()))
        return self.names[name]

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                scopes = (
                    self.names,
                    inspect.getclosurevars(self.function).nonlocals,
                    self.function.__globals__,
                    vars(builtins),
                )
                return next(scope[name] for scope in scopes if name in scope)
            case ast.Tuple(parts):
                return tuple(map(self.value, parts))
            case ast.Attribute(owner, name):
                return getattr(self.value(owner), name)
            case ast.Subscript(container, index):
                tensor, position = self.value(container), self.value(index)
                if not isinstance(tensor, Tensor):
                    return tensor[position]
                return self.held(_number(self.element(tensor, position), widened(tensor.buffer.dtype)))
            case ast.BinOp(a, op, b):
                return self.binary(op, self.value(a), self.value(b))
            case ast.UnaryOp(ast.USub(), x):
                return self.binary(ast.Mult(), -1, self.value(x))
            case ast.UnaryOp(ast.Not(), x):
                return not operand if _is_static(operand := self.value(x)) else apply("invert", _number(operand, BOOL))
            case ast.Compare(first, ops, others):
                operands = [self.value(each) for each in (first, *others)]
                return reduce(
                    lambda a, b: self.binary(ast.BitAnd(), a, b), map(self.binary, ops, operands, operands[1:])
                )
            case ast.BoolOp(op, [first, *others]):
                left = self.value(first)
                rest = others[0] if len(others) == 1 else ast.copy_location(ast.BoolOp(op, others), others[0])
                sides = (lambda: self.value(rest)), (lambda: left)
                return self.choice(node, left, *(sides if isinstance(op, ast.And) else reversed(sides)))
            case ast.IfExp(test, yes, no):
                return self.choice(node, self.value(test), lambda: self.value(yes), lambda: self.value(no))
            case ast.Call(function, arguments, keywords):
                named = {str(each.arg): self.held(self.value(each.value)) for each in keywords}
                return self.invoke(
                    node, self.value(function), [self.held(self.value(each)) for each in arguments], named
                )
        raise self.unsupported(node)

    def invoke(self, node: ast.expr, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if function is len:
            return arguments[0].shape[0]
        if function is prefetch:
            return self.block.append(Prefetch([self.element(arguments[0], tuple(arguments[1:]), is_checked=False)]))
        if function in _CONVERSIONS:
            return _number(arguments[0], _CONVERSIONS[function])
        if function in _FLOAT_FUNCTIONS:
            return apply(_FLOAT_FUNCTIONS[function], _number(arguments[0], _FLOAT64))
        if function is abs:
            return apply("absolute", _number(arguments[0]))
        if function in (min, max):
            return reduce(lambda a, b: _combine("minimum" if function is min else "maximum", a, b), arguments)
        if not inspect.isfunction(function):
            raise self.unsupported(node)
        path = f"{self.path}{node.lineno}:{node.col_offset}/"
        return _Translator(function, self.block, self.dtypes, path).call(arguments, keywords)
