"""Copying, casting, scaling and adding tensors of any dtype."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.reductions import identity
from headrace.ops.binary import power
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.gradients import attribute, gradient_op
from headrace.ops.requirements import require_alike
from headrace.ops.samples import Sample, bools, exactly, floats, ints
from headrace.ops.selected_rows import added, densified, full_shape, merge_selected_rows, on_values
from headrace.ops.values import SelectedRows
from headrace.program.desc import OpDesc, VarType

GradientOf = Callable[[str], str]


def _back_through(op: OpDesc, gradient_of: GradientOf, op_type: str, **attrs: float) -> list[OpDesc]:
    """Apply `op_type` to the gradient of Out, once for the gradient of each variable in X."""
    cotangent = gradient_of(op.outputs["Out"][0])
    return [made for x in op.inputs["X"] for made in gradient_op(op, op_type, [cotangent], gradient_of(x), **attrs)]


def _number(attribute: float, given: Value | None, like: Value) -> Value:
    """The one element of `given`, or else the attribute, in the dtype of `like`."""
    if given is None:
        return g.as_value(attribute, like.dtype)
    g.require(g.sizes_equal(given.size, 1), f"needs one number, got {given}")
    return g.cast(g.reshape(given, ()), like.dtype)


@operator("X -> Out", samples=[Sample(floats(3, 2)), Sample(ints(4))])
def assign(x: Value | SelectedRows) -> Value | SelectedRows:
    return x


@assign.gradient_ops
def _assign_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    return _back_through(op, gradient_of, "assign")


@operator(
    "X -> Out",
    ignores="in_dtype",
    samples=[
        Sample(floats(5, 3), in_dtype=VarType.FP32, out_dtype=VarType.FP64),
        Sample(floats(5, 3, dtype="float64"), in_dtype=VarType.FP64, out_dtype=VarType.FP32),
        Sample(floats(9, low=-5, high=5), in_dtype=VarType.FP32, out_dtype=VarType.INT64),
        Sample(exactly([0.5, 0, -2]), in_dtype=VarType.FP32, out_dtype=VarType.BOOL),
        Sample(bools(7), in_dtype=VarType.BOOL, out_dtype=VarType.FP32),
        Sample(ints(7, high=256, dtype="uint8"), in_dtype=VarType.UINT8, out_dtype=VarType.INT32),
    ],
    rejects=[(Sample(floats(2), in_dtype=VarType.FP32, out_dtype=VarType.FP16), "float16 is not supported")],
)
def cast(x: Value, *, out_dtype: int) -> Value:
    return g.cast(x, element_type(out_dtype))


@cast.gradient_ops
def _cast_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    return _back_through(
        op, gradient_of, "cast", in_dtype=attribute(op, "out_dtype"), out_dtype=attribute(op, "in_dtype")
    )


@operator(
    "X ScaleTensor? -> Out",
    samples=[
        Sample(floats(5, 3), scale=2.5, bias=-1),
        Sample(floats(2, 3), exactly([-1.5]), bias=2),
        Sample(floats(4), scale=-3, bias=0.5, bias_after_scale=False),
        Sample(ints(6, low=-9), scale=2.5, bias=1.7),
    ],
)
def scale(
    x: Value | SelectedRows,
    given: Value | None = None,
    *,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
) -> Value | SelectedRows:
    """For integers, `scale` and `bias` lose their fractions first."""

    def scaled(x: Value) -> Value:
        return x * _number(scale, given, x)

    if bias == 0:
        return x if scale == 1 and given is None else on_values(scaled, x, linear=True)
    return on_values(lambda x: scaled(x) + bias if bias_after_scale else scaled(x + bias), x)


@scale.gradient_ops
def _scale_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    made = _back_through(op, gradient_of, "scale", scale=attribute(op, "scale"))
    if made and op.inputs.get("ScaleTensor"):
        made[0].inputs["ScaleTensor"] = list(op.inputs["ScaleTensor"])
    return made


@operator(
    "X Y -> Out",
    samples=[Sample(floats(5, 3), floats(5, 3))],
    rejects=[(Sample(floats(2, 3), floats(3)), "must have the same shape")],
)
def minus(x: Value, y: Value) -> Value:
    require_alike(x, y)
    return x - y


@minus.gradient_ops
def _minus_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    negated = gradient_op(op, "scale", [gradient_of(op.outputs["Out"][0])], gradient_of(op.inputs["Y"][0]), scale=-1)
    return _back_through(op, gradient_of, "scale") + negated


@operator(
    "X[] -> Out",
    type="sum",
    samples=[Sample([floats(5, 3)] * 3), Sample([floats(4)]), Sample([ints(2, 3)] * 2)],
    rejects=[(Sample([floats(2, 3), floats(1, 3)]), "must have the same shape")],
)
def add_all(xs: list[Value | SelectedRows]) -> Value | SelectedRows:
    """The sum is selected rows only if every term is."""
    first, *others = map(full_shape, xs)
    for shape in others:
        g.require(
            g.shapes_equal(first, shape), f"the terms must have the same shape, got {list(first)} and {list(shape)}"
        )
    dense, sparse = [x for x in xs if isinstance(x, Value)], [x for x in xs if isinstance(x, SelectedRows)]
    if not dense:
        return added(sparse)
    return reduce(Value.__add__, [*dense, densified(added(sparse))] if sparse else dense)


@add_all.gradient_ops
def _sum_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    return _back_through(op, gradient_of, "scale")


@operator(
    "X -> Out",
    samples=[Sample(floats(1), step=2.5).against(lambda x: x + 2.5), Sample(ints(1, 1), step=1.7)],
    rejects=[(Sample(floats(2)), "needs one element")],
)
def increment(x: Value, *, step: float = 1.0) -> Value:
    g.require(g.sizes_equal(x.size, 1), f"needs one element, got {x}")
    return x + step


@increment.gradient_ops
def _increment_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    return _back_through(op, gradient_of, "assign")


@operator("X -> Out", samples=[Sample(floats(5, 3)), Sample(exactly([-2, 0, 3]))])
def sign(x: Value) -> Value:
    return g.where(g.equal(x, x), g.sign(x), x)


@sign.gradient_ops
def _sign_gradient(op: OpDesc, gradient_of: GradientOf) -> list[OpDesc]:
    return _back_through(op, gradient_of, "scale", scale=0)


def clamp(x: Value, low: float, high: float) -> Value:
    """`x` within the limits. The gradient passes only strictly between them."""
    g.require(low <= high, f"the lower limit {low} is above the upper limit {high}")
    return g.minimum(g.maximum(x, low), high)


@operator(
    "X Min? Max? -> Out",
    gradient="Max? Min? Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 3), min=-0.5, max=0.3),
        Sample(exactly([0, 1, 2, np.nan]), min=0, max=2),
        Sample(floats(9), exactly([-0.5]), exactly([0.3]), min=0, max=1),
        Sample(floats(9), None, exactly([0.3]), min=0, max=1),
    ],
    rejects=[
        (Sample(floats(2), min=1, max=0), "1.0 is above the upper limit 0.0"),
        (Sample(floats(2), exactly([2]), min=0, max=1), "2.0 is above the upper limit"),
    ],
)
def clip(
    x: Value | SelectedRows, lower: Value | None = None, upper: Value | None = None, *, min: float, max: float
) -> Value | SelectedRows:
    def clipped(x: Value) -> Value:
        least = identity("maximum", x.dtype) if min == -np.inf else min  # integers have no infinity
        most = identity("minimum", x.dtype) if max == np.inf else max
        if lower is None and upper is None:
            return clamp(x, least, most)
        low, high = _number(least, lower, x), _number(most, upper, x)
        low = g.check(low, ~(low > high), "the lower limit {value} is above the upper limit")
        return g.minimum(g.maximum(x, low), high)

    return on_values(clipped, merge_selected_rows(x))


@operator(
    "X FactorTensor? -> Out",
    type="pow",
    gradient="FactorTensor? Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 3, low=0.2, high=3), factor=-1.5),
        Sample(floats(7), factor=2),
        Sample(floats(7, low=0.2), exactly([2.5])),
        Sample(floats(7), factor=3),
        Sample(ints(7, low=-5), factor=3),
    ],
)
def raise_to(x: Value, given: Value | None = None, *, factor: float = 1.0) -> Value:
    return x * x if factor == 2 and given is None else power(x, _number(factor, given, x))
