"""Layers that combine blobs, or a blob and a weight, element by element; and Reduction."""

from functools import reduce

from headrace.caffe.definitions import MANY, LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.requirements import require_alike
from headrace.graph import require
from headrace.program.caffe.schema import Message, enum_name


@layer_type("Eltwise", bottoms=(2, MANY))
def eltwise(layer: LayerEmitter, *bottoms: Tensor) -> Tensor:
    given = layer.spec.eltwise_param
    operation, factors = enum_name(given, "operation"), given.coeff or [1] * len(bottoms)
    require_alike(bottoms)
    require(len(factors) == len(bottoms), "needs one coeff for each bottom, or none")
    require(operation != "PROD" or not given.coeff, "takes coeff only for a sum")
    if operation == "MAX":  # of equal ones, the gradient goes to the second, then to the first, then in order
        return reduce(lambda best, x: x.at_least(best), bottoms[2:], bottoms[0].at_least(bottoms[1]))
    if operation == "PROD":
        return reduce(Tensor.__mul__, bottoms)
    return layer.total([x * factor for x, factor in zip(bottoms, factors)])


def _learned_shape(x: Tensor, given: Message) -> tuple[int, ...]:
    if given.num_axes == 0:
        return ()
    axis = x.axis(given.axis)
    require(-1 <= given.num_axes <= x.rank - axis, f"{list(x.shape)} has no {given.num_axes} axes from axis {axis}")
    return x.shape[axis:][: None if given.num_axes == -1 else given.num_axes]


def _along(op_type: str, x: Tensor, y: Tensor, axis: int) -> Tensor:
    axis = x.axis(axis) if y.rank else -1
    fits = not y.rank or x.shape[axis : axis + y.rank] == y.shape
    require(fits, f"cannot place {y.name} {list(y.shape)} at axis {axis} of {x.name} {list(x.shape)}")
    return x.then(op_type, y, axis=axis)


@layer_type("Scale", bottoms=(1, 2))
def scale(layer: LayerEmitter, x: Tensor, factors: Tensor | None = None) -> Tensor:
    given = layer.spec.scale_param
    factors = factors or layer.weight(_learned_shape(x, given), given.filler if given.HasField("filler") else 1.0)
    top = _along("elementwise_mul", x, factors, given.axis)
    if not given.bias_term:
        return top
    return _along("elementwise_add", top, layer.weight(factors.shape, given.bias_filler), given.axis)


@layer_type("Bias", bottoms=(1, 2))
def bias(layer: LayerEmitter, x: Tensor, terms: Tensor | None = None) -> Tensor:
    given = layer.spec.bias_param
    return _along("elementwise_add", x, terms or layer.weight(_learned_shape(x, given), given.filler), given.axis)


@layer_type("Reduction")
def reduction(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.reduction_param
    operation, axis = enum_name(given, "operation"), x.axis(given.axis)
    terms = x.then("abs") if operation == "ASUM" else x.then("square") if operation == "SUMSQ" else x
    top = terms.then("reduce_mean" if operation == "MEAN" else "reduce_sum", dim=list(range(axis, x.rank)))
    top = top.affine(given.coeff)
    return top if axis else top.reshape()
