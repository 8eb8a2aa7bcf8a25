"""Plans whose weights have been folded and packed already, so that a library only points at them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from headrace.compiler import make_plan
from headrace.compiler.host import backend
from headrace.deploying.tracing import Variant
from headrace.deploying.weights import Weights
from headrace.errors import ProgramError
from headrace.kernels.expressions import Buffer
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.runtime.cache import digest
from headrace.runtime.executable import Frame
from headrace.runtime.plan import SCRATCH_BYTES, WALK, Header, Jump, Launch, Plan, Status, Wave, encode
from headrace.runtime.scope import Array, aligned_empty


@dataclass(frozen=True)
class Packed:
    variant: Variant
    plan: Plan
    setup: Kernel
    skipped: slice
    """The code that packed the weights, which a call jumps over."""
    weights: dict[int, int]
    """For the slots that point into the file of weights, the offset."""

    @property
    def launches(self) -> list[Launch]:
        """Those that a call may run."""
        return list(_launches([*self.plan.code[: self.skipped.start], *self.plan.code[self.skipped.stop :]]))

    @property
    def first_input(self) -> int:
        """The slot of the graph's first input. The others follow, and then the results and the constants."""
        return len(Header) + len(self.variant.sizes)

    @property
    def result_slots(self) -> list[int]:
        """Of their addresses."""
        given = iter(range(self.first_input + len(self.variant.inputs), self.plan.frame_length))
        return [next(given) if result.address is None else result.address for result in self.plan.results]


class Packer:
    """Kernels and weights are shared between the variants."""

    def __init__(self, target: Target, print_kernel: Callable[[Kernel], str]) -> None:
        self._target, self._print_kernel = target, print_kernel
        self.weights = Weights()
        self.kernels: dict[str, Kernel] = {}
        self.texts: dict[str, str] = {}
        self._symbols = {WALK: WALK}

    def pack(self, variant: Variant) -> Packed:
        plan = make_plan(variant.computation, self._target, self._numbered)
        skipped = _stale_stretch(plan.code)
        code = (x if skipped.start <= at < skipped.stop else self._printed(x) for at, x in enumerate(plan.code))
        plan = plan._replace(code=tuple(code))
        packed = Packed(variant, plan, self.kernels[plan.setup], skipped, {})

        stored = {slot: x for slot, x in enumerate(variant.inputs, packed.first_input) if not isinstance(x, int)}
        first_constant = packed.first_input + len(variant.inputs) + sum(x.address is None for x in plan.results)
        stored |= {slot: np.frombuffer(data, np.uint8) for slot, data in enumerate(plan.constants, first_constant)}
        stored |= self._computed_once(packed, plan.code[packed.skipped], stored)
        used = (slot for slot in self._buffers(packed.launches) if slot in stored)
        packed.weights.update({slot: self.weights.add(stored[slot].tobytes()) for slot in used})
        return packed

    def _numbered(self, kernel: Kernel, _: dict[str, bytes]) -> str:
        """Those that pack the weights keep this name. They run here, and the target's printer may not take them."""
        self.kernels[number := str(len(self.kernels))] = kernel
        return number

    def _printed(self, step: Wave | Jump) -> Wave | Jump:
        if isinstance(step, Jump):
            return step
        return step._replace(launches=tuple(x._replace(kernel=self._symbol(x.kernel)) for x in step.launches))

    def _symbol(self, number: str) -> str:
        """From its text, so that equal kernels are one."""
        if number not in self._symbols:
            text = self._print_kernel(kernel := self.kernels[number])
            symbol = self._symbols[number] = f"kernel_{digest(text)[:24]}"
            self.kernels[symbol], self.texts[symbol] = kernel, text
        return self._symbols[number]

    def _buffers(self, launches: Sequence[Launch]) -> dict[int, Buffer]:
        """By the slots of their addresses."""
        pairs = (zip(x.arguments, self.kernels[x.kernel].arguments) for x in launches if x.kernel != WALK)
        return {slot: argument for each in pairs for slot, argument in each if isinstance(argument, Buffer)}

    def _computed_once(
        self, packed: Packed, code: Sequence[Wave | Jump], stored: Mapping[int, Array]
    ) -> dict[int, Array]:
        """Runs `code` here. It was scheduled for the target, so it gives the layouts that the target's kernels read."""
        if not code:
            return {}
        plan, launches, host = packed.plan, list(_launches(code)), backend()
        objects: dict[str, bytes] = {}
        symbols = {x: host.compile(self.kernels[x], objects) for x in {plan.setup, *(each.kernel for each in launches)}}
        library = host.load(objects)
        encoded = encode(code, {ours: library.addresses[theirs] for ours, theirs in symbols.items()})
        words, scratch = np.array([word for each in encoded for word in each], np.int64), _zeros(SCRATCH_BYTES)

        frame = Frame(plan._replace(setup=symbols[plan.setup]), library)
        frame.set_up(list(packed.variant.bindings(packed.variant.example).values()), 0)
        buffers = {slot: each for slot, each in self._buffers(launches).items() if slot not in stored}
        bounds = sorted({*(frame.words[slot] for slot in buffers), plan.lasting_bytes[0]})
        lengths = {start: end - start for start, end in pairwise(bounds)}
        # Kernels for this processor know no halves, so those take twice the room and are rounded afterwards.
        results = {slot: _zeros(lengths.get(frame.words[slot], 0) * (1 + x.is_half)) for slot, x in buffers.items()}
        for slot, array in {Header.CODE: words, Header.SCRATCH: scratch, **stored, **results}.items():
            frame.words[slot] = array.ctypes.data
        run, frame.words[Header.POOL] = host.runner()
        while (status := run(frame.address)) == Status.PAUSED:
            pass
        if status != Status.DONE:
            raise ProgramError("an operator refused a value in the model's weights")
        return {
            slot: _halved(array.view(np.float32)) if buffers[slot].is_half else array for slot, array in results.items()
        }


def _zeros(size: int) -> Array:
    """Or the padding of panels would differ from one export to the next."""
    array = aligned_empty((size,), np.dtype("uint8"))
    array[:] = 0
    return array


def _halved(array: Array) -> Array:
    if (largest := np.abs(array[np.isfinite(array)]).max(initial=0)) > np.finfo(np.float16).max:
        raise ProgramError(f"a weight of {largest:.3g} does not fit in half precision. Export without --half")
    return array.astype(np.float16)


def _stale_stretch(code: Sequence[Wave | Jump]) -> slice:
    """The waves that need only the weights."""
    jumps = ((at, each) for at, each in enumerate(code) if isinstance(each, Jump) and each.unless == Header.STALE)
    return next((slice(at + 1, jump.target) for at, jump in jumps), slice(0, 0))


def _launches(code: Sequence[Wave | Jump]) -> Iterator[Launch]:
    return (launch for each in code if isinstance(each, Wave) for launch in each.launches)
