"""Rewriting programs for a ring, in which every rank holds the whole model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from headrace.distributed.buckets import in_buckets
from headrace.distributed.collectives import Kind
from headrace.distributed.ring import current_ring
from headrace.errors import user_line
from headrace.fluid.framework import Block, Program
from headrace.fluid.parallel.stages import parameter_gradients
from headrace.fluid.transpiler.editing import new_op, set_ops
from headrace.ops import OPERATORS
from headrace.ops.control.access import Blocks
from headrace.program.desc import NUMPY_TYPES, OpDesc, VarType
from headrace.program.roles import OpRole, role_of
from headrace.runtime.scope import Scope

_SHARE = "@SHARE_OF_RANKS@"


def is_for_ring(program: Program) -> bool:
    return any(op.type == "headrace_allreduce_end" for block in program._desc.blocks for op in block.ops)


def trains(program: Program) -> bool:
    return bool(_completed_gradients(program))


def join_at_startup(startup: Program, main: Program, rank: int, size: int, endpoints: Sequence[str]) -> None:
    """All ranks then start from rank 0's parameters."""
    block, parameters = (
        startup.global_block(),
        {var.name for var in main.all_parameters() if not var._desc.is_growing_table},
    )
    made = dict.fromkeys(name for op in block._desc.ops for name in op.output_names() if name in parameters)
    join = new_op("c_comm_init", {}, {}, nranks=size, rank=rank, endpoints=endpoints)
    broadcasts = [new_op("c_broadcast", {"X": [name]}, {"Out": [name]}, root=0) for name in made]
    set_ops(block, [*block._desc.ops, join, *broadcasts])


def take_first_ranks_values(program: Program, scope: Scope) -> None:
    """Of all that the program keeps, since scripts may load a checkpoint on rank 0 alone.

    The first rank is the lowest that has not ended.
    """
    ring = current_ring()
    root = int(ring.reduce(np.array(ring.rank), Kind.MIN, label="first rank"))
    for name, var in program._desc.blocks[0].vars.items():
        if var.persistable and (tensor := scope.find(name)) is not None and tensor.storage is not None:
            tensor.assign(ring.broadcast(tensor.storage.array, root, name))
        elif var.is_growing_table and tensor is not None and tensor.table is not None:
            states = ring.gather_json([len(tensor.table.rows), tensor.table.step], name)
            if any(state != states[0] for state in states):
                hint = "it may be too large to broadcast, so load it on every rank"
                raise user_line().error(f"the ranks' copies of the growing table {name} differ", hint)


def average_gradients(program: Program) -> None:
    """Each gradient leaves, in a bucket, once it is complete. Nothing waits for it before it is needed."""
    _refuse_again(program)
    accesses = Blocks([block.copy() for block in program._desc.blocks])
    completed = _completed_gradients(program)
    for block in program.blocks:
        ops: list[OpDesc] = []
        finished: dict[str, int] = {}
        for op in [*block._desc.ops, None]:
            if finished and (op is None or not finished.keys().isdisjoint(accesses.access(op).reads)):
                _average(block, ops, finished, OpRole.Backward)
                finished = {}
            if op is not None:
                ops.append(op)
                finished |= dict.fromkeys(completed.get(id(op), ()), len(ops))
        set_ops(block, ops)
    _require_training(program)


def _completed_gradients(program: Program) -> dict[int, list[str]]:
    """By the `id` of the operator that completes them.

    `minimize` marks its own. Any other, as from `fluid.gradients`, is taken as it reaches its optimizer.
    """
    ops = [op for block in program._desc.blocks for op in block.ops]
    completed = {id(op): names for op in ops if (names := parameter_gradients(op))}
    covered, makers = {name for names in completed.values() for name in names}, dict[str, OpDesc]()
    for op in ops:
        if "ParamOut" in op.outputs:
            for name in (name for name in op.inputs.get("Grad", ()) if name in makers and name not in covered):
                completed.setdefault(id(makers[name]), []).append(name)
        elif not covered.isdisjoint(op.input_names()):
            covered.update(op.output_names())
        makers |= dict.fromkeys(op.output_names(), op)
    return completed


