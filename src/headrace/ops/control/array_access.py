"""The operators that write and read tensor arrays, and what others mean for arrays."""

from dataclasses import replace
from functools import reduce

from headrace import graph as g
from headrace.graph import Value, lists
from headrace.ops import arithmetic, constants  # noqa: F401 (their operators get a meaning for arrays here)
from headrace.ops.control.array_reading import entry
from headrace.ops.control.arrays import Linked, Listed, Packed, TensorArray, linked
from headrace.ops.control.cotangents import added, gradient_at, gradient_like
from headrace.ops.control.define import control_operator, on_arrays, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.control.items import Tensor, rows_of, size_vector
from headrace.ops.values import Held
from headrace.program.desc import GRAD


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


@control_operator("X -> Out")
def lod_array_length(x: TensorArray) -> Value:
    if isinstance(x, Linked):
        return g.reshape(lists.length(x.values), (1,))
    assert isinstance(x, Listed | Packed)
    return size_vector([x.length if isinstance(x, Listed) else x.levels[0].shape[0] - 1])


@on_arrays("assign")
def _assign(x: TensorArray) -> TensorArray:
    return x


@on_arrays("fill_zeros_like")
def _fill_zeros_like(x: TensorArray) -> TensorArray:
    return gradient_like(x, {})


@on_arrays("sum")
def _sum(arrays: list[TensorArray]) -> TensorArray:
    return reduce(added, arrays)
