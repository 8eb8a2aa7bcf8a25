"""Products and comparisons of two tensors, example by example."""

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.activations import relu
from headrace.ops.attributes import Ints
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.images import channels_first
from headrace.ops.linear import mul
from headrace.ops.retracing import gradients_through
from headrace.ops.samples import Sample, floats
from headrace.sizes import product


@operator(
    "X Y Weight Bias? -> Out",
    gradient="Out@GRAD Weight X Y -> Bias@GRAD Weight@GRAD X@GRAD Y@GRAD",
    samples=[
        Sample(floats(5, 3), floats(5, 4), floats(2, 3, 4), floats(1, 2)),
        Sample(floats(2, 3), floats(2, 1), floats(4, 3, 1)),
    ],
    rejects=[(Sample(floats(5, 3), floats(5, 4), floats(2, 4, 3)), "Weight must have the shape [2, 3, 4]")],
)
def bilinear_tensor_product(x: Value, y: Value, weight: Value, bias: Value | None = None) -> Value:
    """`x @ weight[k] @ y` for each k."""
    y = shaped(y, "Y", matrix_size(x, "X", 0), matrix_size(y, "Y", 1))
    weight = shaped(weight, "Weight", *weight.shape[:1], x.shape[1], y.shape[1])
    out = g.reduce_sum(g.contract("ni,kij->nkj", x, weight) * g.reshape(y, (y.shape[0], 1, y.shape[1])), [2])
    return out if bias is None else out + shaped(bias, "Bias", 1, weight.shape[0])


@bilinear_tensor_product.gradient
def _bilinear_tensor_product_grad(d_out: Value, weight: Value, x: Value, y: Value) -> tuple[Value, ...]:
    d_x, d_y, d_weight = gradients_through(bilinear_tensor_product, d_out, x, y, weight)
    return g.reduce_sum(d_out, [0], keep=True), d_weight, d_x, d_y


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD Y@GRAD",
    samples=[Sample(floats(2, 3, 4, 2), floats(2, 5, 4, 2))],
    rejects=[(Sample(floats(2, 3, 4, 2), floats(2, 5, 4, 3)), "2 is not 3")],
)
def fsp(x: Value, y: Value) -> Value:
    """The mean product of each channel of `x` with each of `y`."""
    return g.contract("nahw,nbhw->nab", channels_first(x, "NCHW"), channels_first(y, "NCHW")) / product(x.shape[2:])


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD Y@GRAD",
    samples=[Sample(floats(2, 6), floats(2, 3)), Sample(floats(3, 5), floats(3, 5))],
    rejects=[(Sample(floats(2, 6), floats(2, 4)), "an odd number")],
)
def conv_shift(x: Value, y: Value) -> Value:
    """The circular correlation of each row of `x` with that of `y`, which is centred."""
    width, taps = matrix_size(x, "X", 1), g.fixed(matrix_size(y, "Y", 1))
    g.require(taps % 2 == 1 and g.size_at_least(width, taps), f"{y} needs an odd number of columns, at most {width}")
    reach = taps // 2
    ring = g.concat([g.slice_axis(x, 1, width - reach, reach), x, g.slice_axis(x, 1, 0, reach)], 1)
    weights = g.reshape(shaped(y, "Y", x.shape[0], taps), (x.shape[0], 1, taps))
    return g.reduce_sum(g.unfold(ring, g.Window((taps,), (1,), (1,))) * weights, [2])


@operator(
    "X Y -> sub_result Out",
    gradient="Out@GRAD X Y sub_result -> X@GRAD Y@GRAD",
    lod_from="X -> Out",
    samples=[Sample(floats(4, 3), floats(4, 3)), Sample(floats(3, 2, 2), floats(1, 2, 2))],
    rejects=[(Sample(floats(4, 3), floats(2, 3)), "cannot compare")],
)
def squared_l2_distance(x: Value, y: Value) -> tuple[Value, Value]:
    """From each row of `x` to the same row of `y`, or its only one."""
    fits = x.rank > 1 and g.shapes_equal(x.shape[1:], y.shape[1:])
    fits = fits and (y.shape[0] == 1 or g.sizes_equal(y.shape[0], x.shape[0]) or g.sizes_equal(y.shape[0], 1))
    g.require(fits, f"cannot compare the rows of {x} and {y}")
    difference = g.reshape(x - y, (x.shape[0], product(x.shape[1:])))
    return difference, g.reduce_sum(difference * difference, [1], keep=True)


@operator(
    "Input W Bias? -> Out",
    ignores="@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ Scale_weights",
    samples=[
        Sample(floats(4, 3, 2), floats(6, 5), floats(5), activation_type="relu"),
        Sample(floats(4, 3, 2), floats(2, 5), floats(1, 5), in_num_col_dims=2),
        Sample(floats(4, 3), floats(3, 5)),
    ],
    rejects=[(Sample(floats(4, 3), floats(3, 5), activation_type="tanh"), "relu or none")],
)
def fc(x: Value, weights: Value, bias: Value | None, *, in_num_col_dims: int = 1, activation_type: str = "") -> Value:
    """What Fluid's predictor makes of mul, elementwise_add and relu."""
    g.require(activation_type in ("", "relu"), f"the activation must be relu or none, got {activation_type!r}")
    out = mul(x, weights, x_num_col_dims=in_num_col_dims)
    out = out if bias is None else out + g.reshape(bias, [matrix_size(weights, "W", 1)])
    activated: Value = relu(out) if activation_type else out
    return activated


def _match_greedily(item: int, order: Array, chosen: Array, rows_taken: Array, columns_taken: Array) -> None:
    width = columns_taken.shape[1]
    for rank in range(order.shape[1]):
        place = order[item, rank]
        row, column = place // width, place % width
        if rows_taken[item, row] + columns_taken[item, column] == 0:
            chosen[item, place] = 1
            rows_taken[item, row] = 1
            columns_taken[item, column] = 1


@operator(
    "X -> Out",
    samples=[Sample(floats(2, 3, 4, 5), axis=axis, indexes=[2, 0][: 4 - axis]) for axis in (1, 2, 3)],
    rejects=[
        (Sample(floats(2, 3, 4, 5), axis=0, indexes=[0]), "1, 2 or 3"),
        (Sample(floats(2, 3, 4, 5), axis=1, indexes=[3]), "from 0 to 2"),
    ],
)
def similarity_focus(x: Value, *, axis: int, indexes: Ints) -> Value:
    """In each matrix at `indexes` on `axis`, marks the largest elements that share no row or column."""
    g.require(axis in (1, 2, 3), f"axis must be 1, 2 or 3, got {axis}")
    stacked = g.move_axis(channels_first(x, "NCHW"), axis, 1)
    batch, depth, height, width = stacked.shape
    fits = len(indexes) > 0 and min(indexes) >= 0 and g.size_at_least(depth - 1, max(indexes))
    g.require(fits, f"needs indexes from 0 to {depth - 1}, got {list(indexes)}")
    matrices, count = g.concat([g.slice_axis(stacked, 1, index, 1) for index in indexes], 1), batch * len(indexes)
    order = g.arg_top(g.reshape(matrices, (count, height * width)), height * width)
    outputs = [((count, size), g.INT32) for size in (height * width, height, width)]
    chosen = g.routine(_match_greedily, [order], outputs, items=count, work=8 * order.size)[0]
    anywhere = g.cast(g.reduce_max(g.reshape(chosen, matrices.shape), [1], keep=True), x.dtype)
    return g.move_axis(g.broadcast(anywhere, stacked.shape), 1, axis)
