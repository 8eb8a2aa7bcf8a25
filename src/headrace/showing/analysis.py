"""Finds out all that it can about a model. A stage that fails leaves a note, and the others go on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from headrace.errors import Origin, ProgramError
from headrace.graph import Value
from headrace.inference import Trained
from headrace.inference.tracing import Layout, Traced, trace_declared, trace_for
from headrace.ops.control.define import EFFECTS
from headrace.ops.control.frames import as_tensor
from headrace.ops.control.items import levels_of
from headrace.ops.values import tensor_of
from headrace.runtime.scope import Array
from headrace.showing.counting import Count, count
from headrace.showing.examples import Shapes, candidates, even_offsets, layouts_in
from headrace.showing.fusion import Fusion, fusion_of
from headrace.showing.shapes import Observed, symbol_names
from headrace.sizes import Symbol


@dataclass
class Analysis:
    notes: list[str]
    general: Observed | None = None
    """With symbols for the sizes that vary."""
    names: dict[Symbol, Symbol] = field(default_factory=dict)
    counted: Observed | None = None
    """With the constant sizes for which work is counted."""
    counted_layouts: list[Layout] | None = None
    counts: dict[Origin, Count] | None = None
    fusion: Fusion | None = None

    @contextmanager
    def noting(self, loss: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # even a fault of our own must not cost the user the graph
            self.notes.append(f"{loss}: {_one_line(error)}")


def _one_line(error: Exception) -> str:
    text = "; ".join(line.strip() for line in str(error).splitlines())
    return text if isinstance(error, ProgramError) else f"{type(error).__name__}: {text}"


def analyse(trained: Trained, shapes: Shapes) -> Analysis:
    """Each operator of `trained` has an origin of its own."""
    found, general, counted = Analysis(list(trained.notes)), None, None
    with suppress(Exception):  # it may still take the sizes below, and if not, that says why
        general = trace_declared(trained, observed := Observed())
        found.general, found.names = observed, symbol_names(layouts_in(trained, general))
    loss = "FLOPs and fusion are missing" + ("" if general else ", and shapes are only as declared")
    with found.noting(f"{loss}, since the model cannot be traced{' for these sizes' * bool(shapes)}"):
        counted, found.counted = _trace_any(trained, list(candidates(trained, general, shapes)))
        found.counted_layouts = counted.given
    if counted is None:
        return found
    if general is None:
        found.notes.append("Shapes are for the counted sizes alone, since the model cannot be traced for all sizes")
    with found.noting("FLOPs are missing"):
        results = (counted.last.get(name) for name in (*counted.flow.fetches, *counted.flow.writes, EFFECTS))
        outputs = [x for held in results if held is not None and (x := tensor_of(held)) is not None]
        found.counts = count(replace(counted.graph, outputs=outputs), _offsets(counted))
    with found.noting("Fusion is missing, since the model cannot be compiled"):
        found.fusion = fusion_of(trained, counted)
    return found


def _trace_any(trained: Trained, choices: list[list[Layout]]) -> tuple[Traced, Observed]:
    errors = []
    for layouts in choices:
        try:
            return trace_for(trained, layouts, {}, observed := Observed()), observed
        except ProgramError as error:
            errors.append(error)
    raise errors[0]


def _offsets(traced: Traced) -> dict[Value, Array]:
    return {
        level: offsets
        for name, layout in zip(traced.flow.feeds, traced.given)
        for level, offsets in zip(levels_of(as_tensor(name, traced.first[name])), even_offsets(layout))
    }
