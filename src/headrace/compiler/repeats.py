"""Schedules each kind of group once. The layers of a deep model differ mostly in which buffers they use."""

from collections.abc import Collection, Hashable
from dataclasses import fields, replace

from headrace.kernels import cpu, gpu
from headrace.kernels.expressions import Buffer, Expr, buffers_in, walk
from headrace.kernels.group import Chain, Group
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target


class Schedules:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._known: dict[Hashable, tuple[list[Buffer], list[Kernel]]] = {}

    def of(self, group: Group | Chain) -> list[Kernel]:
        buffers = buffers_in(group.expressions)
        key = _form(group, buffers)
        if key not in self._known:
            self._known[key] = buffers, self._scheduled(group)
        originals, kernels = self._known[key]
        # Partial sums, which the schedule added, must not be shared.
        own = {each: replace(each) for kernel in kernels for each in kernel.arguments if isinstance(each, Buffer)}
        return [kernel.on(own | dict(zip(originals, buffers))) for kernel in kernels]

    def for_weights(self, group: Group) -> list[Kernel]:
        """For a group that runs only when the weights change."""
        device = self._target.gpu
        return cpu.schedule(group, self._target) if device and device.is_elsewhere else self.of(group)

    def with_weights_packed(
        self, group: Group, unchanging: Collection[Buffer], steady: Collection[Buffer], is_half: bool
    ) -> list[Kernel] | None:
        """For a matmul that runs many times on the same weights: a kernel to run once, and those to run each time."""
        if not self._target.gpu:
            return cpu.with_weights_packed(group, unchanging, self._target)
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
            return tuple(spelled(getattr(part, each.name)) for each in fields(part))
        return numbers[part] if isinstance(part, Buffer | Expr) else repr(part)

    contents = tuple((type(node), *(spelled(getattr(node, each.name)) for each in fields(node))) for node in nodes)  # type: ignore[arg-type]
    return spelled(group), contents, tuple((buffer.dtype, buffer.size, buffer.is_half) for buffer in buffers)
