"""Writing, reading and joining the entries of tensor arrays."""

from dataclasses import replace
from functools import reduce

from headrace import graph as g
from headrace.graph import Value, lists
from headrace.ops import arithmetic, constants  # noqa: F401 (their operators get a meaning for arrays here)
from headrace.ops.control.arrays import Linked, Listed, Packed, Records, TensorArray, linked, read_linked
from headrace.ops.control.cotangents import added, gradient_at, gradient_like, mapped, paired, pull_back
from headrace.ops.control.define import control_operator, on_arrays, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.control.items import Tensor, below, item_range, rows_of, size_vector
from headrace.ops.values import Held, item_at, outline
from headrace.program.desc import GRAD
from headrace.sizes import largest, product


def as_index(i: Tensor) -> Value | int:
    """An int if it is a constant, and otherwise an int64 scalar."""
    i = rows_of(i)
    g.require(i.dtype.kind in "iu" and g.sizes_equal(i.size, 1), f"the index must be one integer, got {i}")
    known = g.known_integers(i)
    if known is None or not isinstance(known[0], int):
        return g.cast(g.reshape(i, ()), g.INT64)
    g.require(known[0] >= 0, f"the index {known[0]} is negative")
    return known[0]


@program_operator("X I -> Out", reads="X I", gradient="read_from_array I X=Out@GRAD X_W=X -> Out=X@GRAD")
def write_to_array(call: Call) -> dict[str, Held]:
    name, index = call.output("Out"), as_index(call.tensor("I"))
    array = call.array(name)
    if not call.has_value("X"):
        return {name: array}
    array = replace(array, is_gradient=array.is_gradient or GRAD in name)
    if isinstance(array, Listed) and isinstance(index, int):
        return {name: replace(array, entries={**array.entries, index: call.tensor("X")})}
    return {name: linked(array).written(g.as_value(index, g.INT64), call.tensor("X"))}


@program_operator("X I X_W? -> Out", reads="X I X_W", gradient="write_to_array I X=Out@GRAD -> Out=X@GRAD")
def read_from_array(call: Call) -> dict[str, Held]:
    """With X_W, it is the gradient of writing that. The entry is then used up, for it is not that of an older write."""
    name, index = call.input("X"), as_index(call.tensor("I"))
    array = call.array(name)
    if not call.op.inputs.get("X_W"):
        return {call.output("Out"): entry(array, index)}
    if isinstance(array, Listed) and isinstance(index, int):
        rest: TensorArray = replace(array, entries={at: x for at, x in array.entries.items() if at != index})
    else:
        rest = linked(array)
        rest = replace(rest, values=lists.hide(rest.values, g.as_value(index, g.INT64)), is_gradient=True)
    return {name: rest, call.output("Out"): gradient_at(array, index, call.tensor("X_W"))}


def entry(array: TensorArray, index: Value | int) -> Tensor:
    if isinstance(array, Listed) and isinstance(index, int):
        return array.at(index)
    if not isinstance(array, Packed):
        return read_linked(linked(array), g.as_value(index, g.INT64))
    # DynamicRNN sizes its memories by the first step, so even an empty batch has one.
    starts = array.levels[0]
    step = g.checked_index(g.as_value(index, g.INT64), largest(starts.shape[0] - 1, 1), "index")
    bounds = g.take_rows(starts, step + g.iota([2], 0))
    start = 0 if index == 0 else g.measure(item_at(bounds, 0))
    return item_range(below(array.whole, 1), start, g.measure(item_at(bounds, 1) - item_at(bounds, 0)))


@control_operator("X -> Out")
def lod_array_length(x: TensorArray) -> Value:
    if isinstance(x, Linked):
        return g.reshape(lists.length(x.values), (1,))
    assert isinstance(x, Listed | Packed)
    return size_vector([x.length if isinstance(x, Listed) else x.levels[0].shape[0] - 1])


@control_operator("X -> Out OutIndex", gradient="tensor_array_to_tensor_grad Out@GRAD X -> X@GRAD")
def tensor_array_to_tensor(x: TensorArray, *, axis: int = 0, use_stack: bool = False) -> tuple[Value, Value]:
    """The entries joined or stacked along `axis`, and the size of each along it."""
    join = _join_listed if isinstance(x, Listed) else _join_linked
    out, sizes = join(x, axis, use_stack)
    return out, g.cast(sizes, g.INT32)


def _joining_axis(axis: int, rank: int) -> int:
    g.require(-rank <= axis < rank, f"axis {axis} is outside the result's {rank} axes")
    return axis % rank


def _join_listed(array: TensorArray, axis: int, use_stack: bool) -> tuple[Value, Value]:
    assert isinstance(array, Listed)
    parts = list(map(rows_of, array.in_order()))
    axis = _joining_axis(axis, parts[0].rank + use_stack)
    sizes = size_vector([(*part.shape, 1)[min(axis, part.rank)] for part in parts])
    if use_stack:
        parts = [g.reshape(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts]
    return g.concat(parts, axis), sizes


def _join_linked(array: TensorArray, axis: int, use_stack: bool) -> tuple[Value, Value]:
    array = linked(array)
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
    if repeats != 1:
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


@on_arrays("assign")
def _assign(x: TensorArray) -> TensorArray:
    return x


@on_arrays("fill_zeros_like")
def _fill_zeros_like(x: TensorArray) -> TensorArray:
    return gradient_like(x, {})


@on_arrays("sum")
def _sum(arrays: list[TensorArray]) -> TensorArray:
    return reduce(added, arrays)
