"""Proving, from a traced graph, that what a model computes for one request does not depend on the others in its batch.

A value is *own* if it depends on the requests, or on how many there are. Each such value must have exactly one axis
along which the requests' parts lie end to end, and each primitive must carry that axis through untouched. Operators on
sequences move rows about by their offsets, which this cannot follow, so those that keep sequences apart are listed.
"""

from collections.abc import Iterable, Mapping

from headrace.errors import Origin
from headrace.graph import Value, ordering, sorting
from headrace.graph.autodiff import Alias, Differentiated
from headrace.graph.closed import Graph
from headrace.graph.core import Result
from headrace.graph.elementwise import Cast, Elementwise, StopGradient
from headrace.graph.host import HostCall
from headrace.graph.indexing import Check, Gather, Scatter
from headrace.graph.loops import Loop
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.routines import Routine
from headrace.graph.scans import Scan
from headrace.graph.sources import Input
from headrace.graph.views import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from headrace.graph.windows import Fold, Unfold
from headrace.sizes import Size, Symbol, product, substitute, symbols_of, total

TABLE_LOOKUP = "a look-up in a growing table"

_RANKING = ("lod_rank_table", "lod_tensor_to_array", "reorder_lod_tensor_by_rank")
_TIME_MAJOR = ("cudnn_lstm", "headrace_padded_rnn")
_KEEP_SEQUENCES_APART = {
    *(*_RANKING, "array_to_lod_tensor", "shrink_rnn_memory", "while", *_TIME_MAJOR, "gru", "lstm", "lstmp"),
    *("crf_decoding", "row_conv", "im2sequence", "add_position_encoding", "fused_embedding_seq_pool", TABLE_LOOKUP),
    *(f"sequence_{name}" for name in ("pool", "softmax", "conv", "enumerate", "reverse", "erase", "slice")),
    *(f"sequence_{name}" for name in ("expand", "expand_as", "concat", "reshape", "pad", "unpad")),
}
_KEEP_ANY_AXIS_OF_THE_SAME_SIZE = (
    *(Elementwise, Cast, Check, StopGradient, Alias, Differentiated),
    *(Transpose, Broadcast, Pad, Concat, Unfold, Fold, Reduce, Contract),
)
_ROW_BY_ROW = (ordering.__name__, sorting.__name__)


class Mixes(Exception):
    """Says why requests cannot share a batch."""


