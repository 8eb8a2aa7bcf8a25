"""Choosing the parts. A trace shows what each variable holds, which declarations only hint at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from headrace import graph as g
from headrace.execution.dataflow import RANDOM_STATE
from headrace.graph import Value
from headrace.graph.host import HostCall
from headrace.graph.reductions import Contract
from headrace.inference.partition.protocol import Engine, Operation
from headrace.inference.tracing import Traced
from headrace.inference.trained import Port, Trained
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import EFFECTS, ControlOperator
from headrace.ops.control.frames import Frame
from headrace.ops.control.items import Tensor, levels_of, rows_of
from headrace.ops.lowering import as_declared
from headrace.ops.registry import OPERATORS
from headrace.ops.values import Held, Ragged
from headrace.program.desc import ELEMENT_TYPES, OpDesc, ProgramDesc, VarDesc
from headrace.program.pruning import between_ends
from headrace.traversal import post_order

FEWEST_OPERATORS = 4
"""A shorter stretch is not worth handing over, unless it has a convolution or a matrix product."""


@dataclass
class Log:
    """Watches a trace, and keeps the operands and results of each operator by its id."""

    entries: dict[int, tuple[Mapping[str, Held], Mapping[str, Held]]] = field(default_factory=dict)

    def __call__(self, op: OpDesc, operands: Mapping[str, Held], frame: Frame) -> None:
        written = frame.blocks.access(op).writes
        self.entries[id(op)] = operands, {name: frame.values[name] for name in written if name in frame.values}


@dataclass(frozen=True)
class Piece:
    model: Trained
    is_ours: bool
    offsets_from: Sequence[int | None]
    """For each output of another engine's, the input whose offsets it has."""


@dataclass(frozen=True)
class _Stretch:
    ops: list[OpDesc]
    is_ours: bool
    is_heavy: bool
    before: Mapping[str, Held]
    """The variables that are computed or fed by then, and are still needed."""
    after: Mapping[str, Held]


def pieces(trained: Trained, traced: Traced, log: Log, engine: Engine) -> list[Piece]:
    stretches = _joined(list(_indivisible(traced, log, engine)))
    if len(stretches) > 1:
        small = [not each.is_heavy and len(each.ops) < FEWEST_OPERATORS for each in stretches]
        stretches = _joined([replace(each, is_ours=each.is_ours or x) for each, x in zip(stretches, small)])
    # An output that is only an input or a weight is still to be copied.
    computed = {name for each in stretches for name in _written(traced, each)}
    uncomputed = [name for name in dict.fromkeys(traced.flow.fetches) if name not in computed]
    if uncomputed and not (stretches and stretches[-1].is_ours):
        last = stretches[-1].after if stretches else {name: traced.first[name] for name in traced.flow.feeds}
        stretches.append(_Stretch([], True, False, last, last))
    return [_piece(trained, traced, each, uncomputed if each is stretches[-1] else []) for each in stretches]


def _kept(traced: Traced) -> set[str]:
    """What stays in the scope, and so passes between no parts."""
    return {*traced.flow.reads, *(var.name for var in traced.flow.tables), EFFECTS}


def _indivisible(traced: Traced, log: Log, engine: Engine) -> Iterator[_Stretch]:
    """The program, cut wherever only tensors are alive.

    From the first use of a variable that it changes, it is all ours and in one part: so a failed call changes nothing.
    """
    flow, blocks, kept = traced.flow, Blocks(traced.flow.blocks), _kept(traced)
    state = {name for name in kept - {EFFECTS, RANDOM_STATE} if traced.first[name] is not traced.last[name]}
    live, alive_after = set(flow.fetches), []
    for access in map(blocks.access, reversed(flow.ops)):
        alive_after.append(frozenset(live))
        live = live.difference(access.writes if access.replaces else ()).union(access.reads)
    values = before = {name: traced.first[name] for name in flow.feeds}
    ops, is_ours, is_heavy, meets_state = [], False, False, False
    for op, alive in zip(flow.ops, reversed(alive_after)):
        operands, results = log.entries[id(op)]
        meets_state |= not state.isdisjoint([*blocks.access(op).reads, *results])
        wanted = {name: held for name, held in results.items() if name in alive and name not in kept}
        is_apart = is_ours or meets_state or EFFECTS in results
        operation = None if is_apart else _as_operation(traced, op, operands, wanted)
        is_ours = operation is None or not engine.supports(operation)
        is_heavy |= operation is not None and any(isinstance(each, Contract) for each in operation.primitives)
        values = {name: held for name, held in (values | wanted).items() if name in alive}
        ops.append(op)
        if op is flow.ops[-1] or (not meets_state and all(map(_can_pass, values.values()))):
            yield _Stretch(ops, is_ours, is_heavy, before, values)
            ops, is_ours, is_heavy, before = [], False, False, values


