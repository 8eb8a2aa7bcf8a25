"""Prints a kernel as an LLVM function `i32 (ptr arguments, i64 task, ptr scratch)`, which returns 1 if it fails."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from headrace.backends.llvm import arithmetic, memory
from headrace.backends.llvm.builder import Builder, Operand, constant, type_name, vector
from headrace.backends.llvm.memory import Address
from headrace.kernels.expressions import INT64, AcrossLanes, Apply, Buffer, Const, Element, Expr, Index, Variable, walk
from headrace.kernels.statements import TASK, Assign, Block, Fail, If, Kernel, Lanes, Let, Loop, Statement
from headrace.runtime.plan import SCRATCH_BYTES
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import (
    Maximum,
    Minimum,
    Polynomial,
    Quotient,
    Size,
    Symbol,
    bounds_of,
    evaluate,
    product,
    round_up,
    stride_along,
    symbols_of,
    terms_of,
)

ENTRY = "ENTRY"
"""Stands for the function's name, which is made from the rest of the text."""

_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
"""Without the second, LLVM may split 512-bit vectors in two."""


def print_kernel(kernel: Kernel) -> str:
    return _Printer(kernel).module()


class _Printer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.builder = Builder()
        self.buffers: dict[Buffer, str] = {}
        self.variables: dict[Variable, str] = {}
        self.symbols: ChainMap[Symbol, Operand] = ChainMap({TASK: Operand("%task", INT64)})
        self.lanes: Lanes | None = None
        # What the statement in hand has computed. A size is keyed with whether it was wanted for each lane.
        self.computed: dict[Expr | tuple[Size, bool], Operand] = {}

    def module(self) -> str:
        builder = self.builder
        for number, argument in enumerate(self.kernel.arguments):
            word = builder.value(
                f"load i64, ptr {memory.advance(builder, '%arguments', INT64, constant(number))}", INT64
            )
            if isinstance(argument, Buffer):
                self.buffers[argument] = builder.named(f"inttoptr {word} to ptr")
            else:
                self.symbols[argument] = word
        used = 0
        for buffer in self.kernel.scratch:
            self.buffers[buffer] = builder.named(f"getelementptr i8, ptr %scratch, i64 {used}")
            used += evaluate(round_up(buffer.bytes, ALIGNMENT), {})
        assert used <= SCRATCH_BYTES
        self.block(self.kernel.body)
        return "\n".join(
            [
                memory.ZEROS,
                *builder.declarations,
                f"define i32 @{ENTRY}(ptr %arguments, i64 %task, ptr %scratch) {_ATTRIBUTES} {{",
                *builder.prologue,
                "  br label %body\nbody:",
                *builder.lines,
                "  ret i32 0\nfailed:\n  ret i32 1\n}\n",
            ]
        )

    @contextmanager
    def scope(self, bindings: dict[Symbol, Operand]) -> Iterator[None]:
        self.symbols = self.symbols.new_child(bindings)
        yield
        self.symbols = self.symbols.parents

    def block(self, block: Block) -> None:
        with self.scope({}):
            for statement in block:
                self.computed = {}
                self.statement(statement)

    def statement(self, statement: Statement) -> None:
        builder = self.builder
        match statement:
            case Let(symbol, value):
                self.symbols[symbol] = self.expression(value)
            case Assign(targets, values):
                results = [self.expression(value) for value in values]
                for place, result in zip([self.address(target) for target in targets], results):
                    memory.store(builder, place, result)
            case Fail(condition):
                failed, passed = (
                    arithmetic.across_lanes(builder, "bitwise_or", self.expression(condition)),
                    builder.fresh("b"),
                )
                builder.emit(f"br {failed}, label %failed, label %{passed}")
                builder.start_block(passed)
            case Lanes(symbol, start, _, body):
                assert self.lanes is None, "lanes do not nest"
                with self.scope({symbol: self.size(start)}):
                    self.lanes = statement if statement.count > 1 else None
                    self.block(body)
                    self.lanes = None
            case Loop():
                self.loop(statement)
            case If(condition, body, otherwise):
                yes, no, after = (builder.fresh("b") for _ in range(3))
                builder.emit(f"br {self.expression(condition)}, label %{yes}, label %{no}")
                for label, branch in ((yes, body), (no, otherwise)):
                    builder.start_block(label)
                    self.block(branch)
                    builder.emit(f"br label %{after}")
                builder.start_block(after)

    def loop(self, loop: Loop) -> None:
        """The test is at the bottom, with one more before the first pass."""
        builder = self.builder
        start, stop = self.size(loop.start), self.size(loop.stop)
        before, top, bottom, after = builder.block, *(builder.fresh("b") for _ in range(3))
        following = builder.fresh()
        builder.emit(f"br {builder.binary('icmp slt', start, stop)}, label %{top}, label %{after}")
        builder.start_block(top)
        current = builder.value(f"phi i64 [{start.text}, %{before}], [{following}, %{bottom}]", INT64)
        with self.scope({loop.symbol: current}):
            self.block(loop.body)
        builder.emit(f"br label %{bottom}")
        builder.start_block(bottom)
        builder.emit(f"{following} = add nuw nsw {current}, {loop.step}")
        builder.emit(f"br {builder.binary('icmp slt', Operand(following, INT64), stop)}, label %{top}, label %{after}")
        builder.start_block(after)

    def expression(self, expr: Expr) -> Operand:
        for each in walk([expr], known=self.computed):
            self.computed[each] = self._expression(each)
        return self.computed[expr]

    def _expression(self, expr: Expr) -> Operand:
        match expr:
            case Const(value, dtype):
                return constant(value, dtype)
            case Index(size):
                return self.size(size, each_lane=True)
            case Variable():
                return memory.load(self.builder, self.address(expr), None)
            case Element(when=when):
                return memory.load(self.builder, self.address(expr), when and self.expression(when))
            case Apply(name, arguments, dtype):
                return arithmetic.apply(self.builder, name, [self.expression(each) for each in arguments], dtype)
            case AcrossLanes(combiner, term):
                return arithmetic.across_lanes(self.builder, combiner, self.expression(term))
        raise AssertionError(f"{expr} has not been scheduled")

    def address(self, place: Element | Variable) -> Address:
        builder, dtype = self.builder, place.dtype
        if isinstance(place, Variable):
            if place not in self.variables:
                self.variables[place] = builder.stack_slot(type_name(Address("", dtype).stored, place.lanes))
            return Address(self.variables[place], dtype, place.lanes)

        pointer = self.buffers[place.buffer]
        stride = 0 if self.lanes is None else stride_along(place.index, self.lanes.symbol)
        offset = place.offset and self.expression(place.offset)
        if not isinstance(stride, int) or (offset and offset.lanes > 1):
            distances = self.size(place.index, each_lane=True)
            distances = builder.binary("add", distances, offset) if offset else distances
            return Address(pointer, dtype, distances.lanes, distances)
        fixed = terms_of(place.index).get((), 0)  # last, where it can become part of the instruction
        for part in filter(None, (offset, self.size(place.index - fixed), constant(fixed))):
            pointer = memory.advance(builder, pointer, dtype, part)
        return Address(pointer, dtype, self.lanes.count, stride) if self.lanes and stride else Address(pointer, dtype)

    def size(self, size: Size, each_lane: bool = False) -> Operand:
        """Its value in the first lane, or in each."""
        key = size, each_lane and self.lanes is not None and self.lanes.symbol in symbols_of(size)
        if key not in self.computed:
            self.computed[key] = self._size(*key)
        return self.computed[key]

    def _size(self, size: Size, each_lane: bool) -> Operand:
        builder = self.builder
        match size:
            case int():
                return constant(size)
            case Symbol() if each_lane and self.lanes:
                return builder.binary("add", self.symbols[size], vector(list(map(constant, range(self.lanes.count)))))
            case Symbol():
                return self.symbols[size]
            case Maximum() | Minimum():
                name = "smax" if isinstance(size, Maximum) else "smin"
                return builder.intrinsic(name, *(self.size(operand, each_lane) for operand in size.operands))
            case Quotient():
                return self.quotient(size, each_lane)
            case Polynomial() if len(size.terms) > 1:
                terms = [self.size(k * product(atoms), each_lane) for atoms, k in size.terms.items()]
                return reduce(lambda a, b: builder.binary("add", a, b), terms)
        [(atoms, k)] = size.terms.items()
        factors = [self.size(factor, each_lane) for factor in (*atoms, k) if factor != 1]
        return reduce(lambda a, b: builder.binary("mul", a, b), factors)

    def quotient(self, size: Quotient, each_lane: bool) -> Operand:
        builder = self.builder
        dividend, divisor = self.size(size.dividend, each_lane), self.size(size.divisor, each_lane)
        if bounds_of(size.divisor)[0] < 1:
            divisor = builder.intrinsic("smax", divisor, constant(1))
        if bounds_of(size.dividend)[0] >= 0:
            return builder.binary("udiv", dividend, divisor)
        sign = builder.binary("ashr", dividend, constant(63))  # for a negative x, floor(x / d) is ~(~x / d)
        return builder.binary("xor", builder.binary("udiv", builder.binary("xor", dividend, sign), divisor), sign)
