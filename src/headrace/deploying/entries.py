"""What the library's functions do besides running a plan, in the kernel language: checks, and the arena's layout.

From its start, the arena holds each thread's scratch memory, the temporaries, the heap, and the outputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from headrace.backends.entries import Call, Entries, Entry
from headrace.compiler.frames import FRAME, word
from headrace.compiler.host import MOST_THREADS
from headrace.deploying.interface import MOST_AXES, Interface, Status
from headrace.deploying.magnitudes import magnitude
from headrace.deploying.packing import Packed
from headrace.deploying.tracing import Axis
from headrace.deploying.weights import HEADER_BYTES, FileHeader
from headrace.graph.measuring import LARGEST_SIZE
from headrace.kernels.expressions import (
    BOOL,
    INT64,
    Buffer,
    Const,
    Element,
    Expr,
    Index,
    Variable,
    apply,
    cast_to,
    indices_in,
    is_less,
)
from headrace.kernels.statements import Assign, Block, Fail, If, Kernel, Let, Loop, Statement, assign
from headrace.runtime.plan import Header
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import Size, Symbol, product

_TENSOR_WORDS = 1 + MOST_AXES
_INPUTS, _OUTPUTS, _HEADER = (Buffer(name, INT64, 0) for name in ("inputs", "outputs", "header"))
_CONTENTS = Buffer("contents", np.dtype("uint32"), 0)
_SLOTS = {
    FRAME: Header.FRAME,
    _INPUTS: Call.INPUTS,
    _OUTPUTS: Call.OUTPUTS,
    _HEADER: Call.WEIGHTS,
    _CONTENTS: Call.WEIGHTS,
}

_HEAP_ALLOWANCE = 64 << 10
"""With an eighth more than the rest, the first guess at memory whose size depends on the data."""

_add, _subtract, _equal, _less = (partial(apply, name) for name in ("add", "subtract", "equal", "less"))


def _any(*conditions: Expr) -> Expr:
    return reduce(partial(apply, "bitwise_or"), conditions or [Const(False, BOOL)])


def _differ(a: Expr, b: Expr | int) -> Expr:
    return apply("invert", _equal(a, b))


def _is_outside(x: Expr, low: int, high: int) -> Expr:
    return _any(_less(x, low), _less(high, x))


def _is_unusable(address: Expr, alignment: int = 1) -> Expr:
    return _any(_equal(address, 0), _differ(apply("bitwise_and", address, alignment - 1), 0))


def _round_down(x: Expr) -> Expr:
    return apply("bitwise_and", x, -ALIGNMENT)


def _set(slot: int, value: Expr | int) -> Assign:
    return assign(word(slot), value if isinstance(value, Expr) else Const(value, INT64))


def _refuse(status: Status, *conditions: Expr) -> Statement:
    return If(_any(*conditions), [_set(Call.STATUS, status), Fail(Const(True, BOOL))])


def _size(axis: Axis) -> Element:
    return Element(_INPUTS, axis.input * _TENSOR_WORDS + 1 + axis.number)


def _bytes(sizes: Sequence[Expr], itemsize: int) -> Expr:
    return reduce(partial(apply, "multiply"), [Const(itemsize, INT64), *sizes])


@dataclass(frozen=True)
class EntryWriter:
    interface: Interface
    plans: Sequence[Packed]
    starts: Sequence[int]
    """Of each plan's code."""
    header: FileHeader
    scratch_bytes: int
    address_bits: int

    def entries(self) -> Entries:
        offsets = {at: Buffer(f"offsets{at}", INT64, 0) for at, _ in self._levels()}
        slots = _SLOTS | {buffer: self.input_slot(at) for at, buffer in offsets.items()}

        def entry(name: str, body: Block) -> Entry:
            kernel = Kernel(name, body)
            return Entry(kernel, [int(slots[each]) for each in kernel.arguments if isinstance(each, Buffer)])

        return Entries(
            entry("check_weights", self._check_weights()),
            entry("prepare", [*self._check_shapes(), *self._prepare()]),
            entry("check_call", [*self._check_call(), *self._check_offsets(offsets)]),
            entry("finish", self._finish()),
        )

    def _check_weights(self) -> Block:
        expected = np.frombuffer(self.header.packed(), "<i8").tolist()
        magic, version, *identity, length, of_words, of_sums, spare = (
            _differ(Element(_HEADER, at), value) for at, value in enumerate(expected)
        )
        at, first, second = Symbol("at"), Variable("first", INT64), Variable("second", INT64)
        summing = [
            assign(first, _add(first, cast_to(Element(_CONTENTS, at), INT64))),
            assign(second, _add(second, first)),
        ]
        wrong_sums = map(_differ, (first, second), expected[-3:-1])
        return [
            _refuse(Status.BAD_ARGUMENT, _is_unusable(word(Call.ANSWER)), _is_unusable(word(Call.WEIGHTS), 8)),
            _refuse(Status.UNSUPPORTED_PROCESSOR, _equal(word(Call.IS_SUPPORTED), 0)),
            _refuse(Status.WRONG_LENGTH, _less(word(Call.BYTES), HEADER_BYTES)),
            _refuse(Status.NOT_WEIGHTS, magic),
            _refuse(Status.WRONG_VERSION, version),
            _refuse(Status.WRONG_MODEL, *identity),
            _refuse(Status.WRONG_LENGTH, _differ(word(Call.BYTES), self.header.length)),
            Assign([first, second], [Const(0, INT64)] * 2),
            Loop(at, HEADER_BYTES // 4, self.header.length // 4, summing),
            _refuse(Status.DAMAGED_WEIGHTS, length, of_words, of_sums, spare, *wrong_sums),
        ]

    def _check_shapes(self) -> Iterator[Statement]:
        pointers = [Call.ANSWER, *[Call.INPUTS] * bool(self.interface.inputs)]
        yield _refuse(Status.BAD_ARGUMENT, *(_is_unusable(word(slot)) for slot in pointers))
        yield _refuse(Status.BAD_THREADS, _is_outside(word(Call.THREADS), 1, MOST_THREADS))
        offsets = {at for at, _ in self._levels()}
        wrong = (
            _is_outside(_size(Axis(at, number)), *((size, size) if size >= 0 else (at in offsets, LARGEST_SIZE - 1)))
            for at, port in enumerate(self.interface.inputs)
            for number, size in enumerate(port.shape)
        )
        yield _refuse(Status.BAD_SHAPE, *wrong)

    def _prepare(self) -> Iterator[Statement]:
        """Chooses a plan and sets it up. With no arena, that still gives the bytes that one needs."""
        sizes = self.plans[0].variant.sizes
        for slot, (symbol, source) in enumerate(sizes.items(), len(Header)):
            yield Let(symbol, _size(source) if isinstance(source, Axis) else Const(source, INT64))
            yield _set(slot, Index(symbol))
        yield _refuse(Status.BAD_SHAPE, _less(2.0**62, magnitude(self._computed_sizes(), sizes)))

        mask = -1 if self.address_bits == 64 else 2**self.address_bits - 1  # the rest of a pointer's word is padding
        for at in range(len(self.interface.inputs)):
            yield _set(self.input_slot(at), apply("bitwise_and", Element(_INPUTS, at * _TENSOR_WORDS), mask))
        scratch = apply("multiply", word(Call.THREADS), self.scratch_bytes)
        yield _set(Header.SCRATCH, _round_down(_add(word(Call.ARENA), ALIGNMENT - 1)))
        yield _set(Header.ARENA, _add(word(Header.SCRATCH), scratch))
        yield _set(Header.HEAP, _round_down(_add(word(Call.ARENA), word(Call.BYTES))))
        yield _set(Call.NEEDED, _add(scratch, 2 * ALIGNMENT))
        yield _set(Call.START, -1)
        for packed, start in zip(self.plans, self.starts):
            broken = (is_less(guard, 0) for guard in packed.variant.computation.guards)
            yield If(_any(_less(-1, word(Call.START)), *broken), [], list(self._set_up(packed, start)))
        most = 2 ** min(self.address_bits - 1, 48) - 1
        too_large = (_less(most, each) for each in (word(Call.ADVISED), *self._input_bytes()))
        yield _refuse(Status.BAD_SHAPE, _less(word(Call.START), 0), *too_large)

    def _computed_sizes(self) -> Iterator[Size]:
        for packed in self.plans:
            graph = packed.variant.computation.graph
            yield from indices_in(each.value for each in packed.setup.body if isinstance(each, Let))
            yield from indices_in(x for each in packed.setup.body if isinstance(each, Assign) for x in each.values)
            yield from packed.variant.computation.guards
            yield from (product(x.shape) * x.dtype.itemsize for x in (*graph.inputs, *graph.outputs))

    def _set_up(self, packed: Packed, start: int) -> Iterator[Statement]:
        yield _set(Call.START, start)
        yield from packed.setup.body
        yield from (_set(slot, _add(word(Call.WEIGHTS), offset)) for slot, offset in packed.weights.items())
        for result, slot in zip(packed.plan.results, packed.result_slots):
            if result.address is None:
                size = _bytes([word(each) for each in result.shape], np.dtype(result.dtype).itemsize)
                room = _round_down(_add(size, ALIGNMENT))
                yield _set(Call.NEEDED, _add(word(Call.NEEDED), room))
                yield _set(Header.HEAP, _subtract(word(Header.HEAP), room))
                yield _set(slot, word(Header.HEAP))
        needed = word(Call.NEEDED)
        yield _set(Call.NEEDED, _add(needed, word(Header.ARENA_BYTES)))
        allocates_later = any(launch.cost.kernel == "setup" for launch in packed.launches)
        allowance = _add(apply("right_shift", needed, 3), _HEAP_ALLOWANCE) if allocates_later else 0
        yield _set(Call.ADVISED, _add(needed, allowance))

    def _input_bytes(self) -> Iterator[Expr]:
        for at, port in enumerate(self.interface.inputs):
            yield _bytes([_size(Axis(at, number)) for number in range(len(port.shape))], port.dtype.itemsize)

    def input_slot(self, number: int) -> int:
        """It is the same in every plan."""
        sources = enumerate(self.plans[0].variant.inputs, self.plans[0].first_input)
        return next(slot for slot, source in sources if isinstance(source, int) and source == number)

    def _check_call(self) -> Iterator[Statement]:
        yield _refuse(Status.NOT_LOADED, _equal(word(Call.WEIGHTS), 0))
        yield If(_less(1, word(Call.THREADS)), [_refuse(Status.BAD_THREADS, _equal(word(Call.PARALLEL_FOR), 0))])
        yield _refuse(Status.BAD_ARGUMENT, _is_unusable(word(Call.OUTPUTS)))
        is_small = _less(word(Call.BYTES), word(Call.NEEDED))
        yield If(is_small, [_set(Call.BYTES, word(Call.ADVISED)), _refuse(Status.ARENA_TOO_SMALL, Const(True, BOOL))])
        yield _refuse(Status.BAD_ARGUMENT, _is_unusable(word(Call.ARENA)))
        for at, (port, size) in enumerate(zip(self.interface.inputs, self._input_bytes())):
            slot = self.input_slot(at)
            distance = _subtract(word(slot), word(Call.ARENA))
            overlaps = apply("bitwise_and", _less(apply("negative", size), distance), _less(distance, word(Call.BYTES)))
            is_unusable = _is_unusable(word(slot), port.dtype.itemsize)
            yield If(
                _less(0, size), [_refuse(Status.BAD_ARGUMENT, is_unusable), _refuse(Status.INPUT_IN_ARENA, overlaps)]
            )

    def _levels(self) -> Iterator[tuple[int, Expr]]:
        """The number of each input that holds offsets, and how many items they cut."""
        for rows, port in enumerate(self.interface.inputs):
            for at in range(rows + 1, rows + 1 + port.lod_level):
                is_last = at == rows + port.lod_level
                yield at, _size(Axis(rows, 0)) if is_last else _subtract(_size(Axis(at + 1, 0)), 1)

    def _check_offsets(self, buffers: dict[int, Buffer]) -> Iterator[Statement]:
        count, at = Symbol("count"), Symbol("at")
        for number, items in self._levels():
            level = partial(Element, buffers[number])
            yield Let(count, _size(Axis(number, 0)))
            yield _refuse(Status.BAD_OFFSETS, _differ(level(0), 0), _differ(level(count - 1), items))
            yield Loop(at, 1, count, [_refuse(Status.BAD_OFFSETS, _less(level(at), level(at - 1)))])

    def _finish(self) -> Block:
        lacking = _add(word(Call.BYTES), word(Header.SHORTFALL))
        more = _add(lacking, apply("right_shift", lacking, 2))  # doubling would waste too much of a phone's memory
        is_short = [
            _set(Call.BYTES, apply("minimum", more, 2 ** min(self.address_bits, 63) - 1)),
            _refuse(Status.ARENA_TOO_SMALL, Const(True, BOOL)),
        ]
        failed = [If(_less(0, word(Header.SHORTFALL)), is_short), _refuse(Status.BAD_DATA, Const(True, BOOL))]
        chosen = (If(_equal(word(Call.START), at), list(_describe(x))) for x, at in zip(self.plans, self.starts))
        return [If(_differ(word(Call.HAS_FAILED), 0), failed), *chosen]


def _describe(packed: Packed) -> Iterator[Statement]:
    for at, (result, slot) in enumerate(zip(packed.plan.results, packed.result_slots)):
        words = [word(slot), *map(word, result.shape), *[Const(1, INT64)] * (MOST_AXES - len(result.shape))]
        yield Assign([Element(_OUTPUTS, at * _TENSOR_WORDS + number) for number in range(_TENSOR_WORDS)], words)
