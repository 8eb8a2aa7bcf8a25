"""Asks the compiler what it makes of a model, and stops before any machine code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from headrace.compiler.host import backend, compiling
from headrace.compiler.planning import lower
from headrace.compiler.sections import Repetition, Section
from headrace.errors import Origin, Site
from headrace.execution.dataflow import RANDOM_STATE, Dataflow, analyse
from headrace.execution.native import NativeStep, Signature
from headrace.graph import INT64
from headrace.inference import Trained
from headrace.inference.fixed_point import with_codes_marked
from headrace.inference.tracing import Traced
from headrace.kernels.statements import Kernel
from headrace.ops.control.frames import as_tensor
from headrace.ops.control.items import levels_of, rows_of
from headrace.showing.attribution import AttributedLowering
from headrace.sizes import fixed


@dataclass(frozen=True)
class Fusion:
    kernels: Sequence[tuple[Origin, ...]]
    """For each kernel that a call runs, the operators that it serves, the chief one first."""
    once: frozenset[Origin]
    """Those with work that is kept from call to call."""
    folded: dict[Origin, Origin]
    """Those that scale another's weights, and whose."""
    target: str


def fusion_of(trained: Trained, traced: Traced) -> Fusion:
    """The plan of `headrace.load`, if its first call has the constant sizes of `traced`."""
    blocks = with_codes_marked(trained).blocks
    flow, signature = _as_called(analyse(blocks[0], traced.flow.feeds, traced.flow.fetches, blocks[1:]), traced)
    with compiling:
        computation, lowering = NativeStep(flow).computation(signature), AttributedLowering(backend().target)
        section = lower(computation, lowering)
    ops = flow.all_ops
    origins = {own: ops[number].origin for own, number in computation.operators.items()}

    def served(sites: Iterable[Site]) -> tuple[Origin, ...]:
        return tuple(dict.fromkeys(origins[site.origin] for site in sites if site.origin in origins))

    once = (site for wave in lowering.once for each in wave if isinstance(each, Kernel) for site in each.sites)
    folded = {pair[0]: pair[1] for pair in map(served, lowering.folded.items()) if len(pair) == 2}
    kernels = [served(kernel.sites) for kernel in _kernels_in(section)]
    return Fusion(kernels, frozenset(served(once)), folded, lowering.target.name)


def _as_called(flow: Dataflow, traced: Traced) -> tuple[Dataflow, Signature]:
    given = {name: as_tensor(name, traced.first[name]) for name in flow.feeds + flow.reads}
    types = {name: (rows_of(x).dtype, tuple(map(fixed, rows_of(x).shape))) for name, x in given.items()}
    if RANDOM_STATE in types:
        types[RANDOM_STATE] = INT64, (2,)
    levels = tuple((name, len(levels_of(x))) for name, x in given.items() if levels_of(x))
    offsets = [(INT64, (fixed(level.size),)) for x in given.values() for level in levels_of(x)]
    return replace(flow, levels=levels), [*types.values(), *offsets]


def _kernels_in(section: Section) -> Iterator[Kernel]:
    for launch in (launch for wave in section.waves for launch in wave):
        if isinstance(launch, Kernel):
            yield launch
        elif isinstance(launch, Repetition):
            yield from _kernels_in(launch.body)
