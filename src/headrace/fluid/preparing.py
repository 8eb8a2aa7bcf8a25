"""What an Executor works out once for a program, its feeds and its fetches."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace.checkpoints import settings
from headrace.execution import Step
from headrace.fluid.feeding import following
from headrace.fluid.feeding.sources import Source, without_sources
from headrace.fluid.framework import Operator, Program
from headrace.fluid.parallel.step import ParallelStep
from headrace.fluid.recovery.automatic import Automatic
from headrace.fluid.recovery.state import note_parameters
from headrace.fluid.remote.exchange import Exchange
from headrace.fluid.remote.serving import Serving
from headrace.fluid.transpiler.ring_programs import is_for_ring
from headrace.notices import warn
from headrace.ops.distributed.servers import TRAINER_OPS
from headrace.program import pruning
from headrace.program.desc import ProgramDesc, VarDesc

MAX_STEPS = 64
"""How many combinations of feeds and fetches a program keeps prepared."""

_Key = tuple[tuple[str, ...], tuple[str | Operator, ...], bool]
"""What is fed, what is fetched, and whether to prune."""

_MakeStep = Callable[[ProgramDesc, Sequence[str], Sequence[str]], Step | ParallelStep]

_preparing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Prepared:
    edits: int
    step: Any
    """A Step, or for a CompiledProgram a ParallelStep. It takes the feeds and then what the sources give."""
    feeds: tuple[VarDesc, ...]
    sources: Sequence[Source]
    exchange: Exchange | None
    is_for_ring: bool = False
    trains: bool = False
    automatic: Automatic | None = None
    """For a step of training, where the environment asks for checkpoints."""


def prepared_for(program: Program, key: _Key, make_step: _MakeStep) -> Prepared:
    prepared: Prepared | None = program._steps.get(key)
    if prepared is None or prepared.edits != program._desc.edits:
        return _remember(program, key, _prepare(program, key, make_step))
    return prepared


def _prepare(program: Program, key: _Key, make_step: _MakeStep) -> Prepared:
    fed, targets, use_prune = key
    desc = program._desc
    edits, declared = desc.edits, desc.blocks[0].vars
    for name in fed:
        if not isinstance(name, str):
            raise TypeError(f"the keys of feed must be the names of variables, got {type(name).__name__}")
        if name not in declared:
            warn(f"{name} is fed, but the program has no such variable: it is ignored")
    feeds = [name for name in fed if name in declared]
    fetches = [target for target in targets if isinstance(target, str)]
    if use_prune and targets:
        ops = program.global_block().ops
        updates = {op for op in targets if isinstance(op, Operator)} or set(filter(Operator._is_optimize_op, ops))
        updates.update(op for op in ops if op.type in TRAINER_OPS)
        desc = pruning.prune(desc, feeds, fetches, {position for position, op in enumerate(ops) if op in updates})
    desc, sources = without_sources(desc, program.global_block())
    read = [name for source in sources for name in source.names]
    feeds = [name for name in feeds if name not in read]
    if Serving.is_asked_by(desc):
        return Prepared(edits, Serving(desc), (), (), None)
    trains = following.trains(desc)
    note_parameters(program)
    automatic = Automatic(program) if trains and settings.folder() else None
    exchange = Exchange(desc, fetches) if Exchange.is_needed_by(desc) else None
    if exchange is not None:
        desc, fetches = exchange.program, fetches + exchange.fetches
    step = make_step(desc, feeds + read, fetches)
    variables = tuple(declared[name] for name in feeds)
    return Prepared(edits, step, variables, sources, exchange, is_for_ring(program), trains, automatic)


def _remember(program: Program, key: Any, prepared: Prepared) -> Prepared:
    with _preparing:
        current = [entry for entry in program._steps.items() if entry[1].edits == prepared.edits]
        # Readers take no lock, so the dictionary is replaced and never changed.
        program._steps = dict([*current, (key, prepared)][-MAX_STEPS:])
    return prepared
