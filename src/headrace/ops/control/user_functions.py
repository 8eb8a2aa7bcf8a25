"""Running a user's Python function as an operator. A program holds only its number in this process."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NoReturn, TypeAlias

from headrace import graph as g
from headrace.errors import OperandError, user_line
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Ints, Strings
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import levels_of, rows_of, with_levels
from headrace.ops.registry import make_attribute
from headrace.ops.values import Held
from headrace.program.desc import EMPTY, OpDesc
from headrace.sizes import Size

Arrays: TypeAlias = Sequence[Array]
"""A tensor and then its levels of offsets. None at all stand for a variable that has no value."""

FUNCTIONS: list[Callable[[Sequence[Arrays]], Sequence[Arrays]]] = []
"""Each gives results that fit what its operator declares."""


def declaration(dtype: str, shape: Sequence[int], lod_level: int) -> str:
    """An item of the attribute `out_types`, which is our own."""
    return json.dumps([dtype, list(shape), lod_level])


@program_operator("X[] Like[]? -> Out[]", reads="X Like", has_effects=True, ignores="backward_skip_vars")
def py_func(
    call: Call,
    *,
    forward_callable_id: int = 0,
    backward_callable_id: int = -1,
    backward_skips: Ints = (),
    out_types: Strings = (),
) -> dict[str, Held]:
    """`backward_skips` has positions in X and Out together. A gradient's Like holds what it is the gradient of."""
    values, names = call.frame.values, call.op.outputs.get("Out", [])
    like = [as_tensor(name, values[name]) for name in call.op.inputs.get("Like", [])]
    is_ours = len(names) == len(out_types) + len(like)
    g.require(is_ours, "its function was not saved with the program", "build the program again with layers.py_func")
    given = [as_tensor(name, values[name]) if name in values else None for name in call.op.inputs.get("X", [])]
    groups = [[] if x is None else [rows_of(x), *levels_of(x)] for x in given] + [[rows_of(x)] for x in like]
    inputs = [x for group in groups for x in group]

    types: list[list[tuple[Sequence[Size | None], Any]]] = [[(rows_of(x).shape, rows_of(x).dtype)] for x in like]
    for dtype, shape, depth in map(json.loads, out_types):
        types.append([([None if size < 0 else size for size in shape], dtype), *[([None], g.INT64)] * depth])
    outputs = [each for group in types for each in group]
    results = call.call_in_order(_apply, inputs, outputs, number=forward_callable_id, counts=tuple(map(len, groups)))

    found, remaining = dict[str, Held](), iter(results)
    for name, group in zip(names, types):
        tensor, *levels = islice(remaining, len(group))
        if backward_callable_id >= 0:
            tensor = g.with_gradient(tensor, inputs, _refuse_gradient)
        found[name] = with_levels(tensor, levels)
    found.pop(EMPTY, None)
    return found


def _refuse_gradient(*_: Value) -> NoReturn:
    """Only a loop or a branch differentiates a trace. Elsewhere the gradient is an operator of its own."""
    raise OperandError("py_func's backward_func cannot be used inside a loop or branch")


@py_func.gradient_ops
def _py_func_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    number, skipped = (op.attrs[name].value for name in ("backward_callable_id", "backward_skips"))
    if number < 0:
        return []
    sources, results = op.inputs.get("X", []), op.outputs.get("Out", [])
    read = [*(name for at, name in enumerate(sources + results) if at not in skipped), *map(gradient_of, results)]
    numbers = {"forward_callable_id": number, "backward_callable_id": -1}
    attrs = {name: make_attribute(op.type, name, each) for name, each in numbers.items()}
    return [OpDesc(op.type, {"X": read, "Like": [*sources]}, {"Out": [*map(gradient_of, sources)]}, attrs, op.origin)]


@g.host_function
def _apply(token: Array, *arrays: Array, number: int, counts: Sequence[int]) -> list[Array]:
    if not 0 <= number < len(FUNCTIONS):
        raise user_line().error("the function of a py_func was not saved with its program")
    remaining = iter(arrays)
    results = FUNCTIONS[number]([list(islice(remaining, count)) for count in counts])
    return [token, *(array for result in results for array in result)]
