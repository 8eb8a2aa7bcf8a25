"""Turns waves of kernels into a plan: compiles them, and writes the setup kernel that fills in a frame."""

from collections.abc import Callable
from functools import reduce

from headrace.compiler.arena import share_regions
from headrace.compiler.lowering import Computation, lower
from headrace.kernels.cpu.loops import grain
from headrace.kernels.expressions import INT64, Buffer, Element, Index, is_less
from headrace.kernels.statements import Assign, Fail, Kernel, Let, Statement, let
from headrace.kernels.target import Target
from headrace.runtime.plan import Header, Launch, Plan, Result, Wave
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import Size, Symbol, largest, round_up, total

_REGION_GAP = 5 * ALIGNMENT
"""Keeps tensors whose size is a power of two from all starting in the same cache set."""

_ARENA = Symbol("arena")


class _Frame:
    """Hands out slots, and collects the statements that fill them."""

    def __init__(self, computation: Computation, external: list[Buffer]) -> None:
        self.buffer = Buffer("frame", INT64, 0)
        given: list[Buffer | Size] = [*computation.symbols, *external]
        self.slots = {each: slot for slot, each in enumerate(given, len(Header))}
        self.length = len(Header) + len(given)
        self.statements: list[Statement] = [
            Let(_ARENA, Element(self.buffer, int(Header.ARENA))),
            *(Let(symbol, Element(self.buffer, self.slots[symbol])) for symbol in computation.symbols),
            *(Fail(is_less(guard, 0)) for guard in computation.guards),
        ]
        self.computed: dict[int, Size] = {}

    def slot(self, size: Size) -> int:
        if size not in self.slots:
            self.slots[size] = self.length
            self.computed[self.length] = size
            self.length += 1
        return self.slots[size]

    def place(self, regions: list[list[Buffer]]) -> None:
        address = _ARENA
        for number, region in enumerate(regions):
            self.slots.update(dict.fromkeys(region, self.slot(address)))
            size = round_up(reduce(largest, {buffer.bytes: None for buffer in region}), ALIGNMENT) + _REGION_GAP
            start, address = address, Symbol(f"region{number + 1}")
            self.statements.append(let(address, start + size))
        self.computed[int(Header.ARENA_BYTES)] = address - _ARENA

    def setup_kernel(self) -> Kernel:
        fill = Assign([Element(self.buffer, slot) for slot in self.computed], list(map(Index, self.computed.values())))
        return Kernel("setup", [*self.statements, fill])


def make_plan(computation: Computation, target: Target, compile_kernel: Callable[[Kernel], tuple[str, bytes]]) -> Plan:
    """`compile_kernel` gives a kernel's symbol and its object."""
    lowered = lower(computation, target)
    frame = _Frame(computation, lowered.external)
    frame.slots.update({new: frame.slots[old] for new, old in lowered.aliases.items()})
    frame.place(share_regions(lowered.waves, {*lowered.external, *lowered.aliases}))
    objects: dict[str, bytes] = {}

    def compiled(kernel: Kernel) -> str:
        symbol, objects[symbol] = compile_kernel(kernel)
        return symbol

    def launch(kernel: Kernel) -> Launch:
        assert kernel.arguments, "the runner counts on it"
        return Launch(compiled(kernel), frame.slot(kernel.tasks), tuple(frame.slots[each] for each in kernel.arguments))

    def wave(kernels: list[Kernel]) -> Wave:
        worth_sharing = frame.slot(total(kernel.work for kernel in kernels) // (2 * grain(target)))
        changes_inputs = any(each in lowered.aliases for kernel in kernels for each in kernel.arguments)
        return Wave(worth_sharing, tuple(map(launch, kernels)), changes_inputs)

    waves = tuple(map(wave, lowered.waves))
    results = tuple(
        Result(label, value.dtype.name, tuple(map(frame.slot, value.shape))) for label, value in computation.results
    )
    return Plan(objects, compiled(frame.setup_kernel()), frame.length, waves, results, tuple(lowered.constants))
