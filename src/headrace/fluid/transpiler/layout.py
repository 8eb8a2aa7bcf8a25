"""What each server holds, runs and is sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from headrace.distributed.blocks import Block
from headrace.fluid.transpiler.editing import new_op
from headrace.fluid.transpiler.placement import Placed
from headrace.fluid.transpiler.updates import UpdateOp, Updates
from headrace.program.desc import OpDesc, VarDesc, VarType
from headrace.program.roles import OpRole
from headrace.runtime.cache import digest

STEP_COUNTER = "@LR_DECAY_COUNTER@"
"""Trainers count their steps. The first server keeps the number, so that loading it there resumes a schedule."""


@dataclass
class Share:
    """One server's."""

    endpoint: str
    variables: dict[str, VarDesc] = field(default_factory=dict)
    ops: list[OpDesc] = field(default_factory=list)
    sources: dict[str, tuple[VarDesc, Block]] = field(default_factory=dict)
    """For each variable, the one of the whole program that it is a part or a copy of."""
    held: list[str] = field(default_factory=list)

    def declare(self, whole: VarDesc, placed: Placed | None = None, block: Block | None = None) -> str:
        """That variable, or given a block of a parameter, the block's own part of it."""
        var, rows, shard = whole, None, None
        if placed is not None and block is not None:
            var, rows = placed.declared_in(block, whole), block.rows if placed.is_cut(whole) else None
            shard = block.shard if whole.type == VarType.SELECTED_ROWS else None
        self.variables.setdefault(var.name, replace(var, persistable=False, need_check_feed=False))
        self.sources[var.name] = whole, Block(var.name, self.endpoint, rows, shard)
        return var.name

    def hold(self, name: str) -> None:
        self.variables[name].persistable = True
        self.held.append(name)

    @cached_property
    def received(self) -> list[str]:
        """What each push must bring."""
        known, needed = set(self.held), dict.fromkeys([STEP_COUNTER] * (STEP_COUNTER in self.held))
        for op in self.ops:
            needed |= dict.fromkeys(name for name in op.input_names() if name not in known)
            known.update(op.output_names())
        return list(needed)


class Layout:
    def __init__(
        self, variables: Mapping[str, VarDesc], updates: Updates, placed: Mapping[str, Placed], endpoints: Sequence[str]
    ) -> None:
        self.variables, self.updates, self.placed = variables, updates, placed
        self.shares = {endpoint: Share(endpoint) for endpoint in endpoints}
        for name, parameter in updates.held.items():
            for block in placed[parameter].blocks:
                share = self.shares[block.endpoint]
                share.hold(share.declare(variables[name], placed[parameter], block))
        self.busy = [share for share in self.shares.values() if share.held]
        if STEP_COUNTER in variables:
            self.busy[0].hold(self.busy[0].declare(variables[STEP_COUNTER]))
        for share in self.busy:
            share.ops = list(self._ops_of(share))

    def digest(self, *settings: object) -> str:
        """It leaves out the addresses, which machines may spell differently."""
        contents = [[share.variables[name] for name in share.held + share.received] for share in self.shares.values()]
        return digest(repr((contents, settings)))[:16]

    def _ops_of(self, share: Share) -> Iterator[OpDesc]:
        unsummed: dict[str, list[str]] = {}
        for update in self.updates.ops:
            if not unsummed.keys().isdisjoint(update.op.input_names()):
                yield from self._summing(share, unsummed)
                unsummed = {}
            placed = None if update.parameter is None else self.placed[update.parameter]
            blocks = [None] if placed is None else [each for each in placed.blocks if each.endpoint == share.endpoint]
            copies = [self._copy(update, share, placed, block) for block in blocks]
            yield from copies
            if update.is_partial:
                unsummed[update.op.outputs["Out"][0]] = [each.outputs["Out"][0] for each in copies]

    def _copy(self, update: UpdateOp, share: Share, placed: Placed | None, block: Block | None) -> OpDesc:
        def renamed(slots: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
            return {
                slot: [share.declare(self.variables[x], placed if x in update.own else None, block) for x in names]
                for slot, names in slots.items()
            }

        attrs = {name: each for name, each in update.op.attrs.items() if name != "op_role_var"}
        return replace(update.op, inputs=renamed(update.op.inputs), outputs=renamed(update.op.outputs), attrs=attrs)

    def _summing(self, share: Share, unsummed: Mapping[str, Sequence[str]]) -> Iterator[OpDesc]:
        for total, parts in unsummed.items():
            out = {"Out": [share.declare(self.variables[total])]}
            if not parts:
                dtype = int(self.variables[total].dtype)
                yield new_op("fill_constant", {}, out, OpRole.Optimize, shape=[1], dtype=dtype, value=0.0)
            elif list(parts) != [total]:
                yield new_op("sum", {"X": parts}, out, OpRole.Optimize)
        if len(self.busy) > 1:
            yield new_op("headrace_sum_over_servers", {"X": unsummed}, {"Out": unsummed}, OpRole.Optimize)