def average_parameters(program: Program) -> None:
    """Each rank updates its own, and then all take their mean."""
    _refuse_again(program)
    block = program.global_block()
    ops = list(block._desc.ops)
    if updated := [name for op in ops for name in op.outputs.get("ParamOut", [])]:
        _average(block, ops, dict.fromkeys(updated, len(ops)), OpRole.Optimize)
        set_ops(block, ops)
    _require_training(program)


def _refuse_again(program: Program) -> None:
    if is_for_ring(program):
        raise user_line().error("the program has already been transpiled")


def _require_training(program: Program) -> None:
    if not is_for_ring(program):
        raise user_line().error("the program to transpile trains nothing", "call the optimizer's minimize first")


def _average(block: Block, ops: list[OpDesc], finished: dict[str, int], role: int) -> None:
    """`finished` has, for each variable, how many of `ops` it needs.

    A 1 is summed with them, which counts the ranks that still have data.
    """
    variables = {name: block._var_recursive(name)._desc for name in finished}
    shares = {var.dtype: f"{_SHARE}{NUMPY_TYPES[var.dtype]}" for var in variables.values()}
    sizes = {
        name: 0 if var.type == VarType.SELECTED_ROWS else math.prod(var.shape) * NUMPY_TYPES[var.dtype].itemsize
        for name, var in variables.items()
    }
    buckets = in_buckets(sizes)
    for bucket in reversed(buckets):
        is_last = bucket is buckets[-1]
        names = [*bucket, *(shares.values() if is_last else ())]
        begin = new_op("headrace_allreduce_begin", {"X": names}, {"Out": names}, role, label=bucket[0])
        position = max(finished[name] for name in bucket)
        ops[position:position] = [*(_ones(block, shares, role) if is_last else ()), begin]
    names = [*finished, *shares.values()]
    ops.append(new_op("headrace_allreduce_end", {"X": names}, {"Out": names}, role))
    ops += [new_op("reciprocal", {"X": [share]}, {"Out": [share]}, role) for share in shares.values()]
    ops += [
        new_op("elementwise_mul", {"X": [name], "Y": [shares[var.dtype]]}, {"Out": [name]}, role)
        for name, var in variables.items()
    ]


def _ones(block: Block, names: dict[VarType, str], role: int) -> Iterator[OpDesc]:
    for dtype, name in names.items():
        block.create_var(name=name, shape=[1], dtype=dtype)
        yield new_op("fill_constant", {}, {"Out": [name]}, role, shape=[1], dtype=int(dtype), value=1.0)


def sum_gradients(program: Program) -> None:
    """Take out the operators that turn the sums over the ranks into means."""
    for block in program.blocks:
        set_ops(block, [op for op in block._desc.ops if not _is_averaging_gradient(op)])


def _is_averaging_gradient(op: OpDesc) -> bool:
    return op.type == "elementwise_mul" and role_of(op) == OpRole.Backward and op.inputs["Y"][0].startswith(_SHARE)


def synchronise_batch_norm(program: Program) -> None:
    first, *others = program.blocks
    for block in others:
        for op in block._desc.ops:
            if _uses_batch_statistics(op):
                raise op.origin.error("batch_norm cannot be synchronised inside a loop or branch")
    set_ops(first, list(map(_synchronised, first._desc.ops)))


def _uses_batch_statistics(op: OpDesc) -> bool:
    is_fixed = op.value_of("is_test") and not op.value_of("trainable_statistics")
    return op.type in ("batch_norm", "batch_norm_grad") and not (is_fixed or op.value_of("use_global_stats"))


def _synchronised(op: OpDesc) -> OpDesc:
    if not _uses_batch_statistics(op):
        return op
    definition = OPERATORS[f"headrace_sync_{op.type}"]
    attrs = {name: each for name, each in op.attrs.items() if name in definition.attribute_types or name[:3] == "op_"}
    inputs = {slot.name: op.inputs[slot.name] for slot in definition.inputs}
    return replace(op, type=definition.type, inputs=inputs, attrs=attrs)
