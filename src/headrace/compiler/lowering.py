"""From a graph to waves of kernels: each pass in its turn."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from headrace.compiler.bodies import Storage, groups_of
from headrace.compiler.fusion import fuse, update_in_place
from headrace.compiler.layouts import choose_layouts
from headrace.compiler.roots import choose_roots, is_stored_already
from headrace.compiler.simplify import simplify
from headrace.compiler.waves import in_waves
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import topological
from headrace.graph.sources import Constant, Input
from headrace.kernels import cpu
from headrace.kernels.expressions import Buffer
from headrace.kernels.group import Group
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, product


@dataclass(frozen=True)
class Computation:
    """What to compile."""

    graph: Graph
    destinations: Sequence[Value | Hashable]
    """For each output: an input of the same type to overwrite, or else a label under which to return a new array."""
    symbols: Sequence[Symbol]
    guards: Sequence[Size] = ()
    """The plan refuses sizes for which one of these is negative."""


@dataclass(frozen=True)
class Lowered:
    waves: list[list[Kernel]]
    external: list[Buffer]
    """The inputs, the results and the constants."""
    constants: list[bytes]
    aliases: dict[Buffer, Buffer]
    """Buffers that are written over inputs."""


def lower(computation: Computation, target: Target) -> Lowered:
    outputs = simplify([value for _, value in (*computation.results, *computation.updates)])
    outputs, orders = choose_layouts(outputs)
    roots = choose_roots(outputs)

    inputs = {
        value.op: Buffer(f"in{number}", value.dtype, value.size) for number, value in enumerate(computation.inputs)
    }
    buffers = {value: Buffer(f"v{number}", value.dtype, value.size) for number, value in enumerate(roots)}
    constants: dict[Buffer, bytes] = {}
    for value in filter(is_stored_already, topological(outputs)):
        if isinstance(value.op, Input):
            buffers[value] = inputs[value.op]
        elif isinstance(value.op, Constant):
            buffers[value] = Buffer(f"constant{len(constants)}", value.dtype, value.size)
            constants[buffers[value]] = value.op.data

    storage = Storage(buffers, orders)
    written = [buffers[value] for value in outputs]
    units = fuse([(_stages(root, storage, target), buffers[root]) for root in roots], written)
    results, changed = written[: len(computation.results)], written[len(computation.results) :]
    aliases = update_in_place(units, [(new, inputs[old.op]) for new, (old, _) in zip(changed, computation.updates)])

    kernels = {
        unit: [
            kernel
            for stage in unit.stages
            for kernel in (cpu.schedule(stage, target) if isinstance(stage, Group) else [stage])
        ]
        for unit in units
    }
    return Lowered(in_waves(kernels), [*inputs.values(), *results, *constants], list(constants.values()), aliases)


def _stages(root: Value, storage: Storage, target: Target) -> Sequence[Group | Kernel]:
    if isinstance(root.op, ArgTop):
        [x] = root.inputs
        return [
            arg_top(
                storage.buffers[x], storage.buffers[root], product(x.shape[:-1]), x.shape[-1], root.op.count, target
            )
        ]
    return groups_of(root, storage)
