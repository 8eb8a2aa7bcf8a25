"""The sigmoid and its relatives."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply
from headrace.theano.tensor.elemwise import cast, clip, sigmoid, softplus
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable, constant

__all__ = ["hard_sigmoid", "sigmoid", "softplus", "ultra_fast_sigmoid"]


def _floating(given: Any) -> TensorVariable:
    x = as_tensor_variable(given)
    return cast(x, upcast(x.dtype, "float32"))


def hard_sigmoid(x: Any) -> TensorVariable:
    x = _floating(x)
    return clip(x * constant(0.2, dtype=x.dtype) + 0.5, 0, 1)


def _ultra_fast_sigmoid(x: Value) -> Value:
    half = g.absolute(x) / 2
    outer = g.where(half >= 3, 0.99505475368673, 0.935409070603099 + 0.0458812946797165 * (half - 1.7))
    size = g.where(half < 1.7, 1.5 * half / (1 + half), outer)
    out = (1 + g.where(x < 0, -size, size)) / 2
    return g.where(g.equal(x, 0), 0.5 + 0.375 * x, out)  # where `absolute` has no slope


def ultra_fast_sigmoid(x: Any) -> TensorVariable:
    """Theano's approximation in three pieces. Here it is no faster than `sigmoid`."""
    x = _floating(x)
    return apply(_ultra_fast_sigmoid, [x], x.dtype, x.broadcastable)
