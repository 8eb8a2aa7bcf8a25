"""Plans whose weights have been folded and packed already, so that a library only points at them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from headrace.backends.llvm.printer import print_kernel
from headrace.compiler import make_plan
from headrace.compiler.host import backend
from headrace.deploying.tracing import Variant
from headrace.deploying.weights import Weights
from headrace.errors import ProgramError
from headrace.kernels.expressions import Buffer
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.runtime.cache import digest
from headrace.runtime.costs import Cost
from headrace.runtime.plan import SCRATCH_BYTES, WALK, Header, Jump, Launch, Plan, Status, Wave, encode
from headrace.runtime.scope import Array, address_of, aligned_empty


@dataclass(frozen=True)
class Packed:
    variant: Variant
    plan: Plan
    setup: Kernel
    launches: Sequence[Launch]
    """Those that a call may run. It jumps over the rest."""
    weights: dict[int, int]
    """For the slots that point into the file of weights, the offset."""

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

    def __init__(self, target: Target) -> None:
        self._target = target
        self.weights = Weights()
        self.kernels: dict[str, Kernel] = {}
        self.texts: dict[str, str] = {}

    def pack(self, variant: Variant) -> Packed:
        plan = make_plan(variant.computation, self._target, self._name)
        once = _stale_stretch(plan.code)
        launches = list(_launches([*plan.code[: once.start], *plan.code[once.stop :]]))
        packed = Packed(variant, plan, self.kernels[plan.setup], launches, {})

        stored = {slot: x for slot, x in enumerate(variant.inputs, packed.first_input) if not isinstance(x, int)}
        first_constant = packed.first_input + len(variant.inputs) + sum(x.address is None for x in plan.results)
        stored |= {slot: np.frombuffer(data, np.uint8) for slot, data in enumerate(plan.constants, first_constant)}
        stored |= self._computed_once(packed, plan.code[once], stored)
        used = (slot for slot in self._buffer_slots(launches) if slot in stored)
        packed.weights.update({slot: self.weights.add(stored[slot].tobytes()) for slot in dict.fromkeys(used)})
        return packed

    def _name(self, kernel: Kernel, _: dict[str, bytes]) -> str:
        text = print_kernel(kernel)
        symbol = f"kernel_{digest(text)[:24]}"
        self.kernels[symbol], self.texts[symbol] = kernel, text
        return symbol

    def _buffer_slots(self, launches: Sequence[Launch]) -> Iterator[int]:
        for launch in (launch for launch in launches if launch.kernel != WALK):
            pairs = zip(launch.arguments, self.kernels[launch.kernel].arguments)
            yield from (slot for slot, argument in pairs if isinstance(argument, Buffer))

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
        zero, one = Header.LOG, Header.STALE  # slots that hold those
        setup = Wave(zero, (Launch(plan.setup, one, (Header.FRAME,), Cost("setup", (), 0, 0)),), changes_inputs=False)
        encoded = encode([setup, *code], {ours: library.addresses[theirs] for ours, theirs in symbols.items()})
        words = np.array([word for each in encoded for word in each], np.int64)

        lasting, scratch = (
            aligned_empty((size,), np.dtype("uint8")) for size in (plan.lasting_bytes[0], SCRATCH_BYTES)
        )
        lasting[:] = 0  # or the padding of panels would differ from one export to the next
        frame, (run, pool) = np.zeros(plan.frame_length, np.int64), host.runner()
        pointed_at = {Header.CODE: words, Header.SCRATCH: scratch, Header.FRAME: frame, Header.LASTING: lasting}
        for slot, array in (*pointed_at.items(), *stored.items()):
            frame[slot] = array.ctypes.data
        frame[Header.POOL], frame[Header.STALE] = pool, 1
        frame[len(Header) : packed.first_input] = list(packed.variant.bindings(packed.variant.example).values())
        while (status := run(address_of(frame))) == Status.PAUSED:
            pass
        if status != Status.DONE:
            raise ProgramError("an operator refused a value in the model's weights")

        offsets = {
            slot: int(frame[slot]) - lasting.ctypes.data for slot in self._buffer_slots(launches) if slot not in stored
        }
        bounds = sorted({*offsets.values(), len(lasting)})
        ends = dict(pairwise(bounds))
        return {slot: lasting[start : ends.get(start, start)] for slot, start in offsets.items()}


def _stale_stretch(code: Sequence[Wave | Jump]) -> slice:
    """The waves that need only the weights."""
    jumps = ((at, each) for at, each in enumerate(code) if isinstance(each, Jump) and each.unless == Header.STALE)
    return next((slice(at + 1, jump.target) for at, jump in jumps), slice(0, 0))


def _launches(code: Sequence[Wave | Jump]) -> Iterator[Launch]:
    return (launch for each in code if isinstance(each, Wave) for launch in each.launches)
