"""Finishing the program that has been built."""

from collections.abc import Sequence

from headrace.inference import Trained
from headrace.onnx.reading.building import builder
from headrace.program import pruning
from headrace.program.desc import BlockDesc, ProgramDesc, VarDesc, VarType
from headrace.program.nesting import held_blocks
from headrace.runtime.scope import Scope


def finished(inputs: Sequence[str], outputs: Sequence[str], source: str) -> Trained:
    """With feed and fetch operators, and without what the outputs do not need."""
    current = builder()
    program, block = current.program, current.block
    _drop_unread(program, block, set(outputs))
    feed, fetch = (current.new_name(name) if name in block.vars else name for name in ("feed", "fetch"))
    block.vars[feed] = VarDesc(feed, VarType.FEED_MINIBATCH, persistable=True)
    block.vars[fetch] = VarDesc(fetch, VarType.FETCH_LIST, persistable=True)
    block.ops[:0] = [current.describe("feed", {"X": [feed]}, {"Out": [name]}, col=at) for at, name in enumerate(inputs)]
    for at, name in enumerate(outputs):
        current.append("fetch", {"X": [name]}, {"Out": [fetch]}, col=at)
    pruning.drop_unused_blocks(program)
    pruning.drop_unused_vars(program)
    scope = Scope()
    for name in block.vars.keys() & current.weights.keys():
        scope.declare(name).assign(current.weights.pop(name))
    return Trained(program, scope, source, [f"{source}: {note}" for note in current.notes])


def _drop_unread(program: ProgramDesc, block: BlockDesc, needed: set[str]) -> None:
    """Adds to `needed` what the remaining operators read."""
    kept = []
    for op in reversed(block.ops):
        if not needed.isdisjoint(op.output_names()):
            kept.append(op)
            needed.update(op.input_names())
            for inner in held_blocks(op):
                needed.update(op.output_names(), op.attrs["states"].value if "states" in op.attrs else ())
                _drop_unread(program, program.blocks[inner], needed)
    block.ops = kept[::-1]
