"""Sorting, choosing elements by position, and mapping ids."""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.positions import where
from headrace.fluid.layers.shapes import slice
from headrace.fluid.layers.size_inputs import Integers
from headrace.fluid.layers.tensor import zeros

__all__ = [
    *("argsort", "hash", "index_sample", "index_select", "multiplex", "nonzero", "scatter_nd", "scatter_nd_add"),
    *("shard_index", "unique", "unique_with_counts"),
]


def argsort(
    input: Variable, axis: int = -1, descending: bool = False, name: str | None = None
) -> tuple[Variable, Variable]:
    """`input` sorted along `axis`, and the positions that its elements came from. Both have `stop_gradient` set.

    Unlike Fluid, which leaves the order of ties and of NaN to chance, it keeps ties in order and counts NaN as largest.
    """
    helper = LayerHelper("argsort", name=name)
    values, indices = helper.emit("argsort", {"X": input}, ["Out", "Indices"], axis=axis, descending=descending)
    return without_gradient(values), without_gradient(indices)


def unique(x: Variable, dtype: DTypeSpec = "int32") -> tuple[Variable, Variable]:
    """The distinct elements of a vector in order of appearance, and as `dtype` the place among them of each element."""
    out, index = LayerHelper("unique").emit(
        "unique", {"X": x}, ["Out", "Index"], dtype=convert_np_dtype_to_dtype_(dtype)
    )
    return out, index


def unique_with_counts(x: Variable, dtype: DTypeSpec = "int32") -> tuple[Variable, Variable, Variable]:
    """What `unique` gives, and how often each distinct element occurs."""
    helper, slots = LayerHelper("unique_with_counts"), ["Out", "Index", "Count"]
    out, index, count = helper.emit("unique_with_counts", {"X": x}, slots, dtype=convert_np_dtype_to_dtype_(dtype))
    return out, index, count


def nonzero(input: Variable, as_tuple: bool = False) -> Variable | tuple[Variable, ...]:
    """A row of coordinates for each element that is not 0; or with `as_tuple`, each column of those.

    Unlike Fluid, which cuts along the wrong axis beyond two, it gives the columns for any number of axes.
    """
    rows = where(input)
    if not as_tuple:
        return rows
    rank = len(input.shape)
    return (rows,) if rank == 1 else tuple(slice(rows, [1], [axis], [axis + 1]) for axis in range(rank))


def index_select(input: Variable, index: Variable, dim: int = 0) -> Variable:
    """The parts of `input` at the positions `index` on the axis `dim`."""
    return LayerHelper("index_select").emit("index_select", {"X": input, "Index": index}, dim=dim)


def index_sample(x: Variable, index: Variable) -> Variable:
    """From each row of a matrix, the elements that the same row of `index` names."""
    return LayerHelper("index_sample").emit("index_sample", {"X": x, "Index": index})


def multiplex(inputs: Sequence[Variable], index: Variable) -> Variable:
    """Row `i` of the result is row `i` of `inputs[index[i]]`."""
    return LayerHelper("multiplex").emit("multiplex", {"X": inputs, "Ids": index})


def scatter_nd_add(ref: Variable, index: Variable, updates: Variable, name: str | None = None) -> Variable:
    """`ref` plus each of `updates`, at the place from which `gather_nd` would take it."""
    return LayerHelper("scatter_nd_add", name=name).emit(
        "scatter_nd_add", {"X": ref, "Index": index, "Updates": updates}
    )


def scatter_nd(index: Variable, updates: Variable, shape: Integers, name: str | None = None) -> Variable:
    """`scatter_nd_add` into zeros of that shape."""
    if not isinstance(updates, Variable):
        raise TypeError(f"{user_line()}: scatter_nd takes a Variable as updates, got {type(updates).__name__}")
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates, name)


def hash(input: Variable, hash_size: int, num_hash: int = 1, name: str | None = None) -> Variable:
    """Replace the last axis, of ids, by `[num_hash, 1]` buckets: its XXH64 under each seed, modulo `hash_size`.

    Unlike Fluid 1.8.5, where a faulty check makes every call raise, it works. It gives what Fluid's operator does.
    """
    return without_gradient(
        LayerHelper("hash", name=name).emit("hash", {"X": input}, num_hash=num_hash, mod_by=hash_size)
    )


def shard_index(input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Variable:
    """With `index_num` ids cut into `nshards` runs: each id's place in the run `shard_id`, or else `ignore_value`."""
    attrs = {"index_num": index_num, "nshards": nshards, "shard_id": shard_id, "ignore_value": ignore_value}
    return LayerHelper("shard_index").emit("shard_index", {"X": input}, "Out", into=None, **attrs)
