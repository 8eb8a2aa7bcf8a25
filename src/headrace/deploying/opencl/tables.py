"""Plans as the arrays that `templates/opencl/host.c` walks."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from headrace.backends.c import ENTRY, print_kernel
from headrace.backends.c.plain import PLAIN
from headrace.backends.entries import Call
from headrace.deploying.c_files import c_string
from headrace.deploying.entries import EntryWriter
from headrace.deploying.interface import MESSAGES, UNKNOWN_STATUS, Interface
from headrace.deploying.packing import Packed, Packer
from headrace.deploying.weights import header_of
from headrace.runtime.plan import WHOLE_HEAP, Header, Jump, Launch, Wave
from headrace.runtime.walking import MOST_ELEMENTS, is_offloaded

_OWN_BYTES, _BUFFER_BYTES, _SIZE_BYTES = 16, 16, 4
"""Among a kernel's parameters: the word for failures and the task, a memory with a distance into it, and an int."""


class _Step(NamedTuple):
    """As in `plan.h`."""

    kind: str
    slot: int
    target: int
    first_argument: int
    arguments: int
    can_fail: int


def _rows(rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"  {{{', '.join(map(str, row))}}},\n" for row in rows)


class Tables:
    def __init__(self, interface: Interface, packer: Packer, plans: Sequence[Packed], weights: bytes) -> None:
        self._packer, self._plans = packer, plans
        self._on_device: dict[str, int] = {}
        self._on_host: dict[str, str] = {}
        self.parameter_bytes = 0
        """The most that a kernel on the device takes."""
        self._steps: list[_Step] = []
        self._arguments: list[tuple[object, ...]] = []
        starts = [self._add_plan(packed) for packed in plans]

        writer = EntryWriter(interface, plans, starts, header_of(weights), scratch_bytes=0, address_bits=64)
        self._input_slots = [writer.input_slot(at) for at in range(len(interface.inputs))]
        self._entries: dict[str, int] = {}
        for name, (kernel, slots) in writer.entries()._asdict().items():
            self._entries[name.upper()], self._on_host[name] = len(self._steps), print_kernel(kernel, PLAIN)
            arguments = [("VALUE", slot, 0, 0) for slot in slots]
            self._add_step("ON_HOST", int(Call.THREADS), [*self._on_host].index(name), arguments)  # which holds 1

    def device_text(self) -> str:
        return "\n".join(self._packer.texts[name].replace(ENTRY, name) for name in self._on_device)

    def fields(self) -> dict[str, str]:
        """For `plan.h`."""
        slots = (Header.FRAME, Header.HEAP, Header.ARENA_END, *Call)
        constants = {f"SLOT_{each.name}": int(each) for each in slots} | self._entries
        constants |= {
            "CALL_WORDS": len(Call),
            "FRAME_WORDS": max(packed.plan.frame_length for packed in self._plans),
            "DEVICE_KERNELS": len(self._on_device),
            "MOST_ARGUMENTS": max(step.arguments for step in self._steps),
            "MOST_ELEMENTS": MOST_ELEMENTS,
            "WHOLE_HEAP": WHOLE_HEAP,
        }
        return {
            "constants": ",\n".join(f"  {name} = {value}" for name, value in constants.items()),
            "prelude": PLAIN.prelude,
            "host_text": "\n".join(text.replace(ENTRY, name) for name, text in self._on_host.items()),
            "host_kernels": "".join(f"  {name},\n" for name in self._on_host),
            "device_kernels": _rows((c_string(name), items) for name, items in self._on_device.items()),
            "steps": _rows(self._steps),
            "arguments": _rows(self._arguments),
            "input_slots": "".join(f"{slot}, " for slot in self._input_slots),
            "messages": "".join(f"  {c_string(text)},\n" for text in (*MESSAGES.values(), UNKNOWN_STATUS)),
        }

    def _add_plan(self, packed: Packed) -> int:
        """Gives its first step."""
        code = list(packed.plan.code)
        code[packed.skipped] = [Wave(0, (), changes_inputs=False)] * len(code[packed.skipped])
        lengths = (1 if isinstance(each, Jump) else len(each.launches) for each in code)
        positions = list(accumulate(lengths, initial=len(self._steps)))
        for each in code:
            if isinstance(each, Jump):
                self._add_step("JUMP", each.unless, positions[each.target])
            for launch in () if isinstance(each, Jump) else each.launches:
                self._add_launch(launch)
        self._add_step("END", 0, 0)
        return positions[0]

    def _add_launch(self, launch: Launch) -> None:
        assert launch.needs is not None
        items, can_fail, buffers = launch.needs
        arguments = [
            ("VALUE" if slot == Header.FRAME else "WRITTEN" if is_written else "READ", slot, size, itemsize)
            for slot, (size, itemsize, is_written) in zip(launch.arguments, buffers)
        ]
        arguments += [("VALUE", slot, 0, 0) for slot in launch.arguments[len(buffers) :]]
        if is_offloaded(launch):
            self._on_device[launch.kernel] = items
            taken = _OWN_BYTES + sum(_SIZE_BYTES if kind == "VALUE" else _BUFFER_BYTES for kind, *_ in arguments)
            self.parameter_bytes = max(self.parameter_bytes, taken)
            self._add_step("ON_DEVICE", launch.tasks, [*self._on_device].index(launch.kernel), arguments, can_fail)
        else:
            self._on_host[launch.kernel] = self._packer.texts[launch.kernel]
            self._add_step("ON_HOST", launch.tasks, [*self._on_host].index(launch.kernel), arguments)

    def _add_step(
        self, kind: str, slot: int, target: int, arguments: Sequence[tuple[object, ...]] = (), can_fail: bool = False
    ) -> None:
        self._steps.append(_Step(kind, slot, target, len(self._arguments), len(arguments), int(can_fail)))
        self._arguments += arguments
