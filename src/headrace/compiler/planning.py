"""Turns sections into a plan: gives every buffer an address, and compiles the kernels."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

from headrace.compiler.arena import share_regions
from headrace.compiler.frames import Frame, Setup, word
from headrace.compiler.loops import prepare
from headrace.compiler.lowering import Lowering
from headrace.compiler.sections import Launchable, Repetition, Section, Stacked, buffers_of
from headrace.compiler.storage import HEAP
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import measured_in
from headrace.kernels.cpu.loops import grain
from headrace.kernels.expressions import INT64, Apply, Buffer, Const, Element, Index, apply, is_less
from headrace.kernels.statements import Assign, Fail, Kernel, assign
from headrace.kernels.target import Target
from headrace.runtime.plan import Header, Jump, Launch, Plan, Result, Wave
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import Size, Symbol, evaluate, largest, round_up, symbols_of, total

Compile = Callable[[Kernel, dict[str, bytes]], str]
"""Gives a kernel's symbol, and adds its object to the others."""


@dataclass(frozen=True)
class Computation:
    """What to compile."""

    graph: Graph
    destinations: Sequence[Value | Hashable]
    """For each output: an input of the same type to overwrite, or else a label under which to return a new array."""
    symbols: Sequence[Symbol]
    guards: Sequence[Size] = ()
    """The plan refuses sizes for which one of these is negative."""
    steady: Sequence[Value] = ()
    """Inputs that seldom change. What follows from them alone is kept from call to call."""


def lower(computation: Computation, lowering: Lowering) -> Section:
    graph = prepare(computation.graph)
    positions = {value: position for position, value in enumerate(graph.inputs)}
    updates = {new: positions[old] for new, old in enumerate(computation.destinations) if isinstance(old, Value)}
    inputs = [Buffer(f"in{number}", x.dtype, x.size) for x, number in positions.items()]
    lowering.steady.update(inputs[positions[x]] for x in computation.steady if not symbols_of(*x.shape))
    return lowering.section(graph, inputs, updates)


def make_plan(computation: Computation, target: Target, compile_kernel: Compile) -> Plan:
    lowering = Lowering(target)
    section = lower(computation, lowering)
    outputs = zip(computation.destinations, computation.graph.outputs, section.outputs)
    returned = [(label, value, buffer) for label, value, buffer in outputs if not isinstance(label, Value)]
    # The caller makes the arrays whose sizes it can know. The others are left in the arena, to be copied out.
    direct = [buffer for _, value, buffer in returned if not measured_in(*value.shape)]

    frame = Frame([*computation.symbols, *section.inputs, *direct, *lowering.constants.values()])
    frame.slots.update({new: frame.slots[old] for new, old in section.aliases.items()})
    frame.first.add(*(Fail(is_less(guard, 0)) for guard in computation.guards))
    planner = _Planner(frame, target, compile_kernel)
    lasting_bytes = planner.when_stale(lowering.once)
    last = planner.section(section, frame.first.top, [buffer for _, _, buffer in returned if buffer not in direct])
    results = tuple(
        Result(
            label,
            value.dtype.name,
            tuple(map(last.slot, value.shape)),
            None if buffer in direct else frame.slots[buffer],
        )
        for label, value, buffer in returned
    )
    code = planner.finish()
    setup = planner.compiled(frame.first.kernel())
    return Plan(
        planner.objects,
        setup,
        frame.length,
        lasting_bytes,
        code,
        results,
        tuple(constant.data for constant in lowering.constants),
    )


@dataclass
class _Label:
    position: int = -1


