"""Cutting a program down to the part that inference, or a few fetches, need."""

from collections.abc import Collection, Iterable

from headrace.errors import Origin
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarType
from headrace.program.nesting import blocks_under, writes_in_part
from headrace.program.roles import OpRole, role_of

READER_OPS = ("create_py_reader", "create_double_buffer_reader", "read")


def prune(
    program: ProgramDesc, feeds: Iterable[str], targets: Iterable[str], kept_ops: Collection[int] = ()
) -> ProgramDesc:
    """A copy that computes only `targets` and the operators at the positions `kept_ops`, given `feeds`."""
    pruned, feeds, targets = program.copy(), set(feeds), set(targets)
    block = pruned.blocks[0]
    replaced = feeds - _inputs(block)
    needed, kept = targets - replaced, []
    for position, op in reversed(list(enumerate(block.ops))):
        # A parameter that is asked for is wanted as it stands, and not after one more step of training.
        if position in kept_ops or not needed.isdisjoint(_results(pruned, op)):
            kept.append(op)
            needed.update(name for name in _depends_on(op) if name not in replaced)
    block.ops = kept[::-1]
    drop_unused_vars(pruned, keep=targets | feeds)
    return pruned


def _depends_on(op: OpDesc) -> list[str]:
    return op.input_names() + (op.output_names() if writes_in_part(op) else [])


def _inputs(block: BlockDesc) -> set[str]:
    """The variables that are used before any operator sets them. Feeding one replaces none of its later updates."""
    inputs: set[str] = set()
    written: set[str] = set()
    for op in block.ops:
        inputs.update(name for name in _depends_on(op) if name not in written)
        written.update(op.output_names())
    return inputs


def _results(program: ProgramDesc, op: OpDesc) -> set[str]:
    """What `op` writes, except by an optimizer's update."""
    inner = (each for block in blocks_under(program, [op]) for each in block.ops)
    updated = (name for each in (op, *inner) for name in _updated(program, each))
    return set(op.output_names()).difference(updated)


def _updated(program: ProgramDesc, op: OpDesc) -> list[str]:
    """Servers, and whatever follows an optimizer's own operator, update parameters too."""
    if "ParamOut" in op.outputs or op.type == "recv":
        return op.output_names()
    is_optimizers = role_of(op) == OpRole.Optimize
    variables = program.blocks[0].vars
    return [name for name in op.output_names() if is_optimizers and name in variables and variables[name].persistable]


def _blocks_in_use(program: ProgramDesc) -> list[BlockDesc]:
    first = program.blocks[0]
    return sorted([first, *blocks_under(program, first.ops)], key=lambda block: block.idx)


def drop_unused_vars(program: ProgramDesc, keep: Iterable[str] = ()) -> None:
    """Remove the declarations that no operator mentions, of those that can run."""
    used = set(keep)
    for op in (op for block in _blocks_in_use(program) for op in block.ops):
        used.update(op.input_names(), op.output_names())
        used.update(op.attrs["ex_states"].value if "ex_states" in op.attrs else ())
    for block in program.blocks:
        block.vars = {name: var for name, var in block.vars.items() if name in used}


def drop_unused_blocks(program: ProgramDesc) -> list[int]:
    """Remove the blocks that no operator runs, and number the others afresh. Returns their former numbers."""
    program.blocks = _blocks_in_use(program)
    numbers = {block.idx: number for number, block in enumerate(program.blocks)}
    for block in program.blocks:
        links = (block.idx, block.parent_idx, block.forward_block_idx)
        block.idx, block.parent_idx, block.forward_block_idx = (numbers.get(link, -1) for link in links)
        for op in block.ops:
            held = {name: attr.value for name, attr in op.attrs.items() if attr.type == AttrType.BLOCK}
            op.attrs |= {name: Attribute(AttrType.BLOCK, numbers.get(index, -1)) for name, index in held.items()}
    return list(numbers)


def drop_readers(program: ProgramDesc) -> None:
    """Leave what the readers would give to be fed."""
    block = program.blocks[0]
    block.ops = [op for op in block.ops if op.type not in READER_OPS]
    block.vars = {name: var for name, var in block.vars.items() if var.type != VarType.READER}


def set_test_mode(program: ProgramDesc) -> None:
    """Set `is_test` on every operator that has it."""
    for block in program.blocks:
        for op in block.ops:
            if "is_test" in op.attrs:
                op.attrs["is_test"] = Attribute(AttrType.BOOLEAN, True)


def _by_column(block: BlockDesc, op_type: str) -> list[OpDesc]:
    found = [op for op in block.ops if op.type == op_type]
    return sorted(found, key=lambda op: op.value_of("col", 0))


def feed_names(block: BlockDesc) -> list[str]:
    """The inputs of an inference model, in order."""
    return [name for op in _by_column(block, "feed") for name in op.output_names()]


def fetch_names(block: BlockDesc) -> list[str]:
    """The outputs of an inference model, in order."""
    return [name for op in _by_column(block, "fetch") for name in op.input_names()]


def inputs_and_outputs(desc: ProgramDesc, source: str) -> tuple[list[str], list[str]]:
    """Their names. The program must declare them all, and give each output a value."""
    feeds, fetches = feed_names(desc.blocks[0]), fetch_names(desc.blocks[0])
    for name in feeds + fetches:
        if name not in desc.blocks[0].vars:
            raise Origin(source).error(f"the program is damaged: it feeds or fetches {name}, but does not declare it")
    written = {name for block in desc.blocks for op in block.ops if op.type != "fetch" for name in op.output_names()}
    for name in fetches:
        if name not in written and not desc.blocks[0].vars[name].persistable:
            raise Origin(source).error(f"the program is damaged: it fetches {name}, but no operator computes it")
    return feeds, fetches


def between_ends(inputs: Iterable[str], ops: Iterable[OpDesc], outputs: Iterable[str]) -> list[OpDesc]:
    """With the feed and fetch operators of an inference model."""

    def column(number: int) -> dict[str, Attribute]:
        return {"col": Attribute(AttrType.INT, number)}

    feeds = (OpDesc("feed", {}, {"Out": [name]}, column(at)) for at, name in enumerate(inputs))
    fetches = (OpDesc("fetch", {"X": [name]}, {}, column(at)) for at, name in enumerate(outputs))
    return [*feeds, *ops, *fetches]
