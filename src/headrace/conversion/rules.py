"""For each type of operator, the calls of `fluid.layers` that compute it."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from headrace import fluid
from headrace.conversion.calls import Call, IsTest, Item, NameOf, Node, layers
from headrace.conversion.operands import Operation, SizeOf, as_sizes, measured, plain
from headrace.graph import require
from headrace.ops.registry import OPERATORS
from headrace.program.desc import NUMPY_TYPES, VarType

Rule = Callable[[Operation], Node | Sequence[Node | None]]
"""It gives the operator's first outputs, in order."""

RULES: dict[str, Rule] = {}

_MOST_EPSILON = 0.001


def rule(op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types.split(), function))
        return function

    return register


def call(function: str, *args: Any, **keywords: Any) -> Call:
    """Without the keywords that say what the layer assumes."""
    parameters = inspect.signature(getattr(fluid.layers, function)).parameters
    usual = {name: each.default for name, each in parameters.items()}
    return Call(args, {name: each for name, each in keywords.items() if each != usual.get(name)}, function=function)


def _direct(op_types: str, keywords: str = "", function: str = "", inputs: int = 1) -> None:
    """The first inputs are the arguments. A keyword is an attribute, or is written `keyword=attribute`."""
    attributes = {each.partition("=")[0]: each.rpartition("=")[2] for each in keywords.split()}

    @rule(op_types)
    def convert(op: Operation) -> Node:
        args = [op.variable(slot.name) for slot in OPERATORS[op.op.type].inputs[:inputs]]
        return call(function or op.op.type, *args, **{keyword: op[name] for keyword, name in attributes.items()})


_direct("abs ceil cos exp floor log reciprocal relu round rsqrt sigmoid sign sin softplus softsign sqrt square tanh")
_direct("elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_pow", "axis", inputs=2)
_direct("elementwise_max elementwise_min elementwise_mod elementwise_floordiv", "axis", inputs=2)
_direct("index_sample gather_nd", inputs=2)
_direct("scatter_nd_add", inputs=3)
_direct("elu leaky_relu", "alpha")
_direct("softmax reverse", "axis")
_direct("clip", "min max")
_direct("cumsum", "axis exclusive reverse")
_direct("expand", "expand_times")
_direct("fill_any_like", "fill_value=value", "full_like")
_direct("flatten2", "axis", "flatten")
_direct("gather", "overwrite", inputs=2)
_direct("lrn", "n k alpha beta")
_direct("matmul", "transpose_x=transpose_X transpose_y=transpose_Y alpha", inputs=2)
_direct("pad", "paddings pad_value")
_direct("pad2d", "paddings mode pad_value")
_direct("pow", "factor")
_direct("relu6", "threshold")
_direct("scale", "scale bias bias_after_scale")
_direct("shuffle_channel", "group")
_direct("sigmoid_cross_entropy_with_logits", "ignore_index normalize", inputs=2)
_direct("slice", "axes starts ends")
_direct("squeeze2", "axes", "squeeze")
_direct("transpose2", "perm=axis", "transpose")
_direct("unsqueeze2", "axes", "unsqueeze")
_direct("where_index", function="where")


def _items(whole: Call, count: int) -> list[Node]:
    return [Item([whole], index=index, count=count) for index in range(count)]


def _short(sizes: Sequence[int]) -> int | list[int]:
    return sizes[0] if len(set(sizes)) == 1 else list(sizes)


@rule("conv2d conv3d conv2d_transpose conv3d_transpose")
def convolution(op: Operation) -> Node:
    filters = op.parameter("Filter", "weights")
    outer, inner, *kernel = filters.values.shape
    return call(
        op.op.type,
        op.variable("Input"),
        num_filters=inner * op["groups"] if op.op.type.endswith("_transpose") else outer,
        filter_size=_short(kernel),
        stride=_short(op["strides"]),
        padding=_short(op["paddings"]),
        dilation=_short(op["dilations"]),
        groups=op["groups"] if op["groups"] > 1 else None,
        param_attr=filters,
        bias_attr=False,
    )