class _Planner:
    def __init__(self, frame: Frame, target: Target, compile_kernel: Compile) -> None:
        self.frame, self.target, self.compile_kernel = frame, target, compile_kernel
        self.objects: dict[str, bytes] = {}
        self.symbols: dict[Kernel, str] = {}
        self.start = Setup(frame, frame.arena)
        """Runs first in every step, to mark the buffers of loops as having no memory yet."""
        self.pending: list[Wave | Setup | tuple[int, _Label] | _Label] = [self.start]
        self.growable: dict[Buffer, int] = {}
        self.stacked: dict[Buffer, Stacked] = {}

    def compiled(self, kernel: Kernel | None) -> str:
        assert kernel is not None and kernel.arguments, "the runner counts on it"
        kernel = kernel.original or kernel
        if kernel not in self.symbols:
            self.symbols[kernel] = self.compile_kernel(kernel, self.objects)
        return self.symbols[kernel]

    def wave(self, kernels: Sequence[Kernel], setup: Setup, changes_inputs: bool = False) -> Wave:
        def launch(kernel: Kernel) -> Launch:
            arguments = (
                Header.ARENA.value if getattr(each, "name", "") == HEAP else setup.slots[each]
                for each in kernel.arguments
            )
            return Launch(self.compiled(kernel), setup.slot(kernel.tasks), tuple(arguments))

        worth_sharing = setup.slot(total(kernel.work for kernel in kernels) // (2 * grain(self.target)))
        return Wave(worth_sharing, tuple(map(launch, kernels)), changes_inputs)

    def when_stale(self, waves: Sequence[Sequence[Launchable]]) -> int:
        """Has `waves` run only if the caller says so. Returns the bytes that their results take."""
        frame, used, fresh = self.frame, 0, _Label()
        self.pending += [(Header.STALE.value, fresh)] if waves else []
        for wave in waves:
            for buffer in (buffer for launch in wave for buffer in buffers_of(launch) if buffer not in frame.slots):
                frame.slots[buffer] = frame.first.stored(apply("add", word(Header.LASTING), used))
                used += evaluate(round_up(buffer.bytes, ALIGNMENT), {})
            self.pending.append(self.wave([launch for launch in wave if isinstance(launch, Kernel)], frame.first))
        self.pending.append(fresh)
        return used

    def section(self, section: Section, top: Size, lasting: Sequence[Buffer] = ()) -> Setup:
        """`lasting` must outlive its waves. Returns its last setup."""
        frame, waves = self.frame, section.waves
        loops = [launch for wave in waves for launch in wave if isinstance(launch, Repetition)]
        for loop in loops:
            self._reserve(loop)
        written_in = {
            buffer: number
            for number, wave in reversed(list(enumerate(waves)))
            for launch in wave
            for buffer in buffers_of(launch)
        }
        known_from = {symbol: written_in[buffer] + 1 for symbol, buffer in section.measures.items()}
        cuts = sorted(
            {
                0,
                *known_from.values(),
                *(number + 1 for number, wave in enumerate(waves) if any(each in loops for each in wave)),
            }
        )
        uses = [[buffer for launch in wave for buffer in buffers_of(launch)] for wave in waves] + [list(lasting)]

        def is_temporary(buffer: Buffer) -> bool:
            special = (
                buffer in frame.slots or buffer in self.growable or buffer in self.stacked or buffer in section.kept
            )
            return not special and buffer.name != HEAP

        def stretch_of(number: int) -> int:
            return max(cut for cut in cuts if cut <= number)

        def size_known_from(buffer: Buffer) -> int:
            return max((known_from.get(symbol, 0) for symbol in symbols_of(buffer.size)), default=0)

        regions = share_regions([list(filter(is_temporary, each)) for each in uses], stretch_of, size_known_from)
        checks = list(section.checks)
        placed: set[Buffer] = set()
        for cut, end in zip(cuts, [*cuts[1:], len(uses)]):
            is_first = top == frame.arena and cut == 0
            setup = Setup(frame, top)
            self.pending.append(setup)
            for symbol in (symbol for symbol, number in known_from.items() if number == cut):
                setup.measure(symbol, section.measures[symbol])
            for check in [
                each
                for each in checks
                if all(symbol in frame.slots for symbol in symbols_of(each.larger, each.smaller))
            ]:
                setup.add(Fail(is_less(check.larger, check.smaller)))
                checks.remove(check)
            stack = frame.first if is_first else setup
            for region in (region for region in regions if region.stretch == cut):
                frame.slots.update(
                    dict.fromkeys(
                        region.buffers, stack.on_stack(reduce(largest, {each.bytes: None for each in region.buffers}))
                    )
                )
            if is_first:
                stack.on_stack(0)
                setup.bottom = setup.top = stack.top
            for buffer in (buffer for used in uses[cut:end] for buffer in used):
                if buffer not in placed:
                    placed.add(buffer)
                    self._place(buffer, section, setup)
            top = setup.top
            for wave in waves[cut:end]:
                self._run(wave, section, setup)
        return setup

    def _reserve(self, loop: Repetition) -> None:
        """Each carried value has two growable buffers, which change places after every pass."""
        self.stacked |= {each.part: each for each in loop.stacked}
        for each in loop.carried:
            current, _, following, _ = slots = [self.frame.new_slot() for _ in range(4)]
            self.growable |= {each.first: current, each.following: following}
            self.frame.slots.update(
                {each.first: current, each.current: current, each.last: current, each.following: following}
            )
            self.start.add(Assign([word(slot) for slot in slots], [Const(0, INT64)] * len(slots)))

    def _place(self, buffer: Buffer, section: Section, setup: Setup) -> None:
        if buffer in section.inputs:
            return
        if buffer in self.growable:
            setup.grow(self.growable[buffer], buffer.bytes)
        elif buffer in section.kept:
            self.frame.slots[buffer] = setup.on_heap(buffer.bytes)
        elif (stack := self.stacked.get(buffer)) is not None:
            address = apply("add", word(self.frame.slots[stack.whole]), Index(stack.start * buffer.dtype.itemsize))
            self.frame.slots[buffer] = setup.stored(address)

    def _run(self, wave: Sequence[Launchable], section: Section, setup: Setup) -> None:
        if kernels := [launch for launch in wave if isinstance(launch, Kernel)]:
            changes_inputs = any(each in section.aliases for kernel in kernels for each in kernel.arguments)
            self.pending.append(self.wave(kernels, setup, changes_inputs))
        for loop in (launch for launch in wave if isinstance(launch, Repetition)):
            self._repeat(loop, setup)

    def _repeat(self, loop: Repetition, setup: Setup) -> None:
        frame, flag, again, done = self.frame, self.frame.new_slot(), _Label(), _Label()

        def read_flag(buffer: Buffer) -> Assign:
            return assign(word(flag), Apply("cast", (Element(buffer, 0),), INT64))

        self.pending += [self.wave([Kernel("enter", [read_flag(loop.carried[0].first)])], setup), again, (flag, done)]
        frame.slots = frame.slots.new_child()
        last = self.section(loop.body, setup.top)
        pairs = [self.growable[each.first] + offset for each in loop.carried for offset in (0, 1)]
        swap = Assign(
            [word(slot + shift) for slot in pairs for shift in (0, 2)],
            [word(slot + shift) for slot in pairs for shift in (2, 0)],
        )
        self.pending += [
            self.wave([Kernel("repeat", [read_flag(loop.carried[0].following), swap])], last),
            (setup.slot(0), again),
            done,
        ]
        frame.slots = frame.slots.parents

    def finish(self) -> tuple[Wave | Jump, ...]:
        """Setup kernels are complete only now."""
        steps: list[Wave | tuple[int, _Label]] = []
        for each in self.pending:
            if isinstance(each, _Label):
                each.position = len(steps)
            elif not isinstance(each, Setup):
                steps.append(each)
            elif (kernel := each.kernel()) is not None:
                steps.append(self.wave([kernel], each))
        return tuple(step if isinstance(step, Wave) else Jump(step[0], step[1].position) for step in steps)
