"""What tracing a model for any batch shows: the true types of its outputs, and whether requests can be joined."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from headrace.execution.dataflow import RANDOM_STATE, analyse
from headrace.execution.trace import trace
from headrace.graph import INT64, Value
from headrace.graph.core import DType
from headrace.inference import Port, Trained
from headrace.ops.lowering import as_declared
from headrace.serving.independence import TABLE_LOOKUP, Independence, Mixes
from headrace.serving.joining import Cut, Joining
from headrace.serving.samples import Guess
from headrace.serving.signature import flattened
from headrace.sizes import Shape, Size, Symbol, bounds_of, smallest, substitute, symbols_of

_UNLIKELY_COUNTS = (37, 41, 43, 47, 53, 59, 61, 67)
"""For the sequences of each level and then the rows, so that none is by chance a size of the model's own."""
_LARGEST_COUNT = 2**30


class Survey:
    """Raises ProgramError if the model does not take inputs as they are guessed."""

    def __init__(self, trained: Trained, guess: Guess) -> None:
        self._inputs, self._outputs = trained.inputs, trained.outputs
        blocks, names = trained.program.blocks, [port.name for port in self._inputs]
        flow = analyse(blocks[0], names, [port.name for port in self._outputs], blocks[1:]).with_own_origins()
        example: dict[Symbol, int] = {}
        numbers = count()
        self._example, self._counts = example, set[Symbol]()

        def varying(size: int) -> Symbol:
            example[symbol := Symbol(f"n{next(numbers)}")] = size
            return symbol

        def counted(level: int, depth: int) -> Symbol:
            level = depth - level if guess.has_single_rows else level
            self._counts.add(symbol := varying(_UNLIKELY_COUNTS[min(level, len(_UNLIKELY_COUNTS) - 1)]))
            return symbol

        types: list[tuple[DType, Shape]] = []
        flat = flattened(self._inputs)
        for port in self._inputs:
            sizes, depth = enumerate(flat[port.name].shape), port.lod_level
            shape = (n if n >= 0 else varying(guess.width) if axis else counted(depth, depth) for axis, n in sizes)
            types.append((port.dtype, tuple(shape)))
        levels = [(port.name, port.lod_level) for port in self._inputs if port.lod_level]
        offsets: list[Size] = [counted(level, depth) + 1 for _, depth in levels for level in range(depth)]
        for name in flow.reads:
            tensor = trained.scope.find(name)
            array = np.zeros(2, INT64) if tensor is None or tensor.storage is None else tensor.storage.array
            types.append((array.dtype, array.shape))
            if tensor is not None and tensor.offsets:
                levels.append((name, len(tensor.offsets)))
                offsets += map(len, tensor.offsets)
        self._flow = replace(flow, levels=tuple(levels))
        traced = trace(self._flow, [*types, *((INT64, (size,)) for size in offsets)], example)
        self._guards = traced.guards
        self._graph, self._results = traced.graph, dict(zip(traced.labels, traced.graph.outputs))

    def outputs(self) -> list[Port]:
        """Declarations are only hints, and often lack a level of sequences."""
        tensors = (self._results[at, -1] for at in range(len(self._outputs)))
        return [
            Port(port.name, tensor.dtype, tuple(as_declared(tensor.shape)), len(self._levels(at)))
            for at, (port, tensor) in enumerate(zip(self._outputs, tensors))
        ]

    def joining(self) -> Joining:
        """Raises Mixes if requests must run one at a time."""
        given = dict(zip(self._flow.inputs, self._graph.inputs))
        offsets = iter(self._graph.inputs[len(self._flow.feeds + self._flow.reads) :])
        fed: list[Value] = []
        counts: list[Size] = []
        for port in self._inputs:
            levels = [next(offsets) for _ in range(port.lod_level)]
            sizes = [*(level.shape[0] - 1 for level in levels), (*given[port.name].shape, 1)[0]]
            if not all(isinstance(size, Symbol) for size in sizes):
                raise Mixes(f"the first size of {port.name} is not free to vary")
            fed += [given[port.name], *levels]
            counts += sizes
        batch = [size for size in counts if isinstance(size, Symbol)]
        if not batch:
            raise Mixes("it has no inputs")
        if any(size in batch for value in fed for size in value.shape[1:]):
            raise Mixes("the batch size is another size of an input too")
        self._require_no_state(given)
        self._require_no_threshold()
        tables = {var.name for var in self._flow.tables}
        ops = {op.origin: op.type for op in self._flow.all_ops}
        lookups = (op for op in self._flow.all_ops if not tables.isdisjoint(op.inputs.get("W", ())))
        proof = Independence(self._graph, fed, batch, ops | {op.origin: TABLE_LOOKUP for op in lookups})
        cuts = [self._cut(at, proof, batch) for at in range(len(self._outputs))]
        return Joining([batch.index(size) for size in batch], cuts)

    def _require_no_state(self, given: dict[str, Value]) -> None:
        for name in self._flow.reads:
            if name == RANDOM_STATE:
                fetched = [value for (place, _), value in self._results.items() if place != name]
                if given[name] in replace(self._graph, outputs=fetched).values:
                    raise Mixes("it draws random numbers")
            elif self._results.get((name, -1), given[name]) is not given[name]:
                raise Mixes(f"each call changes {name}")

    def _require_no_threshold(self) -> None:
        """The graph holds only within its guards, so they must hold for any batch. A size of 1 is left to the trial."""
        any_count = smallest(Symbol("count"), _LARGEST_COUNT) + 2
        for guard in self._guards:
            for example in {self._example[symbol] for symbol in symbols_of(guard) & self._counts}:
                alike = {symbol: any_count for symbol in self._counts if self._example[symbol] == example}
                if bounds_of(substitute(guard, {**self._example, **alike}))[0] < 0:
                    raise Mixes("what it computes depends on the size of the batch")

    def _cut(self, at: int, proof: Independence, batch: Sequence[Symbol]) -> Cut | None:
        tensor, levels = self._results[at, -1], self._levels(at)
        if not any(map(proof.is_own, [tensor, *levels])):
            return None
        axis = proof.axis_of_output(tensor)
        unit = proof.unit_of(levels[0].shape[0] - 1 if levels else tensor.shape[axis])
        if unit not in batch or (levels and axis):
            raise Mixes(f"nothing tells which rows of {self._outputs[at].name} are whose")
        return Cut(batch.index(unit), axis, tensor.rank)

    def _levels(self, at: int) -> list[Value]:
        return [value for (place, level), value in self._results.items() if place == at and level >= 0]