@rule("pool2d")
def pooling(op: Operation) -> Node:
    kind, kernel, strides, pads, exclusive = (
        op[name] for name in ("pooling_type", "ksize", "strides", "paddings", "exclusive")
    )
    if op["global_pooling"]:
        return layers.pool2d(op.variable(), pool_type=kind, global_pooling=True)
    extra = [after - before for before, after in zip(pads[::2], pads[1::2])] if len(pads) == 4 else [0, 0]
    rounds_up = op["ceil_mode"]
    if len(pads) == 4 and not any(extra):
        pads = pads[::2]
    elif any(extra) and extra == [stride - 1 for stride in strides] and (kind == "max" or exclusive) and not rounds_up:
        pads, rounds_up = pads[::2], True
    window = {"pool_stride": _short(strides), "pool_padding": _short(pads), "ceil_mode": rounds_up}
    return call("pool2d", op.variable(), _short(kernel), kind, **window, exclusive=exclusive or not any(pads))


@rule("batch_norm")
def batch_norm(op: Operation) -> Node:
    """Stored statistics are for tests. In training they follow the batches."""
    op.seen.add("momentum")
    x, epsilon = op.variable(), op["epsilon"]
    mean, variance = op.parameter("Mean", "mean"), op.parameter("Variance", "variance")
    if epsilon > _MOST_EPSILON:  # in other units, the same result needs a smaller one
        require(mean.is_constant and variance.is_constant, f"Fluid takes no epsilon above {_MOST_EPSILON}")
        unit = plain(math.sqrt(_MOST_EPSILON / epsilon))
        x, epsilon = layers.scale(x, unit), _MOST_EPSILON
        mean.values, variance.values = mean.values * unit, variance.values * unit**2
    return call(
        "batch_norm",
        x,
        is_test=IsTest() if op["use_global_stats"] | op["is_test"] else False,
        epsilon=epsilon,
        param_attr=op.parameter("Scale", "scale"),
        bias_attr=op.parameter("Bias", "offset"),
        moving_mean_name=NameOf(mean),
        moving_variance_name=NameOf(variance),
    )


@rule("prelu")
def prelu(op: Operation) -> Node:
    require(op["mode"] != "element", "a slope for each element is not converted")
    return layers.prelu(
        op.variable(), op["mode"], op.parameter("Alpha", "slope", [1] if op["mode"] == "all" else [1, -1, 1, 1])
    )


@rule("dropout")
def dropout(op: Operation) -> Node:
    scaling = op["dropout_implementation"]
    return call("dropout", op.variable(), op["dropout_prob"], is_test=op["is_test"], dropout_implementation=scaling)


@rule("lookup_table_v2")
def embedding(op: Operation) -> Node:
    table, ids = op.parameter("W", "weights"), layers.unsqueeze(op.variable("Ids"), [len(op.shape("Ids"))])
    return layers.embedding(ids, list(table.values.shape), param_attr=table)


@rule("one_hot_v2")
def one_hot(op: Operation) -> Node:
    depth = measured(op.sizes("depth_tensor")[0]) if "depth_tensor" in op.operands else op["depth"]
    ids = layers.unsqueeze(op.variable(), [len(op.shape("X"))])
    return call("one_hot", ids, depth, allow_out_of_range=op["allow_out_of_range"])


@rule("reshape2")
def reshape(op: Operation) -> Node:
    """Fluid works out no -1 while the batch is unknown, so sizes that do not vary are written out."""
    x, shape = op.variable(), []
    for axis, (size, result) in enumerate(
        zip(op.sizes("Shape") if "Shape" in op.operands else op["shape"], op.shape("Out"))
    ):
        shape.append(0 if size == SizeOf(x, axis) else result if size == -1 and result else size)
    unknown = [size for size in shape if isinstance(size, SizeOf) or size == -1]
    return layers.reshape(x, [-1 if [size] == unknown else measured(size) for size in shape])


@rule("headrace_scalar")
def scalar(op: Operation) -> Node:
    """Fluid has no tensor without axes."""
    return op.variable() if op.shape("X") == [1] else layers.reshape(op.variable(), [1])


@rule("crop_tensor")
def crop(op: Operation) -> Node:
    shape = op.sizes("Shape") if "Shape" in op.operands else op["shape"]
    return layers.crop_tensor(op.variable(), list(map(measured, shape)), op["offsets"])


@rule("equal not_equal greater_than greater_equal less_than less_equal")
def comparison(op: Operation) -> Node:
    """Fluid's gives wrong answers unless the first operand has the shape of the result."""
    x, y = op.variable("X"), op.variable("Y")
    whole = x if op.shape("X") == op.shape("Out") else layers.elementwise_add(x, layers.zeros_like(y))
    return call(op.op.type, whole, y)


