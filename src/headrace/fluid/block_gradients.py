"""What the backward pass needs to know of a loop or branch.

Its gradient is one operator, which differentiates the forward operator's trace. So the gradient block stays empty, and
the forward operator lists the variables in its block at which gradients stop.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from headrace import ops
from headrace.ops.control.access import Blocks
from headrace.ops.higher_order import is_gradient
from headrace.program.desc import EMPTY, GRAD, OpDesc, VarDesc, VarType

Wanted = Callable[[int, str], bool]
"""Whether the variable that a block knows by a name may have a gradient."""


@dataclass(frozen=True)
class BlockSlots:
    sources: tuple[str, ...]
    """The inputs that have gradients. The last is for any outer variable."""
    results: str


BLOCK_SLOTS = {
    "while": BlockSlots(("X",), "Out"),
    "conditional_block": BlockSlots(("Input",), "Out"),
    "recurrent": BlockSlots(("inputs", "initial_states", "parameters"), "outputs"),
}


def can_have_gradient(var: VarDesc) -> bool:
    holds_numbers = var.type in (VarType.LOD_TENSOR, VarType.LOD_TENSOR_ARRAY, VarType.SELECTED_ROWS)
    return holds_numbers and var.dtype in (VarType.FP16, VarType.FP32, VarType.FP64)


def gradients_in(names: list[str]) -> list[str]:
    """The variables whose gradients are among `names`."""
    return [name.removesuffix(GRAD) for name in names if name.endswith(GRAD)]


def reached_through(blocks: Blocks, op: OpDesc, results: Collection[str], wanted: Wanted) -> set[str]:
    """The outer variables that gradients reach from `results`, through any number of passes of the block of `op`."""
    block = blocks.held_by(op)
    previous, following = (op.attrs[name].value if name in op.attrs else () for name in ("ex_states", "states"))

    def gradient_of(name: str) -> str:
        # A mark on an outer variable holds outside, and does not cut a loop's chain of values.
        return name + GRAD if name not in block.vars or wanted(block.idx, name) else EMPTY

    def sources(inner: OpDesc) -> Collection[str]:
        if inner.type in BLOCK_SLOTS:
            return reached_through(blocks, inner, reached.intersection(blocks.access(inner).writes), wanted)
        if is_gradient(inner.type):
            return inner.input_names()
        backward = ops.gradient_ops(inner, gradient_of)
        used = (each for each in backward if not reached.isdisjoint(gradients_in(each.input_names())))
        return [name for each in used for name in gradients_in(each.output_names())]

    reached, count = set(results), 0
    while len(reached) > count:
        count = len(reached)
        for inner in reversed(block.ops):
            if not reached.isdisjoint(blocks.access(inner).writes):
                reached.update(name for name in sources(inner) if gradient_of(name) != EMPTY)
        reached.update(new for old, new in zip(previous, following) if old in reached)
    initial = {first for old, first in zip(previous, op.inputs.get("initial_states", [])) if old in reached}
    return initial | (reached - (block.vars.keys() - set(op.inputs.get("inputs", []))))


def block_gradient_op(forward: OpDesc, gradient_of: Callable[[str], str], cotangent_of: Callable[[str], str]) -> OpDesc:
    """The gradient operator of `forward`. It holds the forward block until it is given its own."""
    slots, op_type = BLOCK_SLOTS[forward.type], f"{forward.type}_grad"
    definition = ops.OPERATORS[op_type]
    given = forward.inputs | forward.outputs
    inputs = {slot.name: given[slot.name] for slot in definition.inputs if slot.name in given}
    inputs[slots.results + GRAD] = list(map(cotangent_of, given[slots.results]))
    outputs = {slot + GRAD: list(map(gradient_of, given.get(slot, []))) for slot in slots.sources}
    return OpDesc(op_type, inputs, outputs, definition.attributes_from(forward), forward.origin)
