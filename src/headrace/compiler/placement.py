"""Walks sections in the order in which they run, giving each buffer an address before its first use."""

from bisect import bisect_right
from collections.abc import Container, Sequence

from headrace.compiler.arena import Block, blocks_for, pack
from headrace.compiler.assembly import Assembler, JumpTo, Label
from headrace.compiler.frames import Frame, Setup, Stack, word
from headrace.compiler.in_place import choose_overwrites
from headrace.compiler.sections import HostWork, Launchable, Repetition, Section, Stacked, buffers_of
from headrace.compiler.storage import HeapView
from headrace.graph.facts import SizeCheck
from headrace.kernels.cpu.loops import grain
from headrace.kernels.expressions import INT64, Apply, Buffer, Const, Element, Index, apply, cast_to, is_less
from headrace.kernels.statements import Assign, Fail, Kernel, assign
from headrace.kernels.target import Target
from headrace.runtime.plan import Header
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import Size, evaluate, round_up, symbols_of, total, typical


def _kernels(wave: Sequence[Launchable]) -> list[Kernel]:
    return [launch for launch in wave if isinstance(launch, Kernel)]


def _loops(wave: Sequence[Launchable]) -> list[Repetition]:
    return [launch for launch in wave if isinstance(launch, Repetition)]


def _buffers(wave: Sequence[Launchable]) -> list[Buffer]:
    return [buffer for launch in wave for buffer in buffers_of(launch)]


def _work_of_first_pass(loop: Repetition) -> Size:
    """Roughly: that for one row, times the rows of its largest state."""
    work = total(launch.work for wave in loop.body.waves for launch in wave)
    state = max(loop.carried, key=lambda each: typical(each.first.size))
    for_one, width = (evaluate(x, dict.fromkeys(symbols_of(x), 1)) for x in (work, state.current.size))
    return for_one * state.first.size // max(width, 1)


