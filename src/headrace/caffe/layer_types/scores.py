"""Layers that rank scores. Of equal scores, the later one ranks higher."""

import numpy as np

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.losses import Predictions
from headrace.graph import require


@layer_type("Accuracy", bottoms=2, tops=(1, 2))
def accuracy(layer: LayerEmitter, x: Tensor, labels: Tensor) -> list[Tensor]:
    """A second top gets the accuracy of each class."""
    given = layer.spec.accuracy_param
    found = Predictions(x, labels, given.axis, given)
    found.rows = found.rows.with_gradient_of(None)
    count = layer.fixed(x)[found.axis]
    require(given.top_k <= count, f"top_k is {given.top_k}, but there are only {count} classes")
    own, classes = found.of_label(found.rows), layer.constant(np.arange(count)[np.newaxis])
    is_ahead = found.rows.test("greater_than", own)
    is_ahead += found.rows.test("equal", own) * classes.test("greater_than", found.labels)
    is_number = own.test("equal", own)
    hits = is_ahead.sum([1], keep=True).test("less_than", given.top_k) * is_number * found.weights
    members = classes.test("equal", found.labels) * found.weights
    overall = (hits.sum() / found.weights.sum().at_least(1)).reshape()
    return [overall, (members * hits).sum([0]) / members.sum([0]).at_least(1)]


@layer_type("ArgMax")
def arg_max(layer: LayerEmitter, x: Tensor) -> Tensor:
    given, has_axis = layer.spec.argmax_param, layer.spec.argmax_param.HasField("axis")
    axis = x.axis(given.axis) if has_axis else 1
    scores = (x if has_axis else x.reshape(0, -1)).with_gradient_of(None)
    require(1 <= given.top_k <= scores.shape[axis], f"top_k must be from 1 to {scores.shape[axis]}, got {given.top_k}")
    backwards = scores.then("reverse", axis=[axis])
    if given.top_k == 1:
        values = scores.then("reduce_max", dim=[axis], keep_dim=True)
        places = backwards.then("arg_max", axis=axis, keepdims=True)
    else:
        order = [
            axis if other == scores.rank - 1 else scores.rank - 1 if other == axis else other
            for other in range(scores.rank)
        ]
        best = layer.outputs("top_k", backwards.transpose(order), k=given.top_k)
        values, places = (each.transpose(order) for each in best)
    places = scores.count(axis, axis + 1) - 1 - places.to_float()
    if has_axis:
        return values if given.out_max_val else places
    top = layer.op("concat", [places, values], axis=1) if given.out_max_val else places
    return top.reshape(0, -1, given.top_k, *[1] * (x.rank - 3))
