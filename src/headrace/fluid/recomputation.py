"""A backward pass that computes forward values a second time, so that they need not be kept.

Checkpoints cut the operators into segments. What only its own segment reads is computed again, from what was kept,
when the gradients reach that segment.
"""

from bisect import bisect_left
from collections.abc import Collection

from headrace import ops
from headrace.errors import Origin
from headrace.fluid.block_gradients import Wanted, can_have_gradient
from headrace.fluid.gradient_plan import Planner
from headrace.fluid.versions import variable_of
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import ControlOperator
from headrace.ops.control.recomputing import RECOMPUTED, wait_for
from headrace.program.desc import EMPTY, BlockDesc, OpDesc, VarType
from headrace.traversal import post_order


class RecomputingPlanner(Planner):
    def __init__(
        self, blocks: Blocks, block: BlockDesc, wanted: Wanted, origin: Origin, checkpoints: Collection[str]
    ) -> None:
        super().__init__(blocks, block, wanted, origin)
        written_at = self._versions.written_at
        kept = {version for version in written_at if variable_of(version) in checkpoints}
        self._ends = sorted({written_at[version] for version in kept})
        for position, op in self._versions.at.items():
            segment = self._segment(position)
            kept.update(each for each in op.input_names() if self._segment(written_at.get(each, position)) < segment)
            if segment == len(self._ends) or not self._can_repeat(op):
                kept.update(op.output_names())
        self._dropped = {each for each in written_at.keys() - kept if not block.vars[variable_of(each)].persistable}
        self._recomputed: dict[str, str] = {}
        self._delayed: dict[tuple[str, int], str] = {}
        self._latest_gradient = EMPTY

    def _segment(self, position: int) -> int:
        return bisect_left(self._ends, position)

    def _is_activation(self, version: str) -> bool:
        var = self._block.vars[variable_of(version)]
        return can_have_gradient(var) and not var.persistable

    def _can_repeat(self, op: OpDesc) -> bool:
        """What comes from parameters and integers alone would be merged with its first computation anyway."""
        definition = ops.OPERATORS.get(op.type)
        kinds = {self._block.vars[variable_of(each)].type for each in op.input_names() + op.output_names()}
        is_plain = definition is not None and not definition.saves and not isinstance(definition, ControlOperator)
        return is_plain and kinds == {VarType.LOD_TENSOR} and any(map(self._is_activation, op.input_names()))

    def _differentiate(self, forward: OpDesc) -> None:
        if self._can_repeat(forward):
            self._latest_gradient = self._total(next(each for each in forward.output_names() if each in self._parts))
        super()._differentiate(forward)

    def _value(self, version: str) -> str:
        if version not in self._dropped or self._latest_gradient == EMPTY:
            return super()._value(version)

        def missing(position: int) -> list[int]:
            read = self._versions.at[position].input_names()
            return [self._versions.written_at[x] for x in read if x in self._dropped and x not in self._recomputed]

        if version not in self._recomputed:
            for position in post_order([self._versions.written_at[version]], missing):
                self._repeat(position)
        return self._recomputed[version]

    def _repeat(self, position: int) -> None:
        op = self._versions.at[position].copy()
        op.inputs = {slot: [self._source(each, position) for each in names] for slot, names in op.inputs.items()}
        for names in op.outputs.values():
            for place, version in enumerate(names):
                if version != EMPTY:
                    name = f"{variable_of(version)}{RECOMPUTED}{position}"
                    names[place] = self._recomputed[version] = self._declare(name, like=variable_of(version))
        self._plan.ops.append(op)

    def _source(self, version: str, position: int) -> str:
        """The variable from which the repeat of the operator at `position` reads `version`."""
        if version == EMPTY or version in self._dropped:
            return self._recomputed.get(version, EMPTY)
        name = variable_of(version)
        if version in self._versions.at[position].output_names():  # state, which the first run has moved on
            earlier = self._declare(f"{name}@BEFORE@{position}", like=name)
            self._plan.copies.append((position, self._op("assign", [name], earlier)))
            return earlier
        if not self._is_activation(version):
            return super()._value(version)
        key = version, self._segment(position)
        if key not in self._delayed:
            delayed = self._delayed[key] = self._declare(f"{name}@KEPT@{key[1]}", like=name)
            inputs = {"X": [super()._value(version)], "Gradient": [self._latest_gradient]}
            self._plan.ops.append(OpDesc(wait_for.type, inputs, {"Out": [delayed]}, {}, self._origin))
        return self._delayed[key]
