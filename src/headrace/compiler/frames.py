"""The slots of a frame, and the setup kernels that fill them in.

A step is cut into stretches wherever a size comes from data. Each stretch begins with a setup kernel, which learns
those sizes, checks them, and works out the task counts and addresses of what follows. The arena holds the
temporaries at its low end, and at its high end the heap.
"""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import count

from headrace.compiler.arena import Block
from headrace.graph.core import measured_in
from headrace.graph.measuring import LARGEST_SIZE
from headrace.kernels.expressions import INT64, Buffer, Element, Expr, Index, apply
from headrace.kernels.statements import Assign, Fail, If, Kernel, Let, Statement, assign
from headrace.runtime.plan import Header
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import Size, Symbol, round_up

FRAME = Buffer("frame", INT64, 0)

_GAP = 5 * ALIGNMENT
"""Keeps tensors whose size is a power of two from all starting in the same cache set."""


def word(slot: int) -> Element:
    return Element(FRAME, int(slot))


class Frame:
    def __init__(self, given: Iterable[Buffer | Size]) -> None:
        self.arena = Symbol("arena")
        listed = {each: slot for slot, each in enumerate(given, len(Header))}
        self.length = len(Header) + len(listed)
        self.slots: ChainMap[Buffer | Size, int] = ChainMap(
            {FRAME: Header.FRAME.value, self.arena: Header.ARENA.value, **listed}
        )
        """A loop's body has a map of its own, since what it computes is not valid outside it."""
        self.names = (f"address{number}" for number in count())
        self.first = Setup(self, self.arena)
        """Runs from Python, once for each new set of sizes."""

    def new_slot(self) -> int:
        self.length += 1
        return self.length - 1

    def leave_gap(self) -> None:
        """Keeps the slots that one thread writes off the cache lines that another uses."""
        self.length += 2 * ALIGNMENT // INT64.itemsize


class Setup:
    def __init__(self, frame: Frame, top: Size, heap: int = Header.HEAP) -> None:
        """The slot `heap` says where the heap has come down to."""
        self.frame, self.bottom, self.top, self._heap = frame, top, top, word(heap)
        self.slots = frame.slots
        self._statements: list[Statement] = []
        self._uses_heap = False

    def add(self, *statements: Statement) -> None:
        self._statements += statements

    def slot(self, size: Size) -> int:
        """Where `size` will be found from now on."""
        if size not in self.slots:
            setup = self if measured_in(size) else self.frame.first
            setup.slots[size] = setup.stored(Index(size))
        return self.slots[size]

    def stored(self, value: Expr) -> int:
        slot = self.frame.new_slot()
        self.add(assign(word(slot), value))
        return slot

    def define(self, symbol: Symbol, value: Expr) -> int:
        self.add(Let(symbol, value))
        self.slots[symbol] = self.stored(Index(symbol))
        return self.slots[symbol]

    def measure(self, symbol: Symbol, buffer: Buffer) -> None:
        value = Element(buffer, 0)
        self.add(Fail(apply("bitwise_or", apply("less", value, 0), apply("less", LARGEST_SIZE - 1, value))))
        self.define(symbol, value)

    def highest(self, addresses: Sequence[Size]) -> Symbol:
        """A name for the highest of `addresses`, which has a slot."""
        symbol = Symbol(next(self.frame.names))
        candidates: list[Expr] = [Index(address) for address in addresses]
        self.define(symbol, reduce(partial(apply, "maximum"), candidates))
        return symbol

    def divide_free_memory(self, parts: int) -> list[Symbol]:
        """The bounds of so many equal parts of what lies between the stack and the heap."""
        free = apply("maximum", apply("subtract", self._heap, Index(self.top)), 0)
        size = apply("bitwise_and", apply("floor_divide", free, parts), -ALIGNMENT)
        bounds = [Symbol(next(self.frame.names)) for _ in range(parts + 1)]
        for number, bound in enumerate(bounds):
            self.define(bound, apply("add", Index(self.top), apply("multiply", size, number)))
        return bounds

    def _heap_growth(self, size: Size) -> Assign:
        self._uses_heap = True
        return assign(self._heap, apply("subtract", self._heap, Index(round_up(size + 1, ALIGNMENT))))

    def on_heap(self, size: Size) -> int:
        self.add(self._heap_growth(size))
        return self.stored(self._heap)

    def grow(self, slot: int, size: Size) -> None:
        """Have the address in `slot`, whose capacity is in the next slot, hold `size` bytes. It loses its contents."""
        capacity = size if isinstance(size, int) else 2 * size
        moved = Assign([word(slot), word(slot + 1)], [self._heap, Index(capacity + 1)])
        self.add(If(apply("less_equal", word(slot + 1), Index(size)), [self._heap_growth(capacity), moved]))

    def kernel(self) -> Kernel | None:
        statements = list(self._statements)
        if self is self.frame.first:
            statements.append(assign(word(Header.ARENA_BYTES), Index(self.top - self.frame.arena)))
        elif self._uses_heap or self.top != self.bottom:
            shortfall = apply("subtract", Index(self.top + ALIGNMENT), self._heap)
            is_short, note = apply("less", 0, shortfall), assign(word(Header.SHORTFALL), shortfall)
            # The profiler reads the room that is left there. Loops side by side must not write over a failure.
            statements += [note if self._heap.index == Header.HEAP else If(is_short, [note]), Fail(is_short)]
        known = [each for each in Kernel("setup", statements).arguments if isinstance(each, Symbol)]
        return (
            Kernel("setup", [*(Let(each, word(self.slots[each])) for each in known), *statements])
            if statements
            else None
        )


class Stack:
    """Gives the blocks of one section their addresses, a stretch at a time."""

    def __init__(self, bottom: Size) -> None:
        self._starts: dict[tuple[Block, ...], Size] = {(): bottom}
        """Blocks that rest on the same others have the same address."""

    def place(self, blocks: Sequence[Block], setup: Setup) -> None:
        for block in blocks:
            if (beneath := tuple(block.beneath)) not in self._starts:
                self._starts[beneath] = setup.highest([*map(self._end, beneath)])
            setup.slots.update(dict.fromkeys(block.buffers, setup.slots[self._starts[beneath]]))
        if blocks:
            covered = {lower for block in blocks for lower in block.beneath}
            setup.top = setup.highest([setup.top, *(self._end(block) for block in blocks if block not in covered)])

    def _end(self, block: Block) -> Size:
        return self._starts[tuple(block.beneath)] + round_up(block.bytes, ALIGNMENT) + _GAP
