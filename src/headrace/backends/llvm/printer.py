"""Prints a kernel as an LLVM function `i32 (ptr arguments, i64 task, ptr scratch)`, which returns 1 if it fails."""

import numpy as np

from headrace.backends.llvm import arithmetic, memory
from headrace.backends.llvm.builder import Builder, Operand, constant, type_name
from headrace.backends.llvm.indices import Indices
from headrace.backends.llvm.memory import Address
from headrace.kernels.expressions import (
    BOOL,
    INT64,
    AcrossLanes,
    AddressOf,
    Apply,
    Buffer,
    Const,
    DType,
    Element,
    Expr,
    Index,
    Variable,
    walk,
)
from headrace.kernels.statements import (
    TASK,
    Assign,
    Block,
    Break,
    Continue,
    Fail,
    Hold,
    If,
    Kernel,
    Lanes,
    Let,
    Loop,
    Prefetch,
    Repeat,
    Statement,
    TransposeLanes,
    each_statement,
)
from headrace.runtime.plan import SCRATCH_BYTES
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import evaluate, round_up, surely_at_least

ENTRY = "ENTRY"
"""Stands for the function's name, which is made from the rest of the text."""

_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
"""Without the second, LLVM may split 512-bit vectors in two."""
_LONGEST_OPTIMISED = 1000
"""In lines, for a kernel that only keeps the books. LLVM's schedulers take time that is quadratic in a straight run."""


def print_kernel(kernel: Kernel, address_bits: int = 64) -> str:
    """Each argument takes 64 bits, whatever an address does."""
    return _Printer(kernel.original or kernel, np.dtype(f"int{address_bits}")).module()


