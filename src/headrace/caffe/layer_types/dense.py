"""Layers that are a matrix of weights."""

import math

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.graph import require


def flattened(x: Tensor, axis: int) -> Tensor:
    """With one axis in the place of those from `axis` on."""
    return x if x.rank == axis + 1 else x.reshape(*[0] * axis, -1)


@layer_type("InnerProduct")
def inner_product(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.inner_product_param
    axis = x.axis(given.axis)
    require(given.num_output > 0, "needs a num_output")
    shape = given.num_output, math.prod(x.shape[axis:])
    weights = layer.weight(shape[::-1] if given.transpose else shape, given.weight_filler)
    top = (flattened(x, axis) if axis else x.reshape(1, -1)).then("matmul", weights, transpose_Y=not given.transpose)
    if given.bias_term:
        top += layer.weight(shape[:1], given.bias_filler)
    return top if axis else top.reshape(-1)


@layer_type("Embed")
def embed(layer: LayerEmitter, ids: Tensor) -> Tensor:
    given = layer.spec.embed_param
    require(min(given.input_dim, given.num_output) > 0, "needs an input_dim and a num_output")
    top = layer.weight((given.input_dim, given.num_output), given.weight_filler).then("lookup_table_v2", ids.to_index())
    return top + layer.weight((given.num_output,), given.bias_filler) if given.bias_term else top


@layer_type("Parameter", bottoms=0)
def parameter(layer: LayerEmitter) -> Tensor:
    return layer.weight(tuple(layer.spec.parameter_param.shape.dim))
