"""From a graph to a plan."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from headrace.compiler.assembly import Assembler, Compile
from headrace.compiler.folding import fold_scales
from headrace.compiler.frames import Frame
from headrace.compiler.integers import multiply_in_integers
from headrace.compiler.loops import prepare
from headrace.compiler.lowering import Lowering
from headrace.compiler.placement import Placement
from headrace.compiler.sections import Section
from headrace.compiler.simplify import simplify
from headrace.compiler.steady import fixed_values
from headrace.errors import Origin
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import Primitive, measured_in
from headrace.kernels.expressions import Buffer, is_less
from headrace.kernels.statements import Fail
from headrace.kernels.target import Target
from headrace.runtime.plan import Plan, Result
from headrace.sizes import Size, Symbol, symbols_of


@dataclass(frozen=True)
class Computation:
    """What to compile."""

    graph: Graph
    destinations: Sequence[Value | Hashable]
    """For each output: an input of the same type to overwrite, or else a label under which to return a new array."""
    symbols: Sequence[Symbol]
    guards: Sequence[Size] = ()
    """The plan refuses sizes for which one of these is negative."""
    steady: Sequence[Value] = ()
    """Inputs that seldom change. What follows from them alone is kept from call to call."""
    operators: Mapping[Origin, int] = field(default_factory=dict)
    """The number by which the plan refers to what was made at each origin."""


def _for_inference(steady: Container[Primitive], lowering: Lowering, outputs: Sequence[Value]) -> Sequence[Value]:
    if (dot := lowering.target.dot) is not None:
        outputs = multiply_in_integers(outputs, fixed_values(outputs, steady), dot)
    return simplify(fold_scales(outputs, fixed_values(outputs, steady), lowering.folded))


def lower(computation: Computation, lowering: Lowering) -> Section:
    graph = prepare(computation.graph)
    if computation.steady:
        graph = graph.rewritten(partial(_for_inference, {x.op for x in computation.steady}, lowering))
    positions = {value: position for position, value in enumerate(graph.inputs)}
    updates = {new: positions[old] for new, old in enumerate(computation.destinations) if isinstance(old, Value)}
    inputs = [Buffer(f"in{number}", x.dtype, x.size) for x, number in positions.items()]
    lowering.steady.update(inputs[positions[x]] for x in computation.steady if not symbols_of(*x.shape))
    return lowering.section(graph, inputs, updates)


def make_plan(computation: Computation, target: Target, compile_kernel: Compile) -> Plan:
    assembler = Assembler(target, compile_kernel, computation.operators)
    lowering = Lowering(target, assembler.symbol)
    section = lower(computation, lowering)
    outputs = zip(computation.destinations, computation.graph.outputs, section.outputs)
    returned = [(label, value, buffer) for label, value, buffer in outputs if not isinstance(label, Value)]
    # The caller makes the arrays whose sizes it can know. The others are left in the arena, to be copied out.
    direct = [buffer for _, value, buffer in returned if not measured_in(*value.shape)]

    frame = Frame([*computation.symbols, *section.inputs, *direct, *lowering.constants.values()])
    frame.slots.update({new: frame.slots[old] for new, old in section.aliases.items()})
    frame.first.add(*(Fail(is_less(guard, 0)) for guard in computation.guards))
    for offset in lowering.schedules.offsets:
        frame.first.slot(offset)
    placement = Placement(frame, assembler, target)
    lasting_bytes = placement.when_stale(lowering.once, set(section.buffers()))
    last = placement.section(section, results=[buffer for _, _, buffer in returned if buffer not in direct])

    def result(label: Hashable, value: Value, buffer: Buffer) -> Result:
        address = None if buffer in direct else frame.slots[buffer]
        return Result(label, value.dtype.name, tuple(map(last.slot, value.shape)), address)

    results, code = tuple(result(*each) for each in returned), assembler.finish(frame.first)
    setup, constants = assembler.symbol(frame.first.kernel()), tuple(each.data for each in lowering.constants)
    requests = tuple(assembler.requests)
    positions = {value: position for position, value in enumerate(computation.graph.inputs)}
    steady = tuple(positions[x] for x in computation.steady) if lowering.once else ()
    overwritten = tuple(positions[x] for x in computation.destinations if isinstance(x, Value))
    return Plan(
        assembler.objects, setup, frame.length, lasting_bytes, code, results, constants, requests, steady, overwritten
    )
