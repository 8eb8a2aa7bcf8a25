"""Cutting a program down to the part that inference, or a few fetches, need."""

from collections.abc import Collection, Iterable

from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc


def prune(
    program: ProgramDesc, feeds: Iterable[str], targets: Iterable[str], kept_ops: Collection[int] = ()
) -> ProgramDesc:
    """A copy that computes only `targets` and the operators at the positions `kept_ops`, given `feeds`."""
    pruned, feeds, targets = program.copy(), set(feeds), set(targets)
    block = pruned.blocks[0]
    needed, kept = targets - feeds, []
    for position, op in reversed(list(enumerate(block.ops))):
        # A parameter that is asked for is wanted as it stands, and not after one more step of training.
        if position in kept_ops or (not needed.isdisjoint(op.output_names()) and not _is_update(op)):
            kept.append(op)
            needed.update(name for name in op.input_names() if name not in feeds)
    block.ops = kept[::-1]
    drop_unused_vars(pruned, keep=targets | feeds)
    return pruned


def _is_update(op: OpDesc) -> bool:
    return "ParamOut" in op.outputs


def drop_unused_vars(program: ProgramDesc, keep: Iterable[str] = ()) -> None:
    """Remove the declarations that no operator mentions."""
    used = {name for block in program.blocks for op in block.ops for name in op.input_names() + op.output_names()}
    used.update(keep)
    for block in program.blocks:
        block.vars = {name: var for name, var in block.vars.items() if name in used}


def set_test_mode(program: ProgramDesc) -> None:
    """Set `is_test` on every operator that has it."""
    for block in program.blocks:
        for op in block.ops:
            if "is_test" in op.attrs:
                op.attrs["is_test"] = Attribute(AttrType.BOOLEAN, True)


def _by_column(block: BlockDesc, op_type: str) -> list[OpDesc]:
    found = [op for op in block.ops if op.type == op_type]
    return sorted(found, key=lambda op: op.attrs["col"].value if "col" in op.attrs else 0)


def feed_names(block: BlockDesc) -> list[str]:
    """The inputs of an inference model, in order."""
    return [name for op in _by_column(block, "feed") for name in op.output_names()]


def fetch_names(block: BlockDesc) -> list[str]:
    """The outputs of an inference model, in order."""
    return [name for op in _by_column(block, "fetch") for name in op.input_names()]
