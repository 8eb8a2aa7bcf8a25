"""Reading and writing at positions that a tensor gives, and finding such positions."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit, emit_all
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.tensors import SHORT, Tensor, constant
from headrace.program.desc import ELEMENT_TYPES


@converts("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = s.axis_of(axis, x.rank)
    if indices.array is not None and indices.dtype.kind == "i":
        if indices.rank == 0:
            return s.item(x, axis, int(indices.array))
        if x.known is not None and x.rank == indices.rank == 1 and 0 < indices.array.size <= SHORT:
            return s.stack([s.item(x, 0, int(index)) for index in indices.array], 0)
    indices = s.from_front(indices, s.extent(x, axis))
    if axis == 0 and x.rank == 2 and indices.rank and x.dtype.kind == "f":
        return emit("lookup_table_v2", x, indices)
    flat = s.reshape(indices, [s.volume(s.extents(indices))])
    taken = emit("index_select", x, flat, dim=axis) if axis else emit("gather", x, flat)
    sizes = s.extents(x)
    return s.reshape(taken, [*sizes[:axis], *s.extents(indices), *sizes[axis + 1 :]])


def _coordinates(sizes: Sequence[s.Extent], given: dict[int, Tensor], depth: int) -> Tensor:
    """For each place in a tensor of `sizes`, `depth` coordinates: its own, except for those that are given."""
    columns = [given[axis] if axis in given else s.positions(sizes[axis], axis, len(sizes)) for axis in range(depth)]
    return s.stack([column if axis in given else s.expand(column, sizes) for axis, column in enumerate(columns)], -1)


def _along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    require(indices.rank == x.rank, f"cannot index {x} with {indices}")
    axis = s.axis_of(axis, x.rank)
    return _coordinates(s.extents(indices), {axis: s.from_front(indices, s.extent(x, axis))}, x.rank)


def _in_full(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """Coordinates from the first axis and the front, under at least one axis."""
    depth = batch_dims + s.fixed_size(indices, -1)
    require(0 <= batch_dims < indices.rank and batch_dims < depth <= x.rank, f"cannot index {x} with {indices}")
    indices = indices if indices.rank > 1 else s.unsqueeze(indices, [0])
    columns = {
        axis: s.from_front(s.item(indices, indices.rank - 1, axis - batch_dims), s.extent(x, axis))
        for axis in range(batch_dims, depth)
    }
    return _coordinates(s.extents(indices)[:-1], columns, depth)


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return emit("gather_nd", x, _along_axis(x, indices, axis))


@converts("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    taken = emit("gather_nd", x, _in_full(x, indices, batch_dims))
    return taken if indices.rank > 1 else s.squeeze(taken, [0])


@converts("Scatter", "ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return emit("headrace_scatter_nd", x, _along_axis(x, indices, axis), updates, reduction=reduction)


@converts("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    updates = updates if indices.rank > 1 else s.unsqueeze(updates, [0])
    return emit("headrace_scatter_nd", x, _in_full(x, indices), updates, reduction=reduction)


@converts("NonZero")
def non_zero(x: Tensor) -> Tensor:
    found = s.transpose(emit("where_index", a.cast(x if x.rank else s.reshape(x, [1]), g.BOOL)), [1, 0])
    return found if x.rank else s.cut(found, 0, 0, 0)


@converts("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x = s.reshape(x, [s.volume(s.extents(x))]) if axis is None else x
    return gather(x, s.squeeze(emit("where_index", condition), [1]), axis=axis or 0)


@converts("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, count = s.axis_of(axis, indices.rank + 1), s.as_extent(depth)
    chosen = s.unsqueeze(s.from_front(a.cast(indices, g.INT64), count), [axis])
    return a.where(a.equal(chosen, s.positions(count, axis, chosen.rank)), s.item(values, 0, 1), s.item(values, 0, 0))


@converts("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    require({batch_axis, time_axis} == {0, 1}, "the batch and time must be the first two axes")
    times, ends = s.positions(s.extent(x, time_axis), time_axis, 2), s.along(lengths, batch_axis, 2)
    sources = a.where(a.less(times, ends), a.subtract(a.subtract(ends, 1), times), times)
    return emit("gather_nd", x, _coordinates(s.extents(x)[:2], {time_axis: sources}, 2))


@converts("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    require(mode in ("linear", "circular"), f"the mode must be linear or circular, got {mode!r}")
    axis = s.axis_of(axis, cache.rank)
    sizes = s.extents(update)[: axis + 1]
    places = s.positions(sizes[axis], axis, axis + 1)
    places = a.add(places, s.along(starts, 0, axis + 1)) if starts else places
    places = a.remainder(places, s.extent(cache, axis)) if mode == "circular" else places
    return emit("headrace_scatter_nd", cache, _coordinates(sizes, {axis: s.expand(places, sizes)}, axis + 1), update)


@converts("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    require(axis is None or x.rank == 1, "an axis is not supported, except of a vector")
    x = s.reshape(x, [s.volume(s.extents(x))])
    values, inverse, counts = emit_all("unique_with_counts", x, dtype=ELEMENT_TYPES[g.INT64])
    places, beyond = s.positions(s.extent(x, 0)), s.full(s.extents(values), constant(s.FAR, g.INT64))
    firsts = scatter_elements(beyond, inverse, places, reduction="min")
    if not sorted:
        return values, firsts, inverse, counts
    values, order = emit_all("argsort", values)
    ranks = emit_all("argsort", order)[1]
    return values, gather(firsts, order), gather(ranks, inverse), gather(counts, order)
