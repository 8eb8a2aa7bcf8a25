"""A program may write one variable several times. For the backward pass, each write makes a new *version*."""

from collections import Counter
from collections.abc import Collection

from headrace.fluid.block_gradients import BLOCK_SLOTS
from headrace.ops.control.access import Blocks
from headrace.program.desc import EMPTY, BlockDesc, OpDesc

_VERSION = "@VERSION@"
EARLIER = "Earlier"
"""A slot of our own, for the array as it was before a write."""


def variable_of(version: str) -> str:
    return version.rpartition(_VERSION)[0]


class Versions:
    """The operators of a block, rewritten so that each name is written once."""

    def __init__(self, blocks: Blocks, block: BlockDesc) -> None:
        self._blocks, self._writes = blocks, Counter[str]()
        self.overwritten_at: dict[str, int] = {}
        self.written_at: dict[str, int] = {}
        """For a version, the position in the block of the operator that makes it."""
        self.at: dict[int, OpDesc] = {}
        """The rewritten operators by position, in order."""
        persistent = {name for name, var in block.vars.items() if var.persistable}
        have_values = set(persistent)
        for position, op in enumerate(block.ops):
            if op.type in ("feed", "fetch"):
                continue
            op = self._spelled_out(op, have_values)
            have_values.update(op.input_names(), op.output_names())
            inputs = self._latest_in(op.inputs)
            # Updates of state, such as running statistics, are not differentiated.
            state = () if op.type in BLOCK_SLOTS else persistent.intersection(op.input_names())
            for name in set(op.output_names()).difference(state):
                self.overwritten_at[self.latest(name)] = position
                self._writes[name] += 1
                self.written_at[self.latest(name)] = position
            self.at[position] = OpDesc(op.type, inputs, self._latest_in(op.outputs), op.attrs, op.origin)

    def reached_from(self, names: Collection[str]) -> set[str]:
        """The versions of those variables, and all that are computed from them."""
        reached: set[str] = set()
        for op in self.at.values():
            reached.update(version for version in op.input_names() if variable_of(version) in names)
            if not reached.isdisjoint(op.input_names()):
                reached.update(op.output_names())
        return reached

    def _spelled_out(self, op: OpDesc, have_values: set[str]) -> OpDesc:
        """`op`, listing all that its block uses; and as inputs too, the outputs that may keep some of their value."""
        op = op.copy()
        if op.type == "write_to_array":
            op.inputs[EARLIER] = [name for name in op.output_names() if name in have_values]
        elif (slots := BLOCK_SLOTS.get(op.type)) is not None:
            inside = self._blocks.inside(op)
            read = dict.fromkeys([*inside.reads, *(name for name in inside.writes if name in have_values)])
            listed = {name for slot in slots.sources for name in op.inputs.get(slot, [])}
            op.inputs.setdefault(slots.sources[-1], []).extend(name for name in read if name not in listed)
            op.outputs[slots.results] = list(dict.fromkeys([*op.outputs.get(slots.results, []), *inside.writes]))
        return op

    def latest(self, name: str) -> str:
        return EMPTY if name == EMPTY else f"{name}{_VERSION}{self._writes[name]}"

    def _latest_in(self, slots: dict[str, list[str]]) -> dict[str, list[str]]:
        return {slot: [self.latest(name) for name in names] for slot, names in slots.items()}
