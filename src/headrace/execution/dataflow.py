"""What a step takes from its caller and from the scope, and what it gives back."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from headrace.errors import Origin, user_line
from headrace.execution.lookups import with_lookups_joined
from headrace.ops.control.access import Blocks
from headrace.ops.control.files import expected_of_files
from headrace.ops.imitation import imitates_lstm_gradient
from headrace.ops.user_defined import any_user_defined, unrepeatable_key
from headrace.program.desc import BlockDesc, OpDesc, VarDesc

RANDOM_STATE = "@RANDOM_STATE@"
"""Two int64 in the scope: entropy for operators that have no seed, and the number of random steps taken."""


def offsets_name(variable: str, level: int) -> str:
    return f"{variable}@LOD@{level}"


@dataclass(frozen=True)
class _OwnOrigin(Origin):
    """Unlike that of any other operator on the line."""

    number: int = field(kw_only=True)


@dataclass(frozen=True)
class Dataflow:
    blocks: Sequence[BlockDesc]
    ops: tuple[OpDesc, ...]
    """Those of the first block that compute something."""
    vars: dict[str, VarDesc]
    feeds: tuple[str, ...]
    reads: tuple[str, ...]
    """Variables whose first value comes from the scope."""
    fetches: tuple[str, ...]
    writes: tuple[str, ...]
    """Variables whose last value goes to the scope."""
    tables: tuple[VarDesc, ...] = ()
    """The growing tables that it uses, which are in neither `reads` nor `writes`."""
    levels: tuple[tuple[str, int], ...] = ()
    """The inputs that are sequences, and how many levels of offsets each has."""
    checks_finite: bool = False
    """Whether an operator that gives a NaN or an infinity fails the step."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the arrays that a step takes: variables, then their offsets."""
        return (
            self.feeds
            + self.reads
            + tuple(offsets_name(name, level) for name, depth in self.levels for level in range(depth))
        )

    @property
    def only_initialises(self) -> bool:
        return not self.fetches and set(self.inputs) <= {RANDOM_STATE}

    @cached_property
    def digest(self) -> str:
        """Covers everything that a trace depends on, except the types of the inputs."""
        if any_user_defined(self.all_ops):
            return unrepeatable_key()
        nested = (self.blocks[1:], sorted(Blocks(self.blocks).arrays), *expected_of_files(Blocks(self.blocks)))
        variables = (self.feeds, self.reads, self.fetches, self.writes, self.tables, self.levels)
        content = repr((self.ops, nested, variables, self.checks_finite, imitates_lstm_gradient()))
        return hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()

    @property
    def all_ops(self) -> list[OpDesc]:
        """Those of nested blocks too. Flows with one digest have the same operators here, though on other lines."""
        return [*self.ops, *(op for block in self.blocks[1:] for op in block.ops)]

    def with_own_origins(self) -> "Dataflow":
        """A copy in which an origin identifies an operator."""
        numbers = count()

        def copies(ops: Sequence[OpDesc]) -> list[OpDesc]:
            return [replace(op, origin=_OwnOrigin(op.origin.file, op.origin.line, number=next(numbers))) for op in ops]

        nested = [replace(block, ops=copies(block.ops)) for block in self.blocks[1:]]
        return replace(self, ops=tuple(copies(self.ops)), blocks=[self.blocks[0], *nested])

    def first_reader(self, name: str) -> OpDesc | None:
        return _first_reader(self.blocks, name)


def _first_reader(blocks: Sequence[BlockDesc], name: str) -> OpDesc | None:
    """For choice, not one that only holds the block which reads it."""
    readers = [op for block in blocks for op in block.ops if name in op.input_names()]
    return min(readers, key=lambda op: "sub_block" in op.attrs, default=None)


def analyse(
    block: BlockDesc, feeds: Sequence[str], fetches: Sequence[str], nested: Sequence[BlockDesc] = ()
) -> Dataflow:
    """Raises ProgramError if the block needs a variable that is neither fed, computed nor persistable.

    `nested` are the program's other blocks.
    """
    blocks = Blocks([block, *nested])
    variables = {name: var for each in nested for name, var in each.vars.items() if var.persistable} | block.vars
    tables = {name: var for name, var in variables.items() if var.is_growing_table}
    ops = tuple(op for op in block.ops if op.type not in ("feed", "fetch"))
    ops = tuple(with_lookups_joined(ops, tables, blocks)) if tables else ops
    persistable = {name for name, var in variables.items() if var.persistable and name not in blocks.arrays}
    known = dict.fromkeys(feeds)
    reads = []

    def need(name: str, reader: OpDesc | None) -> None:
        if name in known:
            return
        if name in persistable:
            reads.append(name)
            known[name] = None
        elif reader is not None:
            reader = _first_reader(blocks.all, name) or reader
            hint = f"add {name!r} to the feed; it has {list(feeds)}"
            raise user_line().error(f"{name} was not fed, and {reader.type} (made at {reader.origin}) needs it", hint)
        elif name in block.vars:
            raise user_line().error(f"cannot fetch {name}: it was not fed, and no operator computes it")
        elif any(name in each.vars for each in nested):
            hint = "make it an output of the RNN or branch, or assign it to a variable that was made before"
            raise user_line().error(f"cannot fetch {name}: it exists only inside a loop or branch", hint)
        else:
            raise user_line().error(f"cannot fetch {name}: the program has no such variable")

    written, is_random = dict.fromkeys(feeds), False
    for op in ops:
        access = blocks.access(op)
        kept = [name for name in access.writes if name in persistable and access.is_conditional]
        for name in (*access.needs, *kept):  # a block that does not run leaves the stored value
            need(name, op)
        known |= dict.fromkeys(access.writes)
        written |= dict.fromkeys(access.writes)
        is_random |= access.is_random
    for name in fetches:
        need(name, None)

    used = tuple(var for name, var in tables.items() if name in known)
    reads = [name for name in reads if name not in tables]
    writes = [name for name in written if name in variables and variables[name].persistable and name not in tables]
    if is_random:
        reads.append(RANDOM_STATE)
        writes.append(RANDOM_STATE)
    return Dataflow(blocks.all, ops, variables, tuple(feeds), tuple(reads), tuple(fetches), tuple(writes), used)