class _Printer:
    def __init__(self, kernel: Kernel, narrow: DType) -> None:
        self.kernel = kernel
        self.builder = Builder()
        self.indices = Indices(self.builder, narrow)
        self.buffers: dict[Buffer, str] = {}
        self.variables: dict[Variable, str] = {}
        self.repeating: list[tuple[str, str]] = []
        """The labels at the top of each open Repeat, and after it."""
        self.computed: dict[Expr, Operand] = {}
        """By the statement in hand."""
        self.hides_outer_loops = not any(isinstance(each, Hold) for each in each_statement(kernel.body))
        """That saves a quarter of LLVM's time. But rows then share no pointer, which slows an in-order core."""

    def module(self) -> str:
        builder = self.builder
        self.indices.bind(TASK, Operand("%task", INT64))
        for number, argument in enumerate(self.kernel.arguments):
            place = memory.advance(builder, "%arguments", INT64, constant(number))
            if isinstance(argument, Buffer):
                self.buffers[argument] = builder.pinned(f"load ptr, ptr {place}", INT64).text
            else:
                self.indices.bind(argument, builder.pinned(f"load i64, ptr {place}", INT64))
        used = 0
        for buffer in self.kernel.scratch:
            self.buffers[buffer] = builder.named(f"getelementptr i8, ptr %scratch, i64 {used}")
            used += evaluate(round_up(buffer.bytes, ALIGNMENT), {})
        assert used <= SCRATCH_BYTES
        self.block(self.kernel.body)
        is_plain = self.kernel.work == 0 and not self.variables and len(builder.lines) > _LONGEST_OPTIMISED
        attributes = f"noinline optnone {_ATTRIBUTES}" if is_plain else _ATTRIBUTES
        return "\n".join(
            [
                memory.ZEROS,
                *builder.declarations,
                f"define i32 @{ENTRY}(ptr %arguments, i64 %task, ptr %scratch) {attributes} {{",
                *builder.prologue,
                "  br label %body\nbody:",
                *builder.lines,
                "  ret i32 0\nfailed:\n  ret i32 1\n}\n",
            ]
        )

    def block(self, block: Block) -> None:
        with self.indices.scope():
            for statement in block:
                self.computed = {}
                self.statement(statement)

    def statement(self, statement: Statement) -> None:
        builder = self.builder
        match statement:
            case Let(symbol, value):
                self.indices.bind(symbol, self.expression(value))
            case Assign(targets, values):
                results = [self.expression(value) for value in values]
                for place, result in zip([self.address(target) for target in targets], results):
                    memory.store(builder, place, result)
            case TransposeLanes(variables) | Hold(variables):
                change = builder.held if isinstance(statement, Hold) else builder.transposed
                for variable, row in zip(variables, change([*map(self.expression, variables)])):
                    memory.store(builder, self.address(variable), row)
            case Prefetch(elements):
                for element in elements:
                    memory.prefetch(builder, self.address(element))
            case Fail(condition):
                passed = builder.fresh("b")
                failed = arithmetic.across_lanes(builder, "bitwise_or", self.expression(condition))
                builder.emit(f"br {failed}, label %failed, label %{passed}")
                builder.start_block(passed)
            case Lanes(symbol, start, count, body):
                with self.indices.in_lanes(symbol, start, count):
                    self.block(body)
            case Loop():
                self.loop(statement)
            case If():
                self.branch(statement)
            case Repeat(body):
                self.repeat(body)
            case Break() | Continue():
                builder.emit(f"br label %{self.repeating[-1][isinstance(statement, Break)]}")
                builder.start_block(builder.fresh("unreachable"))

    def repeat(self, body: Block) -> None:
        builder = self.builder
        top, after = builder.fresh("b"), builder.fresh("b")
        self.repeating.append((top, after))
        with builder.region():
            builder.emit(f"br label %{top}")
            builder.start_block(top)
            self.block(body)
            builder.emit(f"br label %{top}")
        builder.start_block(after)
        self.repeating.pop()

    def branch(self, statement: If) -> None:
        builder = self.builder
        condition = self.expression(statement.condition)
        yes, no, after = (builder.fresh("b") for _ in range(3))
        with builder.region():
            builder.emit(f"br {condition}, label %{yes}, label %{no}")
            for label, block in ((yes, statement.body), (no, statement.otherwise)):
                with builder.region():
                    builder.start_block(label)
                    self.block(block)
                    builder.emit(f"br label %{after}")
        builder.start_block(after)

    def loop(self, loop: Loop) -> None:
        """The test is at the bottom, with one more before the first pass if there may be none."""
        builder = self.builder
        start, stop = self.indices.value(loop.start), self.indices.value(loop.stop)
        is_certain = surely_at_least(loop.stop - 1, loop.start)
        is_entered = constant(True, BOOL) if is_certain else builder.binary("icmp slt", start, stop)
        start, stop = map(self.indices.narrowed, (start, stop))
        before, top, bottom, after = builder.block, *(builder.fresh("b") for _ in range(3))
        following = builder.fresh("%next")
        with builder.region(), self.indices.scope():
            builder.emit(f"br {is_entered}, label %{top}, label %{after}")
            builder.start_block(top)
            current = builder.pinned(
                f"phi {start.type} [{start.text}, %{before}], [{following}, %{bottom}]", start.dtype
            )
            self.indices.bind_counter(loop.symbol, current)
            self.block(loop.body)
            builder.emit(f"br label %{bottom}")
            builder.start_block(bottom)
            builder.emit(f"{following} = add nuw nsw {current}, {loop.step}")
            more = builder.pinned(f"icmp slt {stop.type} {following}, {stop.text}", BOOL)
            builder.emit(f"br {more}, label %{top}, label %{after}")
        builder.start_block(after)

    def expression(self, expr: Expr) -> Operand:
        for each in walk([expr], known=self.computed):
            self.computed[each] = self._node(each)
        return self.computed[expr]

    def _node(self, expr: Expr) -> Operand:
        operands = [self.computed[operand] for operand in expr.operands]
        match expr:
            case Const(value, dtype):
                return constant(value, dtype)
            case Index(size):
                return self.indices.in_each_lane(size)
            case AddressOf(buffer):
                return self.builder.value(f"ptrtoint ptr {self.buffers[buffer]} to i64", INT64)
            case Variable():
                return memory.load(self.builder, self.address(expr), None)
            case Element(when=when):
                return memory.load(self.builder, self.address(expr), None if when is None else self.computed[when])
            case Apply(name, _, dtype):
                return arithmetic.apply(self.builder, name, operands, dtype)
            case AcrossLanes(combiner):
                return arithmetic.across_lanes(self.builder, combiner, *operands)
        raise AssertionError(f"{expr} has not been scheduled")

    def address(self, place: Element | Variable) -> Address:
        builder, indices, dtype = self.builder, self.indices, place.dtype
        if isinstance(place, Variable):
            if place not in self.variables:
                self.variables[place] = builder.stack_slot(type_name(memory.stored_as(dtype), place.lanes))
            return Address(self.variables[place], dtype, place.lanes)

        pointer, stride = self.buffers[place.buffer], indices.lane_stride(place.index)
        offsets = [] if place.offset is None else [self.expression(place.offset)]
        if not isinstance(stride, int) or any(offset.lanes > 1 for offset in offsets):
            distances = indices.added([indices.in_each_lane(place.index), *offsets])
            return Address(pointer, dtype, distances.lanes, distances)
        steps = indices.steps(place.index, offsets)
        for step in steps[:-2]:
            pointer = memory.advance(builder, pointer, dtype, step)
        if steps[:-2] and self.hides_outer_loops:
            pointer = builder.named(f"freeze ptr {pointer}")
        for step in steps[-2:]:
            pointer = memory.advance(builder, pointer, dtype, step)
        return Address(pointer, dtype, indices.lanes, stride) if stride else Address(pointer, dtype)
