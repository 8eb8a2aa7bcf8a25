"""Running an update rule as a compiled step. Every number is fed, so a new learning rate compiles nothing."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.distributed.values import Rows
from headrace.errors import user_line
from headrace.execution import Step
from headrace.graph import Value
from headrace.kvstore.arguments import Layout
from headrace.kvstore.arrays import NDArray, RowSparseNDArray
from headrace.kvstore.rules import RULES
from headrace.ops import make_attribute
from headrace.ops.attributes import Strings
from headrace.ops.control.define import control_operator
from headrace.ops.optimizers import Weights, update
from headrace.ops.values import SelectedRows
from headrace.program.desc import ELEMENT_TYPES, BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope, Storage, Tensor


@control_operator("Numbers Grad Ids? Held[] -> HeldOut[]")
def headrace_kvstore_update(
    numbers: Value, grad: Value, ids: Value | None, held: list[Value], *, rule: str, names: Strings
) -> list[Weights]:
    """`held` is the weight and its state. Given `ids`, only those of their rows are read and written."""
    each = (g.reshape(number, ()) for number in g.split(numbers, [1] * len(names), 0))
    applied = partial(RULES[rule], SimpleNamespace(**dict(zip(names, each))))
    if ids is None:
        return list(update(applied, grad, *held))
    g.require(g.sizes_equal(grad.shape[0], ids.shape[0]), "needs an id for each row")
    height = held[0].shape[0]
    return list(update(applied, SelectedRows(grad, g.checked_index(ids, height, "row"), height), *held))


@cache
def _step(rule: str, names: Strings, dtype: np.dtype[Any], count: int, row: tuple[int, ...] | None) -> Step:
    """Dense arrays are taken as vectors, so that one plan serves every key."""
    held = [f"held{number}" for number in range(count)]
    shape = (-1, *(row or ()))
    variables = {name: VarDesc(name, dtype=ELEMENT_TYPES[dtype], shape=shape, persistable=True) for name in held}
    variables |= {"grad": VarDesc("grad", dtype=ELEMENT_TYPES[dtype], shape=shape)}
    variables |= {"ids": VarDesc("ids", dtype=ELEMENT_TYPES[np.dtype(np.int64)], shape=(-1,))}
    inputs = {"Numbers": ["numbers"], "Grad": ["grad"]} | ({} if row is None else {"Ids": ["ids"]})
    kind = headrace_kvstore_update.type
    attrs = {name: make_attribute(kind, name, value) for name, value in [("rule", rule), ("names", names)]}
    op = OpDesc(kind, inputs | {"Held": held}, {"HeldOut": held}, attrs)
    return Step(ProgramDesc([BlockDesc(vars=variables, ops=[op])]), [name for [name] in inputs.values()], [])


def take_step(rule: str, numbers: Mapping[str, float], grad: NDArray, held: Sequence[NDArray], lazily: bool) -> None:
    """Changes `held`, which is the weight and its state."""
    weight = Layout.of(held[0])
    if any(isinstance(each, RowSparseNDArray) for each in held) or weight.dtype not in (np.float32, np.float64):
        raise user_line().error(f"an optimizer needs a dense weight and state of float32 or float64, not {weight}")
    for found in map(Layout.of, (grad, *held)):
        if (found.shape, found.dtype) != (weight.shape, weight.dtype):
            raise user_line().error(f"cannot update {weight} with {found}")
    given, row = grad.value() if lazily else np.asarray(grad), math.prod(weight.shape[1:])
    if isinstance(given, Rows):
        shape: tuple[int, ...] = (weight.shape[0], row)
        feeds = [given.values.reshape(len(given.ids), row), given.ids]
    else:
        shape, feeds = (given.size,), [given.reshape(-1)]
    if not feeds[0].size:
        return
    scope, arrays = Scope(), [np.ascontiguousarray(each) for each in held]
    scope.tensors = {f"held{number}": Tensor(Storage(array.reshape(shape))) for number, array in enumerate(arrays)}
    fed = np.array(list(numbers.values()), weight.dtype)
    step = _step(rule, tuple(numbers), weight.dtype, len(held), shape[1:] or None)
    step.run(scope, [fed, *map(np.ascontiguousarray, feeds)])
    for each, array in zip(held, arrays):
        if not np.may_share_memory(each, array):  # a view with gaps
            each[:] = array