class Placement:
    def __init__(self, frame: Frame, code: Assembler, target: Target) -> None:
        self._frame, self._code, self._target = frame, code, target
        self._start = Setup(frame, frame.arena)
        """Runs first in every step, to mark the buffers of loops as having no memory yet."""
        self._growable: dict[Buffer, int] = {}
        self._stacked: dict[Buffer, Stacked] = {}
        code.add(self._start)

    def when_stale(self, waves: Sequence[Sequence[Launchable]], needed: Container[Buffer]) -> tuple[int, int]:
        """Has `waves` run only if the caller says so. Returns the bytes of their results, and of the `needed` ones."""
        frame, used, kept, fresh = self._frame, 0, 0, Label()
        results = dict.fromkeys(buffer for wave in waves for buffer in _buffers(wave) if buffer not in frame.slots)
        for buffer in sorted(results, key=lambda each: each not in needed):
            frame.slots[buffer] = frame.first.stored(apply("add", word(Header.LASTING), used))
            used += evaluate(round_up(buffer.bytes, ALIGNMENT), {})
            kept = used if buffer in needed else kept
        if waves:
            self._code.add(JumpTo(fresh, unless=Header.STALE.value))
        for wave in waves:
            self._code.launch(_kernels(wave), frame.first)
        self._code.add(fresh)
        return used, kept

    def section(
        self, section: Section, top: Size | None = None, results: Sequence[Buffer] = (), heap: int = Header.HEAP
    ) -> Setup:
        """A body's stack begins at `top`. `results` must outlive the waves. Returns the last setup."""
        for wave in section.waves:
            for loop in _loops(wave):
                self._reserve(loop)
        after_loops = (number for number, wave in enumerate(section.waves, 1) if _loops(wave))
        cuts = sorted({0, *(measure.wave for measure in section.measures.values()), *after_loops})
        uses = [*map(_buffers, section.waves), list(results)]
        blocks = self._blocks(section, uses, cuts)
        is_outermost, stack = top is None, Stack(self._frame.arena if top is None else top)
        if top is None:  # what needs no measured size is placed from Python, and only when the sizes fed change
            stack.place(blocks.pop(0, []), self._frame.first)
            top = self._frame.first.top

        checks, placed = section.checks, set(section.inputs)
        for cut, end in zip(cuts, [*cuts[1:], len(uses)]):
            setup = Setup(self._frame, top, heap)
            for symbol, measure in section.measures.items():
                if measure.wave == cut:
                    setup.measure(symbol, measure.buffer)
            checks = self._check(checks, setup)
            stack.place(blocks.get(cut, []), setup)
            for buffer in dict.fromkeys(buffer for used in uses[cut:end] for buffer in used if buffer not in placed):
                self._off_stack(buffer, section, setup)
                placed.add(buffer)

            self._code.add(setup)
            for wave in section.waves[cut:end]:
                self._code.launch(_kernels(wave), setup, not section.aliases.keys().isdisjoint(_buffers(wave)))
                for work in (launch for launch in wave if isinstance(launch, HostWork)):
                    self._code.request(work, setup)
                together = [loop for loop in _loops(wave) if loop.is_self_contained]
                if is_outermost and len(together) > 1 and self._target.threads > 1:
                    self._side_by_side(together, setup)
                else:
                    together = []
                for loop in (loop for loop in _loops(wave) if loop not in together):
                    self._repeat(loop, setup, setup.top)
            top = setup.top
        return setup

    def _blocks(self, section: Section, uses: list[list[Buffer]], cuts: list[int]) -> dict[int, list[Block]]:
        """By the wave before which they get their addresses."""

        def is_temporary(buffer: Buffer) -> bool:
            elsewhere = self._frame.slots, self._growable, self._stacked, section.kept
            return not isinstance(buffer, HeapView) and not any(buffer in each for each in elsewhere)

        temporaries = [list(filter(is_temporary, used)) for used in uses]
        stretches = [cuts[bisect_right(cuts, wave) - 1] for wave in range(len(uses))]
        blocks: dict[int, list[Block]] = {}
        for block in pack(blocks_for(temporaries, stretches, choose_overwrites(section, is_temporary))):
            blocks.setdefault(block.stretch, []).append(block)
        return blocks

    def _check(self, checks: Sequence[SizeCheck], setup: Setup) -> list[SizeCheck]:
        """Makes those whose sizes are known by now, and returns the others."""
        waiting = []
        for check in checks:
            if all(symbol in self._frame.slots for symbol in symbols_of(check.larger, check.smaller)):
                setup.add(Fail(is_less(check.larger, check.smaller)))
            else:
                waiting.append(check)
        return waiting

    def _off_stack(self, buffer: Buffer, section: Section, setup: Setup) -> None:
        slots = self._frame.slots
        if buffer in self._growable:
            setup.grow(self._growable[buffer], buffer.bytes)
        elif buffer in section.kept:
            slots[buffer] = setup.on_heap(buffer.bytes)
        elif (stacked := self._stacked.get(buffer)) is not None:
            slots[buffer] = setup.stored(
                apply("add", word(slots[stacked.whole]), Index(stacked.start * buffer.dtype.itemsize))
            )

    def _reserve(self, loop: Repetition) -> None:
        """Each carried value has two growable buffers, an address and a capacity each, which swap after every pass."""
        self._frame.leave_gap()
        self._stacked |= {each.part: each for each in loop.stacked}
        for each in loop.carried:
            current, _, following, _ = slots = [self._frame.new_slot() for _ in range(4)]
            self._growable |= {each.first: current, each.following: following}
            self._frame.slots.update(dict.fromkeys([each.first, each.current, each.last], current))
            self._frame.slots[each.following] = following
            self._start.add(Assign([word(slot) for slot in slots], [Const(0, INT64)] * len(slots)))

    def _side_by_side(self, loops: Sequence[Repetition], setup: Setup) -> None:
        """As the two directions of a recurrent layer can. Each has a part of the free memory, with its own heap.

        They take turns if each could keep more threads busy, and in a profile, which has no room for all their passes.
        """
        frame, code, labels = self._frame, self._code, [Label() for _ in range(len(loops) + 1)]
        bounds, most = setup.divide_free_memory(len(loops)), 2 * len(loops) * grain(self._target)
        work = 0 if len(loops) >= self._target.threads else _work_of_first_pass(loops[0])
        is_worthwhile = apply("bitwise_and", is_less(work, most), apply("equal", word(Header.LOG), 0))
        code.add(JumpTo(labels[0], unless=setup.stored(cast_to(is_worthwhile, INT64))))
        code.walk_side_by_side(labels, setup)
        code.add(JumpTo(labels[-1], unless=setup.slot(0)))
        for loop, label, bottom, top in zip(loops, labels, bounds, bounds[1:]):
            frame.leave_gap()
            code.add(label)
            self._repeat(loop, setup, bottom, setup.stored(Index(top)))
        code.add(labels[-1])

    def _repeat(self, loop: Repetition, setup: Setup, bottom: Size, heap: int = Header.HEAP) -> None:
        frame, code, flag, again, done = self._frame, self._code, self._frame.new_slot(), Label(), Label()

        def read_flag(buffer: Buffer) -> Assign:
            return assign(word(flag), Apply("cast", (Element(buffer, 0),), INT64))

        code.launch([Kernel("enter", [read_flag(loop.carried[0].first)])], setup)
        code.add(again, JumpTo(done, unless=flag))
        frame.slots = frame.slots.new_child()
        last = self.section(loop.body, bottom, heap=heap)
        current = [word(self._growable[each.first] + part) for each in loop.carried for part in (0, 1)]
        following = [word(self._growable[each.following] + part) for each in loop.carried for part in (0, 1)]
        swap = Assign(current + following, following + current)
        code.launch([Kernel("repeat", [read_flag(loop.carried[0].following), swap])], last)
        code.add(JumpTo(again, unless=setup.slot(0)), done)
        frame.slots = frame.slots.parents
