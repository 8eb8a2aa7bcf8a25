"""Working out the operators of a backward pass, without changing the program.

Each version of a variable has a gradient of its own, and an overwritten version that a gradient needs is copied first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

from headrace import ops
from headrace.errors import Origin
from headrace.fluid.block_gradients import (
    BLOCK_SLOTS,
    Wanted,
    block_gradient_op,
    can_have_gradient,
    gradients_in,
    reached_through,
)
from headrace.fluid.versions import EARLIER, Versions, variable_of
from headrace.ops import higher_order
from headrace.ops.control.access import Blocks
from headrace.ops.registry import make_attributes
from headrace.program.desc import EMPTY, GRAD, BlockDesc, OpDesc


@dataclass
class GradientPlan:
    ops: list[OpDesc] = field(default_factory=list)
    copies: list[tuple[int, OpDesc]] = field(default_factory=list)
    """Operators that keep a value, each with the position of the operator that would overwrite it."""
    new_vars: dict[str, str] = field(default_factory=dict)
    """Each variable to declare, and the forward variable that it is shaped like."""
    gradients: dict[str, str] = field(default_factory=dict)
    """The name of each variable's gradient."""


class Planner:
    """Plans one backward pass, through the operators of `block` and the variables that are `wanted`."""

    def __init__(self, blocks: Blocks, block: BlockDesc, wanted: Wanted, origin: Origin) -> None:
        self._blocks, self._block, self._wanted, self._origin = blocks, block, wanted, origin
        self._versions = Versions(blocks, block)
        self._plan = GradientPlan()
        self._parts: defaultdict[str, list[tuple[list[str], int]]] = defaultdict(list)
        """For a version, the places in output slots that hold a part of its gradient and await a name."""
        self._kept_apart: set[str] = set()
        """Versions whose one part cannot take the gradient's name yet, since a later version's is still read."""
        self._totalled: set[str] = set()
        self._part_counts: Counter[str] = Counter()
        self._copy_names: dict[str, str] = {}

    def from_loss(self, loss: str) -> GradientPlan:
        declared = self._block.vars[loss]
        self._seed(loss, self._op("fill_constant", [], EMPTY, shape=declared.shape, dtype=declared.dtype, value=1))
        return self._back_through(list(self._versions.at.values()))

    def between(self, inputs: Collection[str], targets: Sequence[tuple[str, str | None]]) -> GradientPlan:
        """Each target comes with the variable that holds its own gradient, or None for ones."""
        for target, given in targets:
            ones = self._op("fill_any_like", [target], EMPTY, value=1)
            self._seed(target, ones if given is None else self._op("assign", [given], EMPTY))
        reached = self._versions.reached_from(inputs)
        return self._back_through([op for op in self._versions.at.values() if not reached.isdisjoint(op.input_names())])

    def _seed(self, target: str, op: OpDesc) -> None:
        self._plan.ops.append(op)
        self._parts[self._versions.latest(target)].append((op.outputs["Out"], 0))

    def _back_through(self, forward: Sequence[OpDesc]) -> GradientPlan:
        for op in reversed(forward):
            if any(version in self._parts and version not in op.input_names() for version in op.output_names()):
                self._differentiate(op)
        for version in list(self._parts):
            self._total(version)
        return self._plan

    def _differentiate(self, forward: OpDesc) -> None:
        if forward.type in BLOCK_SLOTS:
            return self._differentiate_block(forward)
        if forward.type == "write_to_array":
            return self._differentiate_write(forward)
        if higher_order.is_gradient(forward.type):
            return self._differentiate_gradient(forward)
        useful = [
            op
            for op in ops.gradient_ops(forward, self._gradient_of)
            if gradients_in(op.output_names()) and any(each in self._parts for each in gradients_in(op.input_names()))
        ]
        if len(useful) > 1:
            written = set(map(variable_of, forward.output_names()))
            self._kept_apart.update(version for version in forward.input_names() if variable_of(version) in written)
        if forward.type == "read_from_array":
            # The gradient is one write, to an array that must not still hold the gradient of a later version.
            self._kept_apart.update(each for each in forward.inputs["X"] if variable_of(each) in self._plan.gradients)
        for op in useful:
            self._append(op, self._operand)

    def _differentiate_gradient(self, op: OpDesc) -> None:
        """What a forward operator saved for `op`, such as a batch's mean, depends on that operator's inputs.

        Its usual gradient takes no account of such outputs, so their part goes back through its definition.
        """
        saved = [each for each in higher_order.saved_inputs(op) if each in self._versions.written_at]
        parts = {
            each: self._declare_part(variable_of(each))
            for each in saved
            if can_have_gradient(self._block.vars[variable_of(each)])
        }

        def operand(name: str) -> str:
            return name if name in parts.values() else self._operand(name)

        pulled = [
            higher_order.pull_back(op, lambda each: parts.get(each) or self._gradient_of(each), self._cotangent_of)
        ]
        for position in sorted({self._versions.written_at[each] for each in parts}):
            saver = self._versions.at[position]
            pulled.append(higher_order.pull_back(saver, self._gradient_of, lambda each: parts.get(each, EMPTY)))
        for each in pulled:
            if each.output_names():
                self._append(each, operand)

    def _differentiate_write(self, forward: OpDesc) -> None:
        """Reading the entry's gradient takes it out of the array's. What is left belongs to the array as it was."""
        (x,), (array,) = forward.inputs["X"], forward.outputs["Out"]
        earlier = next(map(self._gradient_of, forward.inputs[EARLIER]), EMPTY)
        (read,) = ops.gradient_ops(forward, lambda version: version + GRAD)
        if self._gradient_of(x) == EMPTY:
            if earlier == EMPTY:
                return
            read.outputs["Out"] = [self._declare_part(variable_of(x))]
        self._append(read, self._operand)
        if earlier != EMPTY:
            self._append(self._op("assign", [array + GRAD], earlier), self._operand)

    def _differentiate_block(self, forward: OpDesc) -> None:
        results = [variable_of(version) for version in forward.output_names() if version in self._parts]
        plain = replace(forward, inputs={slot: list(map(variable_of, names)) for slot, names in forward.inputs.items()})
        reached = reached_through(self._blocks, plain, results, self._wanted)
        op = block_gradient_op(
            forward,
            lambda version: self._gradient_of(version) if variable_of(version) in reached else EMPTY,
            self._cotangent_of,
        )
        if op.output_names():
            # It reads the saved trace in place of the forward variables, so none of them needs a copy.
            self._append(op, lambda name: self._operand(name) if name.endswith(GRAD) else variable_of(name) or name)

    def _gradient_of(self, version: str) -> str:
        return version + GRAD if version != EMPTY and self._wanted(self._block.idx, variable_of(version)) else EMPTY

    def _cotangent_of(self, version: str) -> str:
        return version + GRAD if version in self._parts else EMPTY

    def _append(self, op: OpDesc, operand: Callable[[str], str]) -> None:
        op = op.copy()
        op.inputs = {slot: list(map(operand, names)) for slot, names in sorted(op.inputs.items())}
        self._plan.ops.append(op)
        for _, names in sorted(op.outputs.items()):
            for place, name in enumerate(names):
                if name.endswith(GRAD):
                    self._parts[name.removesuffix(GRAD)].append((names, place))

    def _operand(self, name: str) -> str:
        if name == EMPTY:
            return name
        return self._total(name.removesuffix(GRAD)) if name.endswith(GRAD) else self._value(name)

    def _value(self, version: str) -> str:
        """The variable that holds `version` when the backward pass runs."""
        name = variable_of(version)
        if version not in self._versions.overwritten_at:
            return name
        if version not in self._copy_names:
            copy = self._copy_names[version] = self._declare(version, like=name)
            self._plan.copies.append((self._versions.overwritten_at[version], self._op("assign", [name], copy)))
        return self._copy_names[version]

    def _total(self, version: str) -> str:
        """The variable that holds the whole gradient of `version`, from this point of the backward pass."""
        name = variable_of(version)
        if name not in self._plan.gradients:
            self._plan.gradients[name] = self._declare(name + GRAD, like=name)
        total = self._plan.gradients[name]
        if version in self._totalled:
            return total
        self._totalled.add(version)
        parts = self._parts.get(version, [])
        if not parts:
            self._plan.ops.append(self._op("fill_zeros_like", [self._value(version)], total))
            return total
        needs_sum = len(parts) > 1 or version in self._kept_apart
        for names, place in parts:
            names[place] = self._declare_part(name) if needs_sum else total
        if needs_sum:
            self._plan.ops.append(self._op("sum", [names[place] for names, place in parts], total))
        return total

    def _declare_part(self, name: str) -> str:
        self._part_counts[name] += 1
        return self._declare(f"{name}{GRAD}@RENAME@block{self._block.idx}@{self._part_counts[name] - 1}", like=name)

    def _declare(self, name: str, like: str) -> str:
        # An earlier backward pass may have taken the name.
        candidates = chain([name], ("grad/" * depth + name for depth in count(2)))
        free = next(each for each in candidates if each not in self._block.vars and each not in self._plan.new_vars)
        self._plan.new_vars[free] = like
        return free

    def _op(self, op_type: str, inputs: list[str], output: str, **attrs: Any) -> OpDesc:
        return OpDesc(
            op_type, {"X": inputs} if inputs else {}, {"Out": [output]}, make_attributes(op_type, attrs), self._origin
        )
