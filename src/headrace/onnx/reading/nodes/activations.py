"""Activation functions, and those along an axis."""

from collections.abc import Callable

import numpy as np

from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.reductions import reduced
from headrace.onnx.reading.tensors import Tensor, constant

converts("Relu")(lambda x: emit("relu", x))
converts("Sigmoid")(lambda x: emit("sigmoid", x))
converts("Softplus")(lambda x: emit("softplus", x))
converts("Softsign")(lambda x: emit("softsign", x))
converts("HardSwish")(lambda x: emit("hard_swish", x))
converts("Mish")(lambda x: emit("mish", x))
converts("Elu")(lambda x, *, alpha=1.0: emit("elu", x, alpha=alpha))
converts("Swish")(lambda x, *, alpha=1.0: emit("swish", x, beta=alpha))
converts("ThresholdedRelu")(lambda x, *, alpha=1.0: emit("thresholded_relu", x, threshold=alpha))
converts("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: emit("hard_sigmoid", x, slope=alpha, offset=beta))
converts("Selu")(lambda x, *, alpha=1.67326319, gamma=1.05070102: emit("selu", x, alpha=alpha, scale=gamma))


@converts("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"approximate must be none or tanh, got {approximate!r}")
    return emit("gelu", x, approximate=approximate == "tanh")


@converts("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    """Fluid's is the larger of its two lines."""
    return emit("leaky_relu", x, alpha=alpha) if alpha <= 1 else prelu(x, constant(alpha, x.dtype))


@converts("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    sizes = (1,) * (x.rank - slope.rank) + slope.shape
    if x.rank == len(sizes) == 4 and sizes == (1, x.shape[1], 1, 1):
        return emit("prelu", x, s.reshape(slope, [-1]), mode="channel")
    return a.where(a.less(x, 0), a.multiply(x, slope), x)


@converts("Clip")
def clip(x: Tensor, min: a.Number | None = None, max: a.Number | None = None) -> Tensor:
    low, high = (each if each is None else s.scalar(a.as_tensor(each, x.dtype)) for each in (min, max))
    if x.dtype == "float32" and low and high and low.array is not None and high.array is not None:
        least, most = float(low.array), float(high.array)
        if -np.inf < least < most < np.inf:
            return emit("relu6", x) if (least, most) == (0, 6) else emit("clip", x, min=least, max=most)
    x = a.maximum(x, low) if low else x
    return a.minimum(x, high) if high else x


def _along_an_axis(op_type: str) -> Callable[[Callable[[Tensor, int], Tensor]], None]:
    def register(function: Callable[[Tensor, int], Tensor]) -> None:
        @converts(op_type)
        def convert(x: Tensor, *, axis: int | None = None, version: int) -> Tensor:
            """Before opset 13, the axis is joined with all that follow it."""
            axis = s.axis_of((1 if version < 13 else -1) if axis is None else axis, x.rank)
            if version >= 13 or all(size == 1 for size in x.shape[axis + 1 :]):
                return function(x, axis)
            sizes = s.extents(x)
            return s.reshape(function(s.reshape(x, [*sizes[:axis], s.volume(sizes[axis:])]), axis), sizes)

    return register


@_along_an_axis("Softmax")
def _softmax(x: Tensor, axis: int) -> Tensor:
    return emit("softmax", x, axis=axis)


@_along_an_axis("LogSoftmax")
def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The largest term of the sum is 1, and is left out so that the logarithm of a near certainty keeps its digits."""
    shifted = a.subtract(x, reduced("reduce_max", x, [axis]))
    is_largest = a.cast(a.at_least(shifted, 0), x.dtype)
    ties = a.subtract(reduced("reduce_sum", is_largest, [axis]), 1)
    others = reduced("reduce_sum", a.subtract(emit("exp", shifted), is_largest), [axis])
    return a.subtract(shifted, emit("log1p", a.add(others, ties)))


@_along_an_axis("Hardmax")
def _hardmax(x: Tensor, axis: int) -> Tensor:
    first = emit("arg_max", x, axis=axis, keepdims=True)
    return a.cast(a.equal(s.positions(s.extent(x, axis), axis, x.rank), first), x.dtype)
