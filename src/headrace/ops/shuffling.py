"""Random crops and orders. Their numbers depend only on a seed variable, which they advance."""

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.random import Key, fold_in, make_key, random_bits
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats
from headrace.sizes import product

_SEED = exactly([7], "int64")


def _advanced(seed: Value) -> tuple[Key, Value]:
    """The key for this step, and the next seed. Steps count in the high bits, so near seeds give unrelated series."""
    g.require(seed.dtype == g.INT64 and g.sizes_equal(seed.size, 1), f"the seed must be one int64, got {seed}")
    return make_key(g.reshape(seed, ())), g.reshape(seed, [1]) + 2**32


@operator(
    "X Seed -> Out SeedOut",
    ignores="startup_seed",
    lod_from="",
    samples=[Sample(floats(3, 2, 5, 6), _SEED, shape=[2, 3, 4]).random()],
    rejects=[
        (Sample(floats(3, 5, 6), _SEED, shape=[6, 4]), "cannot crop"),
        (Sample(floats(3, 5, 6), floats(1), shape=[4]), "one int64"),
    ],
)
def random_crop(x: Value, seed: Value, *, shape: Ints) -> tuple[Value, Value]:
    """Crops the last axes to `shape`, at another place for each position on the others."""
    leading = x.rank - len(shape)
    fits = leading >= 0 and min(shape, default=0) > 0 and all(map(g.size_at_least, x.shape[leading:], shape))
    g.require(fits, f"cannot crop {x} to {list(shape)}")
    key, following = _advanced(seed)
    for axis, size in enumerate(shape, leading):
        if x.shape[axis] != size:
            bits = g.cast(random_bits(fold_in(key, axis - leading), x.shape[:leading] + (1,) * len(shape)), g.INT64)
            starts = g.fmod(bits, x.shape[axis] - size + 1)
            x = g.gather(x, starts + g.along_axis(g.iota([size], 0), axis, x.rank), axis)
    return x, following


def _as_rows(x: Value) -> Value:
    g.require(x.rank > 0, f"needs rows to shuffle, got {x}")
    return g.reshape(x, (product(x.shape[:-1]), x.shape[-1]))


@operator(
    "X Seed -> Out ShuffleIdx SeedOut",
    gradient="Out@GRAD ShuffleIdx -> X@GRAD",
    ignores="startup_seed",
    samples=[Sample(floats(5, 3), _SEED).random(), Sample(floats(2, 3, 2), _SEED).random()],
    rejects=[(Sample(floats(5, 3), exactly([1, 2], "int64")), "one int64")],
)
def shuffle_batch(x: Value, seed: Value) -> tuple[Value, Value, Value]:
    """Shuffles over all axes but the last. ShuffleIdx says where each row went."""
    rows, (key, following) = _as_rows(x), _advanced(seed)
    count = rows.shape[0]
    order = g.arg_top(g.cast(random_bits(key, [count]), g.INT64), count)
    return g.reshape(g.take_rows(rows, order), x.shape), g.scatter_rows(g.iota([count], 0), order, count), following


@shuffle_batch.gradient
def _shuffle_batch_grad(d_out: Value, destinations: Value) -> Value:
    return g.reshape(g.take_rows(_as_rows(d_out), destinations), d_out.shape)
