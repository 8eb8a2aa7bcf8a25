"""Prints a kernel as a function that takes a word to set if it fails, and then the kernel's arguments."""

from headrace.backends.c import arithmetic, memory
from headrace.backends.c.dialect import Dialect, type_name
from headrace.backends.c.indices import Indices
from headrace.backends.c.memory import Address, stored_type
from headrace.backends.c.writer import Operand, Writer, in_vector, literal
from headrace.kernels import expressions as e
from headrace.kernels import statements as s
from headrace.kernels.expressions import INT64, Buffer, Element, Expr, Variable
from headrace.kernels.statements import ITEM, TASK, Block, Kernel
from headrace.sizes import fixed

ENTRY = "ENTRY"
"""Stands for the function's name, which is made from the rest of the text."""


def print_kernel(kernel: Kernel, dialect: Dialect) -> str:
    return _Printer(kernel.original or kernel, dialect).function()


class _Printer:
    def __init__(self, kernel: Kernel, dialect: Dialect) -> None:
        self.kernel, self.dialect = kernel, dialect
        self.writer = Writer(dialect)
        self.indices = Indices(self.writer)
        self.declarations: list[str] = []
        self.buffers: dict[Buffer, str] = {}
        self.variables: dict[Variable, Operand] = {}
        self.repeating: list[str] = []
        """The stems of the labels of each open Repeat."""
        self.computed: dict[Expr, Operand] = {}
        """By the statement in hand."""

    def function(self) -> str:
        dialect, parameters = self.dialect, []
        for number, argument in enumerate(self.kernel.arguments):
            if isinstance(argument, Buffer):
                name, kind = self.buffers.setdefault(argument, f"b{number}"), stored_type(argument)
                templates = dialect.buffer_parameter, dialect.buffer
            else:
                name, kind = self.indices.symbols.setdefault(argument, f"n{number}"), dialect.index
                templates = dialect.size_parameter, dialect.size
            parameter, declaration = (each.format(name=name, type=kind, number=number) for each in templates)
            parameters += [f", {parameter}"] * bool(parameter)
            self.declarations += [declaration] * bool(declaration)
        for buffer in self.kernel.scratch:
            name = self.buffers[buffer] = self.writer.fresh("scratch")
            self.declarations.append(f"{dialect.scratch} {stored_type(buffer)} {name}[{fixed(buffer.size)}];".lstrip())
        self.indices.symbols |= {TASK: f"(({dialect.index}){dialect.task})", ITEM: f"(({dialect.index}){dialect.item})"}
        self.block(self.kernel.body)
        header = dialect.header.format(name=ENTRY, items=self.kernel.items, parameters="".join(parameters))
        return "\n".join([f"{header} {{", *(f"  {each}" for each in self.declarations), *self.writer.lines, "}\n"])

    def block(self, block: Block) -> None:
        with self.indices.scope():
            for statement in block:
                self.computed = {}
                self.statement(statement)

    def statement(self, statement: s.Statement) -> None:
        writer, indices = self.writer, self.indices
        match statement:
            case s.Let(symbol, e.Index(size)):
                indices.symbols[symbol] = indices.value(size)
            case s.Let(symbol, value):
                indices.symbols[symbol] = writer.named(self.dialect.index, self.expression(value).lane(0))
            case s.Assign(targets, values):
                results = [self.expression(value) for value in values]
                for place, result in zip([self.place(target) for target in targets], results):
                    self.store(place, result)
            case s.Fail(condition):
                writer.emit(f"if ({' || '.join(self.expression(condition).parts)}) {self.dialect.fail}")
            case s.Lanes(symbol, start, count, body):
                with indices.in_lanes(symbol, start, count):
                    self.block(body)
            case s.Loop(symbol, start, stop, body, step):
                name, first, last = writer.fresh("k"), indices.value(start), indices.value(stop)
                head = f"for ({self.dialect.index} {name} = {first}; {name} < {last}; {name} += {step})"
                with writer.braces(head), indices.scope():
                    indices.symbols[symbol] = name
                    self.block(body)
            case s.If(condition, body, otherwise):
                with writer.braces(f"if ({self.expression(condition).lane(0)})"):
                    self.block(body)
                if otherwise:
                    with writer.braces("else"):
                        self.block(otherwise)
            case s.Repeat(body):
                self.repeat(body)
            case s.Break() | s.Continue():
                writer.emit(f"goto {self.repeating[-1]}_{'end' if isinstance(statement, s.Break) else 'top'};")
            case s.TransposeLanes(variables):
                rows = [self.expression(each).parts for each in variables]
                for variable, column in zip(variables, zip(*rows)):
                    self.store(self.variable(variable), Operand(column, variable.dtype))
            case s.Barrier():
                writer.emit(self.dialect.barrier)
            case _:
                assert isinstance(statement, s.Prefetch), f"{statement} is only for processors' schedules"

    def repeat(self, body: Block) -> None:
        """With labels, since a Break may stand inside a Loop."""
        self.repeating.append(label := self.writer.fresh("repeat"))
        with self.writer.braces(f"{label}_top: for (;;)"):
            self.block(body)
        self.writer.emit(f"{label}_end:;")
        self.repeating.pop()

    def expression(self, expr: Expr) -> Operand:
        for each in e.walk([expr], known=self.computed):
            self.computed[each] = self._node(each)
        return self.computed[expr]

    def _node(self, expr: Expr) -> Operand:
        writer, operands = self.writer, [self.computed[operand] for operand in expr.operands]
        match expr:
            case e.Const(value, dtype):
                return Operand((literal(value, dtype),), dtype)
            case e.Index(int(size)):
                return Operand((literal(size, INT64),), INT64)
            case e.Index(size):
                return Operand(tuple(self.indices.in_each_lane(size, "i64")), INT64)
            case e.AddressOf(buffer):
                return writer.by_lane([self.dialect.address.format(name=self.buffers[buffer])], INT64)
            case Variable(_, dtype, lanes):
                held = self.variable(expr)
                if kind := writer.vector_type(dtype, lanes):
                    return in_vector(writer.pinned(kind, writer.as_vector(held, lanes)), dtype, lanes)
                return Operand(tuple(writer.pinned(type_name(dtype), part) for part in held.parts), dtype)
            case Element(when=when):
                return memory.load(writer, self.address(expr), None if when is None else self.computed[when])
            case e.Apply(name, _, dtype):
                return arithmetic.apply(writer, name, operands, dtype)
        raise AssertionError(f"{expr} has not been scheduled")

    def variable(self, variable: Variable) -> Operand:
        if variable not in self.variables:
            name, dtype, lanes = self.writer.fresh("r"), variable.dtype, variable.lanes
            if kind := self.writer.vector_type(dtype, lanes):
                held = in_vector(name, dtype, lanes)
            else:
                held = Operand(tuple(f"{name}_{lane}" for lane in range(lanes)), dtype)
            self.declarations.append(f"{kind or type_name(dtype)} {held.vector or ', '.join(held.parts)};")
            self.variables[variable] = held
        return self.variables[variable]

    def place(self, target: Element | Variable) -> Address | Operand:
        return self.variable(target) if isinstance(target, Variable) else self.address(target)

    def address(self, element: Element) -> Address:
        indices, is_contiguous = self.indices.in_each_lane(element.index), self.indices.lane_stride(element.index) == 1
        if element.offset is not None:
            offset, own = self.expression(element.offset), Operand(tuple(indices), INT64)
            lanes = range(max(len(indices), len(offset.parts)))
            indices = [f"({own.lane(lane)} + {offset.lane(lane)})" for lane in lanes]
            is_contiguous = is_contiguous and len(offset.parts) == 1
        return Address(element.buffer, self.buffers[element.buffer], indices, is_contiguous)

    def store(self, place: Address | Operand, value: Operand) -> None:
        if isinstance(place, Address):
            memory.store(self.writer, place, value)
        elif place.vector:
            self.writer.emit(f"{place.vector} = {self.writer.as_vector(value, len(place.parts))};")
        else:
            self.writer.emit(" ".join(f"{part} = {value.lane(lane)};" for lane, part in enumerate(place.parts)))