class Independence:
    """Raises Mixes unless it can be proved."""

    def __init__(self, graph: Graph, fed: Iterable[Value], batch: Iterable[Symbol], ops: Mapping[Origin, str]) -> None:
        """`batch` are the sizes that add up when requests are joined, and `ops` has the type of each operator."""
        self._ops, self._batch, self._own = ops, set(batch), set(fed)
        self._unranked = set(self._own)
        """What holds the requests' data in the order of their arrival, and not that of a DynamicRNN."""
        self._repeats: dict[Value, Size | None] = {}
        """How many times its axis runs through the batch, if not once. None for a value that is the same all along."""
        self._follow(graph)

    def is_own(self, value: Value) -> bool:
        return value in self._own

    def axis_of_output(self, value: Value) -> int:
        if self._repeats.get(value) not in (None, 1):
            raise self._blame(value)
        return self._axis(value, value)

    def unit_of(self, size: Size) -> Size | None:
        """The batch size of which this is a multiple. The rows of joined sequences are a sum of them."""
        if len(symbols := symbols_of(size) & self._batch) != 1:
            return size if symbols and size == total(symbols) else None
        [symbol] = symbols
        return symbol if size == substitute(size, {symbol: 1}) * symbol else None

    def _follow(self, graph: Graph) -> None:
        for value in graph.values:
            own = [each for each in value.inputs if each in self._own]
            if own or not self._batch.isdisjoint(symbols_of(*value.shape) | value.op.symbols):
                self._own.add(value)
                self._check(value, own)
            elif isinstance(value.op, HostCall) and self._type(value) != TABLE_LOOKUP:
                raise Mixes(f"{self._type(value)} runs once for each call")
            if value in self._own:
                self._batch.update(symbol for symbol, measure in graph.measures.items() if measure is value)

    def _check(self, value: Value, own: list[Value]) -> None:
        op, kind = value.op, self._type(value)
        if kind == "array_to_lod_tensor" or (kind not in _RANKING and not self._unranked.isdisjoint(own)):
            self._unranked.add(value)
        if isinstance(op, Input):
            return
        if isinstance(op, Loop):
            raise Mixes(f"{kind} decides for the whole batch what runs")
        if isinstance(op, Scan) and (kind == "while" or kind not in _KEEP_SEQUENCES_APART):
            self._check_scan(value, op, own)
        elif kind in _KEEP_SEQUENCES_APART:
            for operand in (each for each in own if each.site.origin != value.site.origin and not _is_index(each)):
                axis = int(kind in _TIME_MAJOR and operand.rank == 3)
                if self._axis(operand, value) != axis or self._repeats_of([operand], value) != 1:
                    raise self._blame(value)
        elif isinstance(op, Reshape):
            self._check_reshape(value)
        elif isinstance(op, Broadcast) and not own:
            self._repeats[value] = None
        elif isinstance(op, Result):
            self._repeats[value] = self._repeats.get(value.inputs[0], 1)
        elif own and self._keeps_parts(value, own):
            is_uniform = all(self._repeats.get(each, 1) is None for each in own)
            self._repeats[value] = None if is_uniform else self._repeats_of(own, value)
        else:
            raise self._blame(value)

    def _keeps_parts(self, value: Value, own: list[Value]) -> bool:
        op, axes = value.op, [self._axis(each, value) for each in own]
        sizes = {each.shape[axis] for each, axis in zip(own, axes)}
        if isinstance(op, Routine):
            return op.function.__module__ in _ROW_BY_ROW and not any(axes) and sizes == {op.items}
        axis = self._axis(value, value)
        if sizes != {value.shape[axis]}:
            return False
        if isinstance(op, Slice):
            return op.steps[axis] == 1 and self._batch.isdisjoint(symbols_of(*op.starts))
        if isinstance(op, Gather):
            return axis != op.axis or value.inputs[0] not in own
        return axis != op.axis if isinstance(op, Scatter) else isinstance(op, _KEEP_ANY_AXIS_OF_THE_SAME_SIZE)

    def _check_reshape(self, value: Value) -> None:
        [x] = value.inputs
        old, new = self._axis(x, value), self._axis(value, value)
        if self.unit_of(x.shape[old]) != self.unit_of(value.shape[new]):
            raise self._blame(value)
        before, outside = product(x.shape[:old]) * self._repeats_of([x], value), product(value.shape[:new])
        within = before // outside if outside != 0 else 0
        per_item = substitute(value.shape[new], dict.fromkeys(self._batch, 1))
        if within == 0 or within * outside != before or per_item // within * within != per_item:
            raise self._blame(value)
        self._repeats[value] = within

    def _check_scan(self, value: Value, op: Scan, own: list[Value]) -> None:
        """Its body is followed as any graph is."""
        if op.schedule.rows is None:
            is_apart = self._batch.isdisjoint(op.schedule.symbols)
        else:
            is_apart = self._type(value) == "while" and self._unranked.isdisjoint(own)
            self._batch.add(op.schedule.rows)
        if not is_apart or self._repeats_of(own, value) != 1:
            raise self._blame(value)
        self._own.update(inner for inner, outer in zip(op.body.inputs, value.inputs[1:]) if outer in self._own)
        self._follow(op.body)
        for output in filter(self.is_own, op.body.outputs[: len(op.body.outputs) - op.saved]):
            self.axis_of_output(output)

    def _repeats_of(self, operands: list[Value], user: Value) -> Size:
        found = {repeats for each in operands if (repeats := self._repeats.get(each, 1)) is not None} or {1}
        if len(found) > 1:
            raise self._blame(user)
        return found.pop()

    def _axis(self, value: Value, user: Value) -> int:
        axes = [axis for axis, size in enumerate(value.shape) if not self._batch.isdisjoint(symbols_of(size))]
        if len(axes) != 1 or self.unit_of(value.shape[axes[0]]) is None:
            raise self._blame(value if self._type(value) in _KEEP_SEQUENCES_APART else user)
        return axes[0]

    def _type(self, value: Value) -> str:
        return self._ops.get(value.site.origin, "the model")

    def _blame(self, value: Value) -> Mixes:
        return Mixes(f"{self._type(value)} may work across the batch")


def _is_index(value: Value) -> bool:
    """Such as offsets, which one operator on sequences hands to the next."""
    return value.rank <= 1 and value.dtype.kind == "i"
