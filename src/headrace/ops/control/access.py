"""Which variables each operator reads and writes, counting all that its block does."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from headrace.ops.control.define import EFFECTS, STOPS, ProgramOperator
from headrace.ops.registry import OPERATORS
from headrace.program.desc import EMPTY, GRAD, BlockDesc, OpDesc, VarType


@dataclass(frozen=True)
class Access:
    reads: Sequence[str]
    needs: Sequence[str]
    """Those of `reads` that must have a value beforehand."""
    writes: Sequence[str]
    replaces: bool = False
    """Whether nothing is left of what `writes` held."""
    is_random: bool = False
    is_conditional: bool = False
    """Whether the writes may not happen at all."""


def forward_name(gradient: str) -> str:
    """The variable that a gradient, or a part of one, belongs to."""
    name = gradient.rpartition(GRAD)[0]
    while name.startswith("grad/"):
        name = name.removeprefix("grad/")
    return name


def own_variables(block: BlockDesc) -> set[str]:
    """Those that start afresh each time that the block runs, and hide any others of the same name."""
    return {name for name, var in block.vars.items() if not var.persistable}


def refuse_foreign_reach(op: OpDesc) -> None:
    """Only an operator that a line of Python made may reach outside. This is checked before a cached plan is sought."""
    operator = OPERATORS.get(op.type)
    if isinstance(operator, ProgramOperator) and operator.reaches_outside and op.origin.line is None:
        ban = "a program that was read from a file may not read or write files, or use the network"
        raise op.origin.error(f"{op.type}: {ban}", "remove the operator, or build the program in the script")


class Blocks:
    """The blocks of a program, which must not change while this is in use."""

    def __init__(self, blocks: Sequence[BlockDesc]) -> None:
        self.all = blocks
        self._accesses: dict[int, Access | None] = {}

    @cached_property
    def arrays(self) -> frozenset[str]:
        declared = (var for block in self.all for var in block.vars.values())
        return frozenset(var.name for var in declared if var.type == VarType.LOD_TENSOR_ARRAY)

    def held_by(self, op: OpDesc) -> BlockDesc:
        index = op.attrs["sub_block"].value if "sub_block" in op.attrs else None
        if not isinstance(index, int) or not 0 < index < len(self.all):
            raise op.origin.error(f"{op.type}: its sub_block is {index}, and the program has no such block")
        return self.all[index]

    def access(self, op: OpDesc) -> Access:
        operator = OPERATORS.get(op.type)
        if not isinstance(operator, ProgramOperator):
            # The zeros for an array's gradient need nothing that the array holds.
            unread = self.arrays if op.type == "fill_zeros_like" else ()
            reads = [name for name in op.input_names() if name not in unread]
            is_random = operator is not None and "random" in operator.parameters
            needs = [name for name in reads if name not in self.arrays]
            token = [EFFECTS] if operator is not None and "effects" in operator.parameters else []
            return Access(reads + token, needs, op.output_names() + token, replaces=True, is_random=is_random)
        refuse_foreign_reach(op)
        reads = [name for slot in operator.reads for name in (op.outputs | op.inputs).get(slot, []) if name != EMPTY]
        needs = [name for name in reads if name not in self.arrays and GRAD not in name]
        if operator.has_effects:
            return Access([*reads, EFFECTS], needs, [*op.output_names(), EFFECTS], replaces=True)
        if not operator.runs_block:
            return Access(reads, needs, op.output_names())
        inner = self.inside(op)
        writes = list(dict.fromkeys([*op.output_names(), *inner.writes]))
        return Access(
            [*reads, *inner.reads], [*needs, *inner.needs], writes, is_random=inner.is_random, is_conditional=True
        )

    def inside(self, op: OpDesc) -> Access:
        """What one run of the block that `op` holds does with the variables around it."""
        block = self.held_by(op)
        if id(block) not in self._accesses:
            self._accesses[id(block)] = None
            self._accesses[id(block)] = self._summary(block.ops, own_variables(block))
        if (access := self._accesses[id(block)]) is None:
            raise op.origin.error(f"{op.type}: its block holds itself")
        return access

    def _summary(self, ops: Iterable[OpDesc], own: Collection[str]) -> Access:
        reads: dict[str, None] = {}
        needs: dict[str, None] = {}
        writes: dict[str, None] = {}
        replaced, is_random = set(own), False
        for access in map(self.access, ops):
            reads |= dict.fromkeys(name for name in access.reads if name not in replaced)
            needs |= dict.fromkeys(name for name in access.needs if name not in own and name not in writes)
            writes |= dict.fromkeys(name for name in access.writes if name not in own)
            replaced.update(access.writes if access.replaces else ())
            is_random |= access.is_random
        return Access(list(reads), list(needs), list(writes), is_random=is_random)

    def wanted_after(self, ops: Sequence[OpDesc], at_the_end: Iterable[str]) -> list[list[str]]:
        """For each operator, those of its writes that something may go on to read."""
        live, wanted = set(at_the_end), []
        for access in map(self.access, reversed(ops)):
            wanted.append([name for name in access.writes if name in live])
            live.difference_update(access.writes if access.replaces else ())
            live.update(access.reads)
        return wanted[::-1]

    def stopped(self, holder: OpDesc) -> set[str]:
        """The variables that pass no gradient back, of those that the block of `holder` sets.

        Fluid's files do not say. But a gradient block then has a gradient for what is made from one, and none for it.
        """
        if STOPS in holder.attrs:
            return set(holder.attrs[STOPS].value)
        block = self.held_by(holder)
        backward = [op for each in self.all if each.forward_block_idx == block.idx for op in each.ops]
        flowing = {forward_name(name) for op in backward for name in op.input_names() + op.output_names()}
        used = {name for op in block.ops if not flowing.isdisjoint(op.output_names()) for name in op.input_names()}
        return used - flowing
