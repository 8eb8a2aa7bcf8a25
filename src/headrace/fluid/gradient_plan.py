"""Working out the operators of a backward pass, without changing the program.

A program may write one variable several times. Here each write makes a new *version* with a gradient of its own,
and an overwritten version that a gradient needs is copied first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from headrace import ops
from headrace.errors import Origin
from headrace.program.desc import EMPTY, GRAD, BlockDesc, OpDesc

_VERSION = "@VERSION@"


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


def plan_gradients(block: BlockDesc, loss: str, wanted: Callable[[str], bool], origin: Origin) -> GradientPlan:
    """The backward pass from `loss`, through the variables that are `wanted`."""
    return _Planner(block, wanted, origin).plan(loss)


class _Versions:
    """The operators of a block, rewritten so that each name is written once."""

    def __init__(self, block: BlockDesc) -> None:
        self._writes: Counter[str] = Counter()
        self.overwritten_at: dict[str, int] = {}
        self.ops: list[OpDesc] = []
        for position, op in enumerate(block.ops):
            if op.type in ("feed", "fetch"):
                continue
            inputs = self._latest_in(op.inputs)
            # Updates of state, such as running statistics, are not differentiated.
            state = {name for name in op.input_names() if name in block.vars and block.vars[name].persistable}
            for name in set(op.output_names()) - state:
                self.overwritten_at[self.latest(name)] = position
                self._writes[name] += 1
            self.ops.append(OpDesc(op.type, inputs, self._latest_in(op.outputs), op.attrs, op.origin))

    def latest(self, name: str) -> str:
        return EMPTY if name == EMPTY else f"{name}{_VERSION}{self._writes[name]}"

    def _latest_in(self, slots: dict[str, list[str]]) -> dict[str, list[str]]:
        return {slot: [self.latest(name) for name in names] for slot, names in slots.items()}


class _Planner:
    def __init__(self, block: BlockDesc, wanted: Callable[[str], bool], origin: Origin) -> None:
        self._block, self._wanted, self._origin = block, wanted, origin
        self._versions = _Versions(block)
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
        def gradient_of(version: str) -> str:
            return version + GRAD if version != EMPTY and self._wanted(_variable(version)) else EMPTY

        def gradients_in(names: list[str]) -> list[str]:
            return [name.removesuffix(GRAD) for name in names if name.endswith(GRAD)]

        useful = [
            op
            for op in ops.gradient_ops(forward, gradient_of)
            if gradients_in(op.output_names()) and any(each in self._parts for each in gradients_in(op.input_names()))
        ]
        if len(useful) > 1:
            written = set(map(_variable, forward.output_names()))
            self._kept_apart.update(version for version in forward.input_names() if _variable(version) in written)
        for op in map(OpDesc.copy, useful):
            op.inputs = {slot: [self._operand(name) for name in names] for slot, names in sorted(op.inputs.items())}
            self._plan.ops.append(op)
            for _, names in sorted(op.outputs.items()):
                for place, name in enumerate(names):
                    if name != EMPTY:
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
