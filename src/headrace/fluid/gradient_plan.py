"""Working out the operators of a backward pass, without changing the program.

A program may write one variable several times. Here each write makes a new *version* with a gradient of its own,
and an overwritten version that a gradient needs is copied first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

from headrace import ops
from headrace.errors import Origin
from headrace.fluid.block_gradients import BLOCK_SLOTS, Wanted, block_gradient_op, gradients_in, reached_through
from headrace.ops.control.access import Blocks
from headrace.program.desc import EMPTY, GRAD, BlockDesc, OpDesc, ProgramDesc

_VERSION = "@VERSION@"
_EARLIER = "Earlier"
"""A slot of our own, for the array as it was before a write."""


def _variable(version: str) -> str:
    return version.rpartition(_VERSION)[0]


@dataclass
class GradientPlan:
    ops: list[OpDesc] = field(default_factory=list)
    copies: list[tuple[int, OpDesc]] = field(default_factory=list)
    """Operators that keep a value, each with the position of the operator that would overwrite it."""
    new_vars: dict[str, str] = field(default_factory=dict)
    """Each variable to declare, and the forward variable that it is shaped like."""
    gradients: dict[str, str] = field(default_factory=dict)
    """The name of each variable's gradient."""


def plan_gradients(program: ProgramDesc, block: BlockDesc, loss: str, wanted: Wanted, origin: Origin) -> GradientPlan:
    """The backward pass from `loss`, through the operators of `block` and the variables that are `wanted`."""
    return _Planner(Blocks(program.blocks), block, wanted, origin).plan(loss)


class _Versions:
    """The operators of a block, rewritten so that each name is written once."""

    def __init__(self, blocks: Blocks, block: BlockDesc) -> None:
        self._blocks, self._writes = blocks, Counter[str]()
        self.overwritten_at: dict[str, int] = {}
        self.ops: list[OpDesc] = []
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
            self.ops.append(OpDesc(op.type, inputs, self._latest_in(op.outputs), op.attrs, op.origin))

    def _spelled_out(self, op: OpDesc, have_values: set[str]) -> OpDesc:
        """`op`, listing all that its block uses; and as inputs too, the outputs that may keep some of their value."""
        op = op.copy()
        if op.type == "write_to_array":
            op.inputs[_EARLIER] = [name for name in op.output_names() if name in have_values]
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


class _Planner:
    def __init__(self, blocks: Blocks, block: BlockDesc, wanted: Wanted, origin: Origin) -> None:
        self._blocks, self._block, self._wanted, self._origin = blocks, block, wanted, origin
        self._versions = _Versions(blocks, block)
        self._plan = GradientPlan()
        self._parts: defaultdict[str, list[tuple[list[str], int]]] = defaultdict(list)
        """For a version, the places in output slots that hold a part of its gradient and await a name."""
        self._kept_apart: set[str] = set()
        """Versions whose one part cannot take the gradient's name yet, since a later version's is still read."""
        self._totalled: set[str] = set()
        self._part_counts: Counter[str] = Counter()
        self._copy_names: dict[str, str] = {}

    def plan(self, loss: str) -> GradientPlan:
        declared = self._block.vars[loss]
        seed = self._op("fill_constant", [], EMPTY, shape=declared.shape, dtype=declared.dtype, value=1)
        self._plan.ops.append(seed)
        self._parts[self._versions.latest(loss)].append((seed.outputs["Out"], 0))
        for op in reversed(self._versions.ops):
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
        useful = [
            op
            for op in ops.gradient_ops(forward, self._gradient_of)
            if gradients_in(op.output_names()) and any(each in self._parts for each in gradients_in(op.input_names()))
        ]
        if len(useful) > 1:
            written = set(map(_variable, forward.output_names()))
            self._kept_apart.update(version for version in forward.input_names() if _variable(version) in written)
        if forward.type == "read_from_array":
            # The gradient is one write, to an array that must not still hold the gradient of a later version.
            self._kept_apart.update(each for each in forward.inputs["X"] if _variable(each) in self._plan.gradients)
        for op in useful:
            self._append(op, self._operand)

    def _differentiate_write(self, forward: OpDesc) -> None:
        """Reading the entry's gradient takes it out of the array's. What is left belongs to the array as it was."""
        (x,), (array,) = forward.inputs["X"], forward.outputs["Out"]
        earlier = next(map(self._gradient_of, forward.inputs[_EARLIER]), EMPTY)
        (read,) = ops.gradient_ops(forward, lambda version: version + GRAD)
        if self._gradient_of(x) == EMPTY:
            if earlier == EMPTY:
                return
            read.outputs["Out"] = [self._declare_part(_variable(x))]
        self._append(read, self._operand)
        if earlier != EMPTY:
            self._append(self._op("assign", [array + GRAD], earlier), self._operand)

    def _differentiate_block(self, forward: OpDesc) -> None:
        results = [_variable(version) for version in forward.output_names() if version in self._parts]
        plain = replace(forward, inputs={slot: list(map(_variable, names)) for slot, names in forward.inputs.items()})
        reached = reached_through(self._blocks, plain, results, self._wanted)
        op = block_gradient_op(
            forward,
            lambda version: self._gradient_of(version) if _variable(version) in reached else EMPTY,
            lambda version: version + GRAD if version in self._parts else EMPTY,
        )
        if op.output_names():
            # It reads the saved trace in place of the forward variables, so none of them needs a copy.
            self._append(op, lambda name: self._operand(name) if name.endswith(GRAD) else _variable(name) or name)

    def _gradient_of(self, version: str) -> str:
        return version + GRAD if version != EMPTY and self._wanted(self._block.idx, _variable(version)) else EMPTY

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
        name = _variable(version)
        if version not in self._versions.overwritten_at:
            return name
        if version not in self._copy_names:
            copy = self._copy_names[version] = self._declare(version, like=name)
            self._plan.copies.append((self._versions.overwritten_at[version], self._op("assign", [name], copy)))
        return self._copy_names[version]

    def _total(self, version: str) -> str:
        """The variable that holds the whole gradient of `version`, from this point of the backward pass."""
        name = _variable(version)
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
        free = next(each for each in candidates if each not in self._block.vars)
        self._plan.new_vars[free] = like
        return free

    def _op(self, op_type: str, inputs: list[str], output: str, **attrs: Any) -> OpDesc:
        typed = {name: ops.make_attribute(op_type, name, value) for name, value in attrs.items()}
        defaults = ops.OPERATORS[op_type].default_attributes()
        return OpDesc(op_type, {"X": inputs} if inputs else {}, {"Out": [output]}, defaults | typed, self._origin)
