"""Rewriting a trainer's two programs, so that servers hold its parameters."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from headrace.distributed.blocks import Block
from headrace.execution.lookups import LOOKUPS
from headrace.fluid.framework import Program
from headrace.fluid.transpiler.editing import new_op, set_ops
from headrace.fluid.transpiler.layout import STEP_COUNTER, Layout
from headrace.program.desc import OpDesc, ProgramDesc
from headrace.program.roles import OpRole


def rewrite_main(program: Program, layout: Layout, sparse: Collection[str], terms: Mapping[str, Any]) -> list[OpDesc]:
    """Its updates give way to sending and receiving. Returns the operators that receive."""
    block, moved = program.global_block(), {id(each.op) for each in layout.updates.ops}
    set_ops(block, [op for op in block._desc.ops if id(op) not in moved])
    sent: dict[str, list[Block]] = {}
    for share in layout.busy:
        for whole, part in map(share.sources.__getitem__, share.received):
            sent.setdefault(whole.name, []).append(part)
    tables = {name for name in layout.placed if _is_only_looked_up(program._desc, name)}
    tables |= {name for name in layout.placed if layout.variables[name].is_growing_table}
    receiving = [
        recv_op(layout, name, on_demand=name in tables or name != parameter, is_state=name != parameter)
        for name, parameter in layout.updates.held.items()
    ]
    sending = [send_op(name, blocks, is_sparse=name in sparse) for name, blocks in sent.items()]
    barriers = [
        [new_op(kind, {}, {}, OpRole.RPC, endpoints=list(layout.shares))] if terms["sync_mode"] else []
        for kind in ("send_barrier", "fetch_barrier")
    ]
    set_ops(block, [*block._desc.ops, join_op(terms), *sending, *barriers[0], *receiving, *barriers[1]])
    return receiving


def _is_only_looked_up(program: ProgramDesc, table: str) -> bool:
    """Whether it is read only by sparse look-ups, outside any loop."""
    readers = [(block, op) for block in program.blocks for op in block.ops if table in op.input_names()]
    return bool(readers) and all(
        block.idx == 0 and op.type.removesuffix("_grad") in LOOKUPS and op.value_of("is_sparse")
        for block, op in readers
    )


def rewrite_startup(startup: Program, layout: Layout, receiving: Sequence[OpDesc], terms: Mapping[str, Any]) -> None:
    """It takes from the servers what it would have made."""
    block = startup.global_block()
    receiving = [op.copy() for op in receiving]
    if any(STEP_COUNTER in share.received for share in layout.busy) and not terms["period"]:
        receiving.append(_transfer("recv", STEP_COUNTER, [Block(STEP_COUNTER, layout.busy[0].endpoint)], "", once=True))
    received = [op.outputs["Out"][0] for op in receiving]
    for var in (layout.variables[name] for name in received if not block.has_var(name)):
        block.create_var(var.type, name=var.name, shape=var.shape, dtype=var.dtype, persistable=True)
    set_ops(block, [*_without_makers_of(received, block._desc.ops), join_op(terms), *receiving])


def _without_makers_of(names: Iterable[str], ops: Sequence[OpDesc]) -> list[OpDesc]:
    unneeded, kept = set(names), []
    for op in reversed(ops):
        if not op.output_names() or not unneeded.issuperset(op.output_names()):
            kept.append(op)
            unneeded.difference_update(op.input_names())
    return kept[::-1]


def join_op(terms: Mapping[str, Any]) -> OpDesc:
    return new_op("headrace_join_servers", {}, {}, OpRole.RPC, **terms)


def send_op(name: str, blocks: Sequence[Block], is_sparse: bool) -> OpDesc:
    in_order = sorted(blocks, key=lambda each: each.rows.start if each.rows else 0)
    return _transfer("send", name, in_order, name, is_sparse=is_sparse)


def recv_op(layout: Layout, name: str, **flags: bool) -> OpDesc:
    """With `on_demand`, only the rows that are read come, and with `once` it is the trainer's own from then on."""
    blocks = layout.placed[layout.updates.held[name]].blocks_for(layout.variables[name])
    return _transfer(
        "recv", name, blocks if blocks[0].rows or blocks[0].shard else blocks[:1], layout.updates.held[name], **flags
    )


def _transfer(kind: str, name: str, blocks: Sequence[Block], owner: str, **flags: bool) -> OpDesc:
    attrs: dict[str, Any] = {
        f"{kind}_varnames": [block.name for block in blocks],
        "epmap": [block.endpoint for block in blocks],
        "sections": [block.rows.stop - block.rows.start for block in blocks if block.rows],
        **({"beside": owner} if blocks[0].shard else {}),
    }
    inputs, outputs = ({"X": [name]}, {}) if kind == "send" else ({}, {"Out": [name]})
    return new_op(kind, inputs, outputs, OpRole.RPC, **attrs, **flags)
