"""Schedules each kind of group once. The layers of a deep model differ mostly in which buffers they use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from headrace.compiler.offsets import AtOffsets, with_offsets_named
from headrace.kernels import cpu, gpu
from headrace.kernels.expressions import Buffer, Expr, buffers_in, walk
from headrace.kernels.group import Chain, Group
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol

Work = TypeVar("Work", bound=Group | Chain)

_MOST_ALIKE = 4
"""Of groups that differ only in their offsets, this many get kernels of their own: enough for an LSTM's gates."""


class Schedules:
    def __init__(self, target: Target, announce: Callable[[Kernel], object]) -> None:
        self._target, self._announce = target, announce
        self._known: dict[Hashable, tuple[list[Buffer], list[Kernel]]] = {}
        self._alike: dict[Hashable, set[Hashable]] = defaultdict(set)
        self.offsets: dict[Size, None] = {}
        """What kernels take as arguments, beside buffers and symbols."""

    def of(self, group: Group | Chain) -> list[Kernel]:
        return self._shared(group, self._scheduled)

    def _shared(self, group: Work, schedule: Callable[[Work], list[Kernel]], manner: Hashable = None) -> list[Kernel]:
        """`manner` stands for all that `schedule` depends on, but for the group."""
        buffers = buffers_in(group.expressions)
        key = manner, _form(group, buffers)
        offsets: dict[Symbol, Size] = {}
        if key not in self._known and isinstance(group, Group) and not self._target.gpu:
            general, named = with_offsets_named(group)
            if named:
                general_key = manner, _form(general, buffers)
                self._alike[general_key].add(key)
                if len(self._alike[general_key]) > _MOST_ALIKE:
                    group, key, offsets = cast(Work, general), general_key, named
        if key not in self._known:
            self._known[key] = buffers, schedule(group)
            for kernel in self._known[key][1]:
                self._announce(kernel)
        originals, kernels = self._known[key]
        # Partial sums and packed weights, which the schedule added, must not be shared.
        own = {each: replace(each) for kernel in kernels for each in kernel.arguments if isinstance(each, Buffer)}
        kernels = [kernel.on(own | dict(zip(originals, buffers))) for kernel in kernels]
        self.offsets |= dict.fromkeys(offsets.values())
        return [AtOffsets.of(kernel, offsets) for kernel in kernels] if offsets else kernels

    def for_weights(self, group: Group) -> list[Kernel]:
        """For a group that runs only when the weights change."""
        device = self._target.gpu
        return cpu.schedule(group, self._target) if device and device.is_elsewhere else self.of(group)

    def with_weights_packed(
        self, group: Group, unchanging: Collection[Buffer], steady: Collection[Buffer], is_half: bool
    ) -> list[Kernel] | None:
        """For a matmul that runs many times on the same weights: a kernel to run once, and those to run each time."""
        if not self._target.gpu:
            lasting = tuple(each in unchanging for each in buffers_in(group.expressions)) if group.is_matmul else ()
            if not any(lasting):
                return None
            return (
                self._shared(group, lambda x: cpu.with_weights_packed(x, unchanging, self._target) or [], lasting)
                or None
            )
        if (parts := gpu.split_off_packing(group, unchanging, self._target.gpu, is_half)) is None:
            return None
        is_steady = all(buffer in steady for buffer in buffers_in(parts[0].values))
        return (self.for_weights if is_steady else self.of)(parts[0]) + self.of(parts[1])

    def _scheduled(self, group: Group | Chain) -> list[Kernel]:
        if isinstance(group, Chain):
            return [cpu.schedule_chain(group, self._target)]
        device = self._target.gpu
        if device and (device.has_float64 or all(each.dtype != "float64" for each in walk(group.expressions))):
            return gpu.schedule(group, device)
        return gpu.in_plain_loops(group) if device and device.is_elsewhere else cpu.schedule(group, self._target)


def _form(group: Group | Chain, buffers: list[Buffer]) -> Hashable:
    """Everything about a group but the identity of its buffers."""
    nodes = walk(group.expressions)
    numbers = {each: number for number, each in enumerate([*buffers, *nodes])}

    def spelled(part: object) -> Hashable:
        if isinstance(part, tuple):
            return tuple(map(spelled, part))
        if isinstance(part, Group | Chain):
            return tuple([spelled(getattr(part, name)) for name in part.__match_args__])
        if isinstance(part, Buffer | Expr):
            return numbers[part]
        return part.str if isinstance(part, np.dtype) else repr(part)  # NumPy is slow to spell a dtype

    contents = tuple((type(node), *[spelled(getattr(node, name)) for name in node.__match_args__]) for node in nodes)  # type: ignore[attr-defined]
    return spelled(group), contents, tuple((buffer.dtype, buffer.size, buffer.is_half) for buffer in buffers)
