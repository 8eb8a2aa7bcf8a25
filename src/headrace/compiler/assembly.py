"""Collects a plan's instructions, and compiles the kernels in them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from headrace.compiler.frames import Setup, word
from headrace.compiler.sections import HostWork
from headrace.compiler.storage import HeapView
from headrace.errors import Origin
from headrace.kernels.cpu.loops import grain
from headrace.kernels.expressions import BOOL, INT64, Buffer, Const
from headrace.kernels.statements import Fail, Kernel, assign
from headrace.kernels.target import Target
from headrace.runtime.costs import Cost, Formula, formula
from headrace.runtime.host import Request
from headrace.runtime.plan import WALK, WHOLE_HEAP, Header, Jump, Launch, Needs, Wave, positions_of
from headrace.sizes import Size, symbols_of, total

Compile = Callable[[Kernel, dict[str, bytes]], str]
"""Gives a kernel's symbol, and adds its object to the others."""


@dataclass
class Label:
    position: int = -1


@dataclass(frozen=True)
class JumpTo:
    label: Label
    unless: int


def _needs(kernel: Kernel, setup: Setup) -> Needs:
    def size_slot(buffer: Buffer) -> int:
        return WHOLE_HEAP if isinstance(buffer, HeapView) else setup.slot(buffer.size)

    buffers = (each for each in kernel.arguments if isinstance(each, Buffer))
    return Needs(kernel.items, kernel.can_fail, tuple((size_slot(x), x.itemsize, x in kernel.writes) for x in buffers))


class Assembler:
    def __init__(self, target: Target, compile_kernel: Compile, operators: Mapping[Origin, int]) -> None:
        self._target, self._compile_kernel, self._operators = target, compile_kernel, operators
        self._symbols: dict[Kernel, str] = {}
        self._code: list[Wave | Setup | JumpTo | Label] = []
        self._label_slots: list[tuple[Label, int]] = []
        self.objects: dict[str, bytes] = {}
        self.requests: list[Request] = []

    def add(self, *code: Setup | JumpTo | Label) -> None:
        self._code += code

    def launch(self, kernels: Sequence[Kernel], setup: Setup, changes_inputs: bool = False) -> None:
        """Run `kernels` side by side, with task counts that `setup` works out."""
        if kernels:
            self._code.append(self._wave(kernels, setup, changes_inputs))

    def walk_side_by_side(self, bounds: Sequence[Label], setup: Setup) -> None:
        """Have a task run the code from each label to the next."""
        slots = [setup.frame.new_slot() for _ in bounds]
        self._label_slots += zip(bounds, slots)
        launch = Launch(WALK, setup.slot(len(bounds) - 1), (Header.FRAME.value, *slots), Cost("walk", (), 0, 0))
        self._code.append(Wave(setup.slot(1), (launch,), changes_inputs=False))

    def request(self, work: HostWork, setup: Setup) -> None:
        """Stop the runner, as a failure would, and have Python do `work` and go on."""
        inputs, outputs = (
            tuple((buffer.dtype.name, tuple(map(setup.slot, shape)), setup.slots[buffer]) for buffer, shape in tensors)
            for tensors in (work.inputs, work.outputs)
        )
        self.requests.append(Request(work.call.function, work.call.constants, inputs, outputs))
        number = Const(len(self.requests), INT64)
        self.launch([Kernel("request", [assign(word(Header.REQUEST), number), Fail(Const(True, BOOL))])], setup)

    def symbol(self, kernel: Kernel | None) -> str:
        assert kernel is not None and kernel.arguments, "the runner counts on an argument"
        kernel = kernel.original or kernel
        if kernel not in self._symbols:
            self._symbols[kernel] = self._compile_kernel(kernel, self.objects)
        return self._symbols[kernel]

    def finish(self, first: Setup) -> tuple[Wave | Jump, ...]:
        """Setup kernels are complete, and labels have their places, only now."""
        steps: list[Wave | JumpTo] = []
        for each in self._code:
            if isinstance(each, Label):
                each.position = len(steps)
            elif not isinstance(each, Setup):
                steps.append(each)
            elif (kernel := each.kernel()) is not None:
                steps.append(self._wave([kernel], each, changes_inputs=False))
        code = tuple(step if isinstance(step, Wave) else Jump(step.unless, step.label.position) for step in steps)
        positions = positions_of(code)
        first.add(*(assign(word(slot), Const(positions[at.position], INT64)) for at, slot in self._label_slots))
        return code

    def _wave(self, kernels: Sequence[Kernel], setup: Setup, changes_inputs: bool) -> Wave:
        def launch(kernel: Kernel) -> Launch:
            slots = (Header.ARENA.value if isinstance(x, HeapView) else setup.slots[x] for x in kernel.arguments)
            needs = _needs(kernel, setup) if self._target.gpu else None
            return Launch(self.symbol(kernel), setup.slot(kernel.tasks), tuple(slots), self._cost(kernel, setup), needs)

        worth_sharing = setup.slot(total(kernel.work for kernel in kernels) // (2 * grain(self._target)))
        return Wave(worth_sharing, tuple(map(launch, kernels)), changes_inputs)

    def _cost(self, kernel: Kernel, setup: Setup) -> Cost:
        def if_known(size: Size) -> Formula:
            return formula(size, setup.slots) if all(each in setup.slots for each in symbols_of(size)) else 0

        def touched(buffer: Buffer) -> Formula:
            """A look-up in a large table reads no more elements than it has operations."""
            return "multiply", buffer.itemsize, ("minimum", if_known(buffer.size), work)

        work = if_known(kernel.work)
        numbers = (self._operators[site.origin] for site in kernel.sites if site.origin in self._operators)
        buffers = (each for each in kernel.arguments if isinstance(each, Buffer))
        size = "add", 0, *map(touched, buffers)
        return Cost(kernel.name, tuple(dict.fromkeys(numbers)), if_known(kernel.flops), size)