@rule("sum")
def total(op: Operation) -> Node:
    terms = op.variables()
    return layers.elementwise_add(*terms) if len(terms) == 2 else layers.sums(terms)


@rule("concat")
def concat(op: Operation) -> Node:
    parts, axis = op.variables(), op["axis"]
    return parts[0] if len(parts) == 1 else call("concat", parts, axis=axis)


@rule("stack")
def stack(op: Operation) -> Node:
    return call("stack", op.variables(), axis=op["axis"])


@rule("split")
def split(op: Operation) -> list[Node]:
    count, x, parts, axis = len(op.op.output_names()), op.variable(), op["sections"] or op["num"], op["axis"]
    if isinstance(parts, list) and (size := op.shape("X")[axis]):
        parts = [size - sum(parts) - 1 if part == -1 else part for part in parts]
    return [x] if count == 1 else _items(layers.split(x, parts, dim=axis), count)


@rule("cast")
def cast(op: Operation) -> Node:
    op.seen.add("in_dtype")
    return layers.cast(op.variable(), NUMPY_TYPES[VarType(op["out_dtype"])].name)


@rule("reduce_sum reduce_mean reduce_max reduce_min reduce_prod")
def reduction(op: Operation) -> Node:
    """Fluid's gives wrong answers for a list of all the axes."""
    is_total = op["reduce_all"] | (len(op["dim"]) == len(op.shape("X")))
    return call(op.op.type, op.variable(), dim=None if is_total else op["dim"], keep_dim=op["keep_dim"])


@rule("arg_max arg_min")
def position_of_extreme(op: Operation) -> Node:
    places = call(op.op.type.replace("_", ""), op.variable(), axis=op["axis"])
    return layers.unsqueeze(places, [op["axis"]]) if op["keepdims"] and len(op.shape("X")) > 1 else places


@rule("top_k")
def top_k(op: Operation) -> list[Node]:
    return _items(layers.topk(op.variable(), op["k"]), 2)


@rule("argsort")
def argsort(op: Operation) -> list[Node]:
    return _items(call("argsort", op.variable(), axis=op["axis"], descending=op["descending"]), 2)


@rule("range")
def counting(op: Operation) -> Node:
    """The layers emit it for sizes alone."""
    return layers.range(*(op.variable(slot) for slot in ("Start", "End", "Step")), "int32")


@rule("norm")
def unit_length(op: Operation) -> list[Node | None]:
    return [None, layers.l2_normalize(op.variable(), op["axis"], op["epsilon"])]


@rule("nearest_interp bilinear_interp")
def resize(op: Operation) -> Node:
    op.seen.add("interp_method")
    size: Any = [op["out_h"], op["out_w"]]
    if "OutSize" in op.operands:
        sizes = as_sizes(op.operand("OutSize"))
        size = op.variable("OutSize") if sizes is None else list(map(measured, sizes))
    return call(f"resize_{op.op.type.removesuffix('_interp')}", op.variable(), size, align_corners=op["align_corners"])


@rule("roi_pool")
def roi_pool(op: Operation) -> Node:
    keywords = {name: op[name] for name in ("pooled_height", "pooled_width", "spatial_scale")}
    return layers.roi_pool(op.variable(), op.variable("ROIs"), **keywords, rois_lod=op.variable("RoisLod"))


@rule("prior_box")
def prior_box(op: Operation) -> list[Node]:
    names = "min_sizes", "aspect_ratios", "flip", "clip", "offset", "min_max_aspect_ratios_order"
    keywords = {name: op[name] for name in names} | {"max_sizes": op["max_sizes"] or None}
    keywords |= {"variance": op["variances"], "steps": [op["step_w"], op["step_h"]]}
    return _items(call("prior_box", op.variable("Input"), op.variable("Image"), **keywords), 2)


@rule("box_coder")
def box_coder(op: Operation) -> Node:
    return layers.box_coder(op.variable("PriorBox"), [1.0] * 4, op.variable("TargetBox"), op["code_type"])


@rule("softmax_with_cross_entropy")
def softmax_loss(op: Operation) -> list[Node | None]:
    keywords = {name: op[name] for name in ("soft_label", "ignore_index", "axis")}
    return [None, call(op.op.type, op.variable("Logits"), op.variable("Label"), **keywords)]
