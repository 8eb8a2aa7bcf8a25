"""Work that is done only if a condition holds."""

from collections.abc import Callable, Sequence

from headrace.graph.autodiff import Alias, Differentiated, is_differentiable, with_gradient
from headrace.graph.closed import nested
from headrace.graph.core import BOOL, Value
from headrace.graph.elementwise import Cast, Elementwise, StopGradient, as_value, full, where
from headrace.graph.loops import as_flag, while_loop
from headrace.graph.reductions import Reduce
from headrace.graph.sources import Constant, Extent, Input
from headrace.graph.views import Broadcast, Concat, Reshape, Slice
from headrace.sizes import symbols_of

_TINY = 1024
"""Arithmetic on this many elements costs less than the barrier around a loop."""


class Branch:
    """Traces `body` at once, and only once. It may use any earlier value."""

    def __init__(self, body: Callable[[], Sequence[Value]]) -> None:
        with nested() as close:
            self._graph, self._captured = close([], body())

    def blanks(self) -> list[Value]:
        """Zeros like its results, and empty along any axis whose size only it can measure."""
        own = self._graph.measures.keys()
        shapes = ([size if own.isdisjoint(symbols_of(size)) else 0 for size in x.shape] for x in self._graph.outputs)
        return [full(shape, 0, x.dtype) for shape, x in zip(shapes, self._graph.outputs)]

    def taken_if(self, condition: Value, otherwise: Sequence[Value]) -> list[Value]:
        """The body's results, or `otherwise`, which must have the same dtypes and ranks."""
        graph, condition = self._graph, as_flag(condition)
        if not otherwise:
            return []
        has_same_shapes = [x.shape for x in graph.outputs] == [x.shape for x in otherwise]
        if graph.checks or graph.measures or not has_same_shapes or not all(map(_is_negligible, graph.values)):
            given = dict(zip(graph.inputs, self._captured))
            return while_loop(condition, otherwise, lambda *_: (as_value(0, BOOL), graph.inline(given)))
        guarded = [with_gradient(x, [x, condition], _only_if) if is_differentiable(x) else x for x in self._captured]
        return [where(condition, *pair) for pair in zip(graph.inline(dict(zip(graph.inputs, guarded))), otherwise)]


def _is_negligible(value: Value) -> bool:
    """Whether it is quick and cannot fail."""
    if isinstance(value.op, Elementwise | Cast | Reduce | Concat):
        return all(isinstance(x.size, int) and x.size <= _TINY for x in value.inputs)
    return isinstance(
        value.op, Input | Constant | Extent | Reshape | Broadcast | Slice | Alias | StopGradient | Differentiated
    )


def _only_if(cotangent: Value, x: Value, condition: Value) -> Sequence[Value | None]:
    # A branch that is not taken may have an infinite slope, and zero times that is NaN.
    return where(condition, cotangent, 0), None
