"""Normalisation within each example."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.images import channel_axis
from headrace.ops.samples import Sample, floats
from headrace.sizes import product


@operator(
    "X Scale? Bias? -> Y Mean Variance",
    gradient="Bias? Mean Scale? Variance X Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD",
    samples=[
        Sample(floats(2, 3, 5, high=3), floats(5), floats(5), begin_norm_axis=2),
        Sample(floats(3, 2, 3), floats(6), epsilon=1e-3),
        Sample(floats(3, 4), None, floats(4)),
        Sample(floats(3, 4)),
    ],
    rejects=[(Sample(floats(3, 4), begin_norm_axis=2), "begin_norm_axis"), (Sample(floats(3, 4), floats(3)), "4 in")],
)
def layer_norm(
    x: Value, scale: Value | None, bias: Value | None, *, epsilon: float = 1e-5, begin_norm_axis: int = 1
) -> tuple[Value, Value, Value]:
    """Standardises over the axes from `begin_norm_axis` on. The scale, bias and statistics are all flat."""
    g.require(0 < begin_norm_axis < x.rank, f"begin_norm_axis must be from 1 to {x.rank - 1}, got {begin_norm_axis}")
    outer, inner = x.shape[:begin_norm_axis], x.shape[begin_norm_axis:]
    share = 1 / g.as_value(product(inner), x.dtype)

    def row_means(values: Value) -> Value:
        return g.reshape(g.reduce_sum(values, range(begin_norm_axis, x.rank)), [product(outer)]) * share

    def by_row(vector: Value) -> Value:
        return g.along_axis(g.reshape(vector, outer), 0, x.rank)

    def by_column(vector: Value) -> Value:
        fits = g.shapes_equal(vector.shape, (product(inner),))
        g.require(fits, f"there are {product(inner)} in each row of {x}, but the scale or bias is {vector}")
        return g.reshape(vector, inner)

    mean = row_means(x)
    centred = x - by_row(mean)
    variance = row_means(centred * centred)
    y = centred * by_row(1 / g.sqrt(variance + epsilon))
    y = y if scale is None else y * by_column(scale)
    return y if bias is None else y + by_column(bias), mean, variance


@operator(
    "X -> Out MidOut",
    gradient="MidOut Out Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(2, 7, 2, 3), alpha=0.5),
        Sample(floats(1, 2, 3, 4), n=3, k=1, alpha=2, beta=0.4, data_format="NHWC"),
    ],
    rejects=[(Sample(floats(2, 7, 2, 3), n=4), "positive and odd"), (Sample(floats(2, 7, 2)), "4 axes")],
)
def lrn(
    x: Value, *, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, data_format: str = "AnyLayout"
) -> tuple[Value, Value]:
    """Divides by `(k + alpha * s) ** beta`, where `s` sums the squares of the `n` nearest channels."""
    g.require(x.rank == 4, f"needs a batch of images with 4 axes, got {x}")
    g.require(n > 0 and n % 2 == 1, f"n must be positive and odd, got {n}")
    axis = channel_axis(x, data_format)
    neighbours = g.unfold(g.move_axis(x * x, axis, -1), g.Window((n,), (1,), (1,)), [(n // 2, n // 2)])
    base = k + alpha * g.move_axis(g.reduce_sum(neighbours, [-1]), -1, axis)
    return x * g.power(base, -beta), base


@operator(
    "X -> Norm Out",
    gradient="Norm Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(2, 3, 4), axis=1), Sample(floats(3, 4), axis=-1, epsilon=0.5)],
    rejects=[(Sample(floats(3, 4), axis=2), "has no axis 2")],
)
def norm(x: Value, *, axis: int, epsilon: float = 1e-10) -> tuple[Value, Value]:
    """The Euclidean length along `axis`, with `epsilon` under the root, and `x` divided by it."""
    length = g.sqrt(g.reduce_sum(x * x, [axis], keep=True) + epsilon)
    return length, x * (1 / length)
