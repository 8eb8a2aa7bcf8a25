"""Which gradients a net needs, and the operators that compute those of one layer."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from headrace.caffe.definitions import Code
from headrace.caffe.emitting import Emitter, Tensor
from headrace.caffe.nodes import Node, Version
from headrace.ops.lowering import gradient_ops
from headrace.program.desc import EMPTY, GRAD, OpDesc


def mark_needs(nodes: Sequence[Node], is_forced: bool) -> None:
    """A layer runs backward if a loss depends on it and it learns, or passes a gradient to one that does."""
    for node in nodes:
        node.learns = [is_forced or weight.spec.lr_mult != 0 for weight in node.weights]
        arriving = [bottom.needs_gradient for bottom in node.bottoms]
        node.propagates = list(node.spec.propagate_down) or arriving
        node.needs_backward = any(arriving) or any(node.learns)
        for top in node.tops:
            top.needs_gradient = node.needs_backward

    under_loss: set[Version] = set()
    cut_off: set[Version] = set()
    for node in reversed(nodes):
        contributes = any(top.loss_weight or top in under_loss for top in node.tops)
        if not contributes or (node.needs_backward and cut_off.issuperset(node.tops)):
            node.needs_backward, node.propagates = False, [False] * len(node.bottoms)
        under_loss.update(node.bottoms if contributes else ())
        cut_off.update(bottom for bottom, passes in zip(node.bottoms, node.propagates) if not passes)

    for node in nodes if is_forced else ():
        node.needs_backward = True
        node.propagates = [passes or not _is_target(node, at) for at, passes in enumerate(node.propagates)]


def _is_target(node: Node, position: int) -> bool:
    is_symmetric = node.spec.type in ("EuclideanLoss", "ContrastiveLoss", "SmoothL1Loss")
    return node.kind.is_loss and position >= 1 + is_symmetric


def pull_back(
    emitter: Emitter, code: Code, seeds: Iterable[tuple[str, Tensor]], wanted: Collection[str]
) -> dict[str, Tensor]:
    """Emit the gradients of those of `wanted` that any reaches, from the gradients of some of the layer's variables."""
    active = set(wanted)
    for op in code.ops:
        sources = [code.detours[name] for name in op.output_names() if name in code.detours] or op.input_names()
        if not active.isdisjoint(sources):
            active.update(op.output_names())

    parts: dict[str, list[Tensor]] = defaultdict(list)
    for name, seed in seeds:
        parts[name].append(seed)
    for op in reversed(code.ops):
        arrived = {name: emitter.total(parts[name]) for name in op.output_names() if name in active and name in parts}
        for name in arrived.keys() & code.detours.keys():
            parts[str(code.detours[name])].append(arrived.pop(name))
        if arrived:
            for name, part in _through(emitter, op, arrived, active):
                parts[name].append(part)
    return {name: emitter.total(parts[name]) for name in wanted if name in parts}


def _through(
    emitter: Emitter, op: OpDesc, arrived: dict[str, Tensor], active: set[str]
) -> Iterable[tuple[str, Tensor]]:
    for names in op.outputs.values():
        for name in names if len(names) > 1 else ():  # a list leaves none out, and is found by these names
            arrived[name] = emitter.assign(
                name + GRAD, arrived.get(name) or emitter.given(name).then("fill_zeros_like")
            )
    sources: dict[str, str] = {}

    def gradient_of(name: str) -> str:
        if name in op.output_names():
            return arrived[name].name if name in arrived else EMPTY
        if name not in active:
            return EMPTY
        sources[fresh := emitter.new_name() + GRAD] = name  # a new one each time, as for both factors of x * x
        return fresh

    made = gradient_ops(op, gradient_of)
    emitter.ops += made
    return [(sources[name], emitter.given(name)) for each in made for name in each.output_names() if name in sources]
