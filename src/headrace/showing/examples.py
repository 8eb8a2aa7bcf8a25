"""Chooses the sizes for which a model's work is counted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from headrace.errors import Origin
from headrace.inference import Trained
from headrace.inference.tracing import Example, Layout, Traced, declared_layouts
from headrace.ops.control.frames import as_tensor
from headrace.ops.control.items import levels_of, rows_of
from headrace.runtime.scope import Array
from headrace.sizes import Symbol, fixed

Shapes = Mapping[str, Sequence[int]]
"""What the user asked for, by the names of inputs."""


def resized(trained: Trained, shapes: Shapes) -> Trained:
    """With other fixed sizes where `shapes` differ from those declared. Raises if an input cannot take its shape."""
    program, names = trained.program.copy(), trained.input_names
    for name, shape in shapes.items():
        if name not in names:
            raise Origin(trained.source).error(f"has no input {name!r}; its inputs are {', '.join(map(repr, names))}")
        var = program.blocks[0].vars[name]
        differs = any(declared not in (-1, size) for declared, size in zip(var.shape, shape))
        if len(shape) != len(var.shape) or (differs and var.need_check_feed):
            raise Origin(trained.source).error(f"{name} is declared {list(var.shape)}, so cannot be {list(shape)}")
        var.shape = tuple(-1 if declared < 0 else size for declared, size in zip(var.shape, shape))
    return replace(trained, program=program)


def layouts_in(trained: Trained, traced: Traced) -> list[Layout]:
    """Those of the inputs, in which sizes that must be equal share a symbol."""
    inputs = (as_tensor(port.name, traced.first[port.name]) for port in trained.inputs)
    return [Layout(rows_of(x).shape, tuple(level.shape[0] - 1 for level in levels_of(x))) for x in inputs]


def candidates(trained: Trained, traced: Traced | None, shapes: Shapes) -> Iterator[list[Layout]]:
    """Layouts with no symbols: a batch of 1, and then the batch that tracing found the model to take."""
    layouts, example = declared_layouts(trained.inputs)
    if traced is not None:
        layouts, example = layouts_in(trained, traced), traced.example
    asked: Example = {
        symbol: size
        for port, layout in zip(trained.inputs, layouts)
        for symbol, size in zip(layout.shape, shapes.get(port.name, ()))
        if isinstance(symbol, Symbol)
    }
    rows = {layout.shape[0] for layout in layouts if layout.counts}
    batches = {size for layout in layouts for size in layout.counts or layout.shape[:1]} - rows
    for sizes in (example | {symbol: 1 for symbol in example if symbol in batches}, example):
        bound = (layout.bound(sizes | asked) for layout in layouts)
        yield [replace(each, shape=tuple(shapes.get(x.name, each.shape))) for x, each in zip(trained.inputs, bound)]


def even_offsets(layout: Layout) -> list[Array]:
    """For each level, those of sequences that are as equal in length as can be."""
    counts = [fixed(size) for size in (*layout.counts, *layout.shape[:1])]
    return [np.arange(count + 1, dtype=np.int64) * items // max(count, 1) for count, items in pairwise(counts)]
