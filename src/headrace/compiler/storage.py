"""Where the values that are kept in memory lie."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from headrace.compiler.layouts import Orders
from headrace.graph import Value
from headrace.graph.core import DType, Result
from headrace.graph.views import Reshape, resized
from headrace.kernels.expressions import Buffer, Element, Expr, Index, apply
from headrace.sizes import Shape, flatten_index


class HeapView(Buffer):
    """The whole arena, from whose start handles count, as elements of one type."""


@cache
def heap_as(dtype: DType) -> HeapView:
    return HeapView("heap", dtype, 0)


@dataclass(frozen=True)
class Storage:
    buffers: Mapping[Value, Buffer]
    orders: Orders

    def whole(self, value: Value) -> Buffer:
        """For a value that the layout pass has made row-major."""
        return self.buffers[value.inputs[0] if isinstance(value.op, Reshape) and value not in self.buffers else value]

    @cached_property
    def _results(self) -> dict[tuple[Value, int], Buffer]:
        return {
            (value.inputs[0], value.op.position): buffer
            for value, buffer in self.buffers.items()
            if isinstance(value.op, Result)
        }

    def result(self, node: Value, position: int) -> Buffer | None:
        return self._results.get((node, position))

    def element(self, value: Value, index: Shape) -> Element:
        order = self.orders[value]
        position = flatten_index((index[axis] for axis in order), (value.shape[axis] for axis in order))
        return Element(self.buffers[value], position)

    def element_at(self, value: Value, index: Shape, axis: int, position: Expr) -> Element:
        """The element whose coordinate on `axis` comes from data. It is kept inside the tensor whatever it is."""
        inside = apply("maximum", apply("minimum", position, Index(value.shape[axis] - 1)), 0)
        stride = self.element(value, resized((0,) * value.rank, axis, 1)).index
        return replace(self.element(value, resized(index, axis, 0)), offset=apply("multiply", inside, Index(stride)))
