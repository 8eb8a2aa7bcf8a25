"""Fixing and freeing the sizes of a model's inputs, and saying which hold sequences."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from headrace.conversion.sources import Source
from headrace.conversion.writing import resizable_inputs
from headrace.deploying.tracing import Axis, Tracer, Variant
from headrace.deploying.variants import resized
from headrace.errors import Origin, ProgramError
from headrace.graph.measuring import LARGEST_SIZE
from headrace.inference.trained import Port, Trained
from headrace.onnx import reading

Shapes = Mapping[str, tuple[int, ...]]
"""By the input's name, with -1 for a size that varies."""

Levels = Mapping[str, int]
"""Of offsets, by the input's name."""

_COLOURS = 1, 3, 4
_MOST_LEVELS = 8


def with_levels(trained: Trained, source: Source, levels: Levels) -> Trained:
    """Fluid takes whatever offsets are fed, so a model that runs there may declare the wrong number."""
    if not levels:
        return trained
    program = trained.program.copy()
    for name, count in levels.items():
        origin = Origin(f"--levels {name}={count}")
        if source.format != "fluid":
            raise origin.error("only a Fluid model takes sequences")
        if not _input(trained, name, origin).shape:
            raise origin.error(f"{name} has no axes, and so no rows to cut")
        if not 0 <= count <= _MOST_LEVELS:
            raise origin.error(f"the number must be from 0 to {_MOST_LEVELS}")
        program.blocks[0].vars[name] = replace(program.blocks[0].vars[name], lod_level=count)
    return replace(trained, program=program)


def _input(trained: Trained, name: str, origin: Origin) -> Port:
    if (port := next((port for port in trained.inputs if port.name == name), None)) is None:
        raise origin.error(f"the model's inputs are {', '.join(trained.input_names)}")
    return port


def with_shapes(trained: Trained, source: Source, shapes: Shapes) -> Trained:
    if not shapes:
        return trained
    for name, shape in shapes.items():
        _check(trained, source, name, shape)
    if source.format == "onnx":  # its reader folds what follows from the declared sizes
        return reading.read(source.definition, {port.name: port.shape for port in trained.inputs} | dict(shapes))
    program = trained.program.copy()
    for name, shape in shapes.items():
        program.blocks[0].vars[name] = replace(program.blocks[0].vars[name], shape=shape)
    return replace(trained, program=program)


def _check(trained: Trained, source: Source, name: str, shape: tuple[int, ...]) -> None:
    origin = Origin(f"--shape {name}={','.join(map(str, shape))}")
    port = _input(trained, name, origin)
    if len(shape) != len(port.shape):
        raise origin.error(f"{name} has {len(port.shape)} axes: {list(port.shape)}")
    if not all(size == -1 or 0 < size < LARGEST_SIZE for size in shape):
        raise origin.error(f"each size must be from 1 to {LARGEST_SIZE - 1}, or -1 if it varies")
    if port.lod_level and shape[0] != -1:
        raise origin.error(f"{name} holds sequences, so its number of rows must be -1")
    for axis, (old, new) in enumerate(zip(port.shape, shape)):
        if (
            source.format == "caffe"
            and old not in (-1, new)
            and (axis < 2 or name not in resizable_inputs(trained, source))
        ):
            raise origin.error(f"a layer has the size of axis {axis} built in", "change it in the prototxt")


def first_variant(tracer: Tracer, declared: Trained) -> Variant:
    """Where a size has been freed, what was `declared` is the best guess at one that works."""
    before = {port.name: port.shape for port in declared.inputs}
    freed = {
        Axis(at, axis): old
        for at, port in enumerate(tracer.inputs)
        for axis, (old, new) in enumerate(zip(before.get(port.name, ()), port.shape))
        if new < 0 < old and not port.lod_level
    }
    if freed:
        with suppress(ProgramError):
            example = Tracer(declared).guess
            fixed = {Axis(at, n): k for at, x in enumerate(tracer.inputs) for n, k in enumerate(x.shape) if k > 0}
            return tracer.variant(resized(example, fixed))
    try:
        example = tracer.guess
    except ProgramError as error:
        listed = "".join(f"\n  {x.name}: {x.dtype}{list(x.shape)}, {x.lod_level} levels" for x in tracer.trained.inputs)
        raise ProgramError(f"{error}\nhint: if these inputs are wrong, use --shape or --levels:{listed}") from None
    return tracer.variant(example)


def freed(tracer: Tracer, variant: Variant, source: Source, settled: Shapes) -> tuple[Tracer, Variant]:
    """With the batch, and the width and height of images, left to vary wherever the model allows."""
    for axes in _candidates(tracer.inputs, settled):
        shapes = resized([port.shape for port in tracer.inputs], dict.fromkeys(axes, -1))
        changed = {tracer.inputs[axis.input].name: shapes[axis.input] for axis in axes}
        with suppress(ProgramError):
            wider = Tracer(with_shapes(tracer.trained, source, changed))
            doubled = wider.variant(resized(variant.example, {x: 2 * variant.example[x.input][x.number] for x in axes}))
            if _keeps_batches(variant, doubled) and not any(isinstance(doubled.size_of(x), int) for x in axes):
                tracer, variant = wider, wider.variant(variant.example)
    return tracer, variant


def _candidates(inputs: list[Port], settled: Shapes) -> Iterator[list[Axis]]:
    """Axes to free together."""
    plain = {at: x.shape for at, x in enumerate(inputs) if x.shape and not x.lod_level and x.name not in settled}
    batch = next((shape[0] for shape in plain.values()), -1)
    # Colours come last in some models.
    heights = [
        Axis(at, 1 if shape[3] in _COLOURS and shape[1] not in _COLOURS else 2)
        for at, shape in plain.items()
        if len(shape) == 4
    ]
    batches = [Axis(at, 0) for at, shape in plain.items() if shape[0] == batch]
    for axes in (batches, [Axis(at, number + 1) for at, number in heights], heights):
        if fixed := [axis for axis in axes if plain[axis.input][axis.number] > 0]:
            yield fixed


def _keeps_batches(before: Variant, after: Variant) -> bool:
    """A reshape to constant sizes and a -1 would take a wider image for more images, or the other way about."""

    def are_batched(variant: Variant) -> list[bool]:
        batch = variant.size_of(Axis(0, 0)) if variant.example[0] else None
        return [value.shape[:1] == (batch,) for value in variant.computation.graph.outputs]

    return all(now or not was for was, now in zip(are_batched(before), are_batched(after)))