def _can_pass(held: Held) -> bool:
    """A shape or a constant index must stay beside its readers, which need to know it as they are traced."""
    return isinstance(held, Value | Ragged) and g.known_integers(rows_of(held)) is None


def _joined(stretches: Sequence[_Stretch]) -> list[_Stretch]:
    runs = (list(run) for _, run in groupby(stretches, lambda each: each.is_ours))
    return [
        replace(
            run[0], ops=[op for x in run for op in x.ops], is_heavy=any(x.is_heavy for x in run), after=run[-1].after
        )
        for run in runs
    ]


def _as_operation(
    traced: Traced, op: OpDesc, operands: Mapping[str, Held], results: Mapping[str, Held]
) -> Operation | None:
    """None unless it does the same to rows as to sequences, and at most hands their offsets on."""
    tensors = {name: held for name, held in operands.items() if isinstance(held, Value | Ragged)}
    given = {name: held for name, held in results.items() if isinstance(held, Value | Ragged)}
    operator = OPERATORS.get(op.type)
    if (
        operator is None
        or isinstance(operator, ControlOperator)
        or len(tensors) + len(given) < len(operands) + len(results)
    ):
        return None
    ragged = {name: held.levels for name, held in tensors.items() if isinstance(held, Ragged)}
    aware = (name for slot, kinds in operator.kinds.items() if Ragged in kinds for name in op.inputs.get(slot, []))
    if (op.type != "concat" and not ragged.keys().isdisjoint(aware)) or not ragged.keys().isdisjoint(traced.flow.reads):
        return None
    if any(levels_of(held) not in ((), *ragged.values()) for held in given.values()):
        return None
    outside = {rows_of(held) for held in tensors.values()}
    reached = post_order([rows_of(held) for held in given.values()], traced.graph.sources, outside)
    if any(value is traced.first[RANDOM_STATE] or isinstance(value.op, HostCall) for value in reached):
        return None

    def ports(slots: Mapping[str, list[str]], held: Mapping[str, Tensor]) -> dict[str, list[Port]]:
        found = {slot: [_port(x, rows_of(held[x])) for x in names if x in held] for slot, names in slots.items()}
        return {slot: each for slot, each in found.items() if each}

    attributes = {name: each.value for name, each in (operator.default_attributes() | op.attrs).items()}
    return Operation(op.type, attributes, ports(op.inputs, tensors), ports(op.outputs, given), [x.op for x in reached])


def _port(name: str, held: Tensor) -> Port:
    return Port(name, rows_of(held).dtype, tuple(as_declared(rows_of(held).shape)), len(levels_of(held)))


def _written(traced: Traced, stretch: _Stretch) -> list[str]:
    blocks = Blocks(traced.flow.blocks)
    written = {name for op in stretch.ops for name in blocks.access(op).writes}
    return [name for name in stretch.after if name in written]


def _piece(trained: Trained, traced: Traced, stretch: _Stretch, also_fetched: list[str]) -> Piece:
    blocks = Blocks(traced.flow.blocks)
    accesses = list(map(blocks.access, stretch.ops))
    used = {name for each in accesses for name in (*each.reads, *(() if each.replaces else each.writes))}
    inputs = {name: held for name, held in stretch.before.items() if name in used or name in also_fetched}
    outputs = {name: stretch.after[name] for name in _written(traced, stretch)}
    outputs |= {name: traced.last[name] for name in also_fetched}

    kept, block = _kept(traced), trained.program.blocks[0]
    variables = {name: replace(var, persistable=name in kept) for name, var in block.vars.items()}
    for name, held in (outputs | inputs).items():
        if name not in kept and isinstance(held, Value | Ragged):
            _, dtype, shape, depth = _port(name, held if stretch.is_ours else rows_of(held))
            variables[name] = VarDesc(name, dtype=ELEMENT_TYPES[dtype], shape=shape, lod_level=depth)
    first = replace(block, vars=variables, ops=between_ends(inputs, stretch.ops, outputs))
    model = Trained(ProgramDesc([first, *trained.program.blocks[1:]]), trained.scope, trained.source)
    sources = {held.levels: at for at, held in enumerate(inputs.values()) if isinstance(held, Ragged)}
    offsets = [sources[x.levels] if isinstance(x, Ragged) and not stretch.is_ours else None for x in outputs.values()]
    return Piece(model, stretch.is_ours, offsets)
