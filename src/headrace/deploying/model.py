"""From a model's files to what a back end exports: an interface, and the computations behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from headrace.conversion.sources import find_source, read
from headrace.deploying.interface import MOST_AXES, Interface, library_name
from headrace.deploying.shapes import Levels, Shapes, first_variant, freed, with_levels, with_shapes
from headrace.deploying.tracing import Axis, Example, Tracer, Variant
from headrace.deploying.variants import MOST_VARIANTS, is_served, resized, variants_from
from headrace.errors import Origin
from headrace.inference.trained import Port, offsets_names


@dataclass(frozen=True)
class Exportable:
    interface: Interface
    variants: Sequence[Variant]
    """A call takes the first whose guards hold."""
    notes: Sequence[str]
    """What the user should know."""


def exportable(
    paths: Sequence[Path], name: str | None, shapes: Shapes, frees_sizes: bool = False, levels: Levels | None = None
) -> Exportable:
    """Raises ProgramError, with each operator that cannot be exported."""
    source = find_source(paths)
    name, declared = library_name(name, source), with_levels(read(source), source, levels or {})
    tracer = Tracer(with_shapes(declared, source, shapes))
    first = first_variant(tracer, declared)
    if frees_sizes:
        tracer, first = freed(tracer, first, source, shapes)
    variants, unserved = variants_from(tracer, first)

    notes = list(declared.notes)
    if unserved is not None:
        listed = ", ".join(f"{port.name} {list(shape)}" for port, shape in zip(tracer.inputs, unserved))
        notes.append(f"more than {MOST_VARIANTS} plans would be needed, so some shapes are refused, such as {listed}")
    interface = Interface(name, tracer.inputs, _outputs(declared.output_names, variants), _example(tracer, variants))
    for port in (*interface.inputs, *interface.outputs):
        if len(port.shape) > MOST_AXES:
            raise Origin(declared.source).error(f"{port.name} has {len(port.shape)} axes, and the most is {MOST_AXES}")
    return Exportable(interface, variants, notes)


def _example(tracer: Tracer, variants: Sequence[Variant]) -> Example:
    """With a batch of 1, if that is served."""
    first = variants[0].example
    batches = [Axis(at, 0) for at, port in enumerate(tracer.inputs) if port.shape[:1] == (-1,)]
    single = resized(first, dict.fromkeys(batches, 1))
    return single if is_served(single, variants) and not any(port.lod_level for port in tracer.inputs) else first


def _outputs(names: Sequence[str], variants: Sequence[Variant]) -> list[Port]:
    """From the traces, since what a model declares of its outputs is only a hint."""
    labels = [label for label in variants[0].computation.destinations if isinstance(label, tuple)]
    ports = []
    for (fetch, level), *values in zip(labels, *(each.computation.graph.outputs for each in variants)):
        depth, rank = sum(other == fetch for other, _ in labels) - 1, max(value.rank for value in values)
        axes = zip(*((*value.shape, *[1] * (rank - value.rank)) for value in values))
        shape = tuple(sizes[0] if isinstance(sizes[0], int) and len(set(sizes)) == 1 else -1 for sizes in axes)
        name = [names[fetch], *offsets_names(names[fetch], depth)][level + 1]
        ports.append(Port(name, values[0].dtype, shape, depth if level < 0 else 0))
    return ports
