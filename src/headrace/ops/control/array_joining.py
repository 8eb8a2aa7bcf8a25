"""Joining or stacking all the entries of a tensor array."""

from headrace import graph as g
from headrace.graph import Value, lists
from headrace.ops.control.array_reading import Records
from headrace.ops.control.arrays import Linked, Listed, TensorArray, linked
from headrace.ops.control.cotangents import mapped, paired, pull_back
from headrace.ops.control.define import control_operator
from headrace.ops.control.items import rows_of, size_vector
from headrace.ops.values import outline
from headrace.sizes import product


@control_operator("X -> Out OutIndex", gradient="tensor_array_to_tensor_grad Out@GRAD X -> X@GRAD")
def tensor_array_to_tensor(x: TensorArray, *, axis: int = 0, use_stack: bool = False) -> tuple[Value, Value]:
    """The entries joined or stacked along `axis`, and the size of each along it."""
    out, sizes = _join_listed(x, axis, use_stack) if isinstance(x, Listed) else _join_linked(linked(x), axis, use_stack)
    return out, g.cast(sizes, g.INT32)


def _joining_axis(axis: int, rank: int) -> int:
    g.require(-rank <= axis < rank, f"axis {axis} is outside the result's {rank} axes")
    return axis % rank


def _join_listed(array: Listed, axis: int, use_stack: bool) -> tuple[Value, Value]:
    parts = list(map(rows_of, array.in_order()))
    axis = _joining_axis(axis, parts[0].rank + use_stack)
    sizes = size_vector([(*part.shape, 1)[min(axis, part.rank)] for part in parts])
    if use_stack:
        parts = [g.reshape(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts]
    return g.concat(parts, axis), sizes


def _join_linked(array: Linked, axis: int, use_stack: bool) -> tuple[Value, Value]:
    count = g.measure(lists.length(array.values))
    found = Records(array, 0, count)
    axis, ones = _joining_axis(axis, found.rank + use_stack), g.full((count,), 1, g.INT64)
    sizes = found.sizes(axis) if axis < found.rank else ones
    if use_stack:
        return g.move_axis(found.rows(ones, 0, count).values, 0, axis), sizes
    before, width = tuple(map(found.common_size, range(axis))), found.element.shape[axis]
    spans = outline(sizes, None if width is None else count * width)
    total, repeats = spans.values.shape[0], product(before)
    rows = found.rows(sizes * repeats, axis + 1, total * repeats).values
    if repeats != 1:  # the rows lie entry by entry, and the result has all the entries for each leading index
        firsts = g.take_rows(spans.starts, spans.owners) * repeats + spans.positions
        sources = firsts + g.iota([repeats, total], 0) * g.take_rows(sizes, spans.owners)
        rows = g.take_rows(rows, g.reshape(sources, (repeats * total,)))
    return g.reshape(rows, (*before, total, *rows.shape[1:])), sizes


@control_operator("X Out@GRAD -> X@GRAD")
def tensor_array_to_tensor_grad(
    x: TensorArray, cotangent: Value, *, axis: int = 0, use_stack: bool = False
) -> TensorArray:
    x = mapped(g.alias, x)
    return pull_back(paired(tensor_array_to_tensor(x, axis=axis, use_stack=use_stack)[0], cotangent), [x])[0]
