"""Any routine, as Loop and If nodes on scalars. It gives the right results, slowly: each store copies its array."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.compiler.routines import Tensor, routine_body
from headrace.compiler.storage import HeapView, heap_as
from headrace.graph import BOOL, INT64, Value
from headrace.graph.heap import HeapWords
from headrace.graph.routines import Routine
from headrace.kernels.expressions import Apply, Buffer, Const, Element, Expr, Index, Variable
from headrace.kernels.statements import Assign, Block, Break, Continue, If, Repeat, Statement, each_statement
from headrace.onnx.writing.arithmetic import apply
from headrace.onnx.writing.movement import filled
from headrace.onnx.writing.nodes import Declared, Operand, stored_as
from headrace.onnx.writing.translator import Translator
from headrace.sizes import Symbol, product
from headrace.traversal import post_order

Place = Variable | Buffer
Places = dict[Place, None]
"""A set in a fixed order, so that a model is written the same way every time."""

_BROKE, _JUMPED = Variable("broke", BOOL), Variable("broke or continued", BOOL)
_TRUE, _FALSE = np.ones((), BOOL), np.zeros((), BOOL)


def as_scalar_loops(to: Translator, op: Routine, *inputs: Value) -> list[str]:
    types = [*((x.shape, x.dtype) for x in inputs), *op.types]
    tensors = [Tensor(Buffer("", stored_as(dtype), product(shape)), shape) for shape, dtype in types]
    for at in (at for at, x in enumerate(inputs) if isinstance(x.op, HeapWords)):
        tensors[at] = Tensor(heap_as(INT64), inputs[at].shape)
    first = [to.add("Reshape", to[x], [-1]) for x in inputs]
    first += [filled(to, (product(shape),), 0, dtype) for shape, dtype in op.types]
    item, body = routine_body(op, tensors)
    writer = _Writer(to, {each.buffer: name for each, name in zip(tensors, first)})
    writer.loop(body, {}, (item.symbol, to.scalar(op.items)))
    return [to.reshape(writer.state[x.buffer], (x.buffer.size,), x.shape) for x in tensors[len(inputs) :]]


def _read(*expressions: Expr) -> Places:
    return {x: None for x in post_order(expressions, lambda x: x.operands) if isinstance(x, Variable)}


def _flow(block: Block) -> tuple[Places, Places]:
    """The variables that it may read before it sets them, and those that it surely sets."""
    exposed: Places = {}
    settled: Places = {}
    for statement in block:
        read: Places = {}
        new: Places = {}
        match statement:
            case Assign([target], [value]):
                read = _read(value, *target.operands)
                new = {target: None} if isinstance(target, Variable) else {}
            case If(condition, body, otherwise):
                (first, one), (second, other) = _flow(body), _flow(otherwise)
                read, new = _read(condition) | first | second, {each: None for each in one if each in other}
            case Repeat(body):
                read = _flow(body)[0]
        exposed |= {each: None for each in read if each not in settled}
        settled |= new
    return exposed, settled


def _changed(block: Block, live: Places) -> list[Place]:
    """The arrays that it stores to, and the `live` variables that it sets."""
    targets = (each.targets[0] for each in each_statement(block) if isinstance(each, Assign))
    return list(
        {x.buffer if isinstance(x, Element) else x: None for x in targets if isinstance(x, Element) or x in live}
    )


def _jumps(block: Block) -> Iterator[Statement]:
    """Its breaks and continues, but for those of loops inside it."""
    for statement in block:
        if isinstance(statement, If):
            yield from _jumps([*statement.body, *statement.otherwise])
        elif isinstance(statement, Break | Continue):
            yield statement


class _Writer:
    """For one graph. `state` has the present value of each variable and array."""

    def __init__(self, to: Translator, state: dict[Place, Operand]) -> None:
        self.to, self.state = to, state

    def nested(self) -> "_Writer":
        return _Writer(self.to.nested(), dict(self.state))

    def present(self, place: Place) -> Operand:
        return self.state.get(place, np.zeros((), place.dtype))

    def declare(self, place: Place) -> Declared:
        return self.to.declare(place.dtype, int(isinstance(place, Buffer)))

    def run(self, block: Block, live: Places) -> None:
        """`live` are the variables that may be read afterwards. Assertions and checks of indices are left out."""
        for position, statement in enumerate(block):
            rest = block[position + 1 :]
            match statement:
                case Assign([Element(buffer, _, Expr() as offset)], [value]):
                    index, update = (self.to.add("Unsqueeze", self.value(each), [0]) for each in (offset, value))
                    self.state[buffer] = self.to.add("ScatterElements", self.state[buffer], index, update)
                case Assign([Variable() as target], [value]):
                    self.state[target] = self.value(value)
                case Break() | Continue():
                    self.state |= {_JUMPED: _TRUE, _BROKE: _TRUE if isinstance(statement, Break) else _FALSE}
                    return
                case Repeat(body):
                    self.loop(body, live | _flow(rest)[0])
                case If(_, [Break() | Continue()], otherwise):
                    return self.branch(replace(statement, otherwise=[*otherwise, *rest]), live)
                case If(_, body, [Break() | Continue()]):
                    return self.branch(replace(statement, body=[*body, *rest]), live)
                case If():
                    self.branch(statement, live | _flow(rest)[0])
                    if any(_jumps([statement])):
                        return self.branch(If(_JUMPED, [], rest), live)

    def branch(self, statement: If, live: Places) -> None:
        places = _changed([statement], live) + [_BROKE, _JUMPED] * any(_jumps([statement]))
        if not places:
            return
        bodies: dict[str, Any] = {}
        for name, block in ("then_branch", statement.body), ("else_branch", statement.otherwise):
            (inner := self.nested()).run(block, live)
            bodies[name] = inner.to.body([], [(inner.present(place), self.declare(place)) for place in places])
        self.state.update(
            zip(places, self.to.add_several(len(places), "If", self.value(statement.condition), **bodies))
        )

    def loop(self, block: Block, live: Places, counted: tuple[Symbol, str] | None = None) -> None:
        """Until it breaks; or with a symbol for the number of the pass, for that many passes."""
        live = live | _flow(block)[0]
        if not (places := _changed(block, live)):
            return
        inner, count, flag = self.nested(), self.to.declare(INT64, 0), self.to.declare(BOOL, 0)
        carried = list(map(self.declare, places))
        inner.state |= {_BROKE: _FALSE, _JUMPED: _FALSE} | {place: each.name for place, each in zip(places, carried)}
        if counted:
            inner.to.symbols[counted[0]] = inner.to.add("Unsqueeze", count.name, [0])
        inner.run(block, live)
        outputs: list[tuple[Operand, Declared]] = [(inner.to.add("Not", inner.state[_BROKE]), self.declare(_BROKE))]
        body = inner.to.body([count, flag, *carried], outputs + [(inner.state[x], self.declare(x)) for x in places])
        first = (counted[1] if counted else "", _TRUE, *map(self.present, places))
        self.state.update(zip(places, self.to.add_several(len(places), "Loop", *first, body=body)))

    def value(self, expression: Expr) -> Operand:
        match expression:
            case Const(number, dtype):
                return np.array(number, dtype)
            case Index(size):
                return self.to.scalar(size)
            case Variable():
                return self.present(expression)
            case Element(HeapView() as heap, _, Expr() as offset):
                # ONNX Runtime folds constants even in a branch that is never taken, and 1.23 fails if it cannot.
                last = self.to.add("Sub", self.to.add("Size", self.state[heap]), self.to.scalar(1))
                return self.to.add("Gather", self.state[heap], self.to.add("Min", self.value(offset), last))
            case Element(buffer, _, Expr() as offset):
                return self.to.add("Gather", self.state[buffer], self.value(offset))
            case Apply("cast", (x,), dtype):
                return self.to.cast(self.value(x), dtype)
        assert isinstance(expression, Apply)
        return apply(self.to, expression.name, expression.arguments[-1].dtype, *map(self.value, expression.arguments))
