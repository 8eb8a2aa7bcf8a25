"""Softmax and its logarithm, along the last axis."""

from collections.abc import Sequence
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.gof.graph import Variable
from headrace.theano.lowering.traced import apply, made_by
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.shapes import shape_padleft
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def _shifted(x: Value) -> Value:
    return x - g.stop_gradient(g.reduce_max(x, [-1], keep=True))


def _softmax(x: Value) -> Value:
    weights = g.exp(_shifted(x))
    out = weights / g.reduce_sum(weights, [-1], keep=True)
    return g.with_gradient(out, [x, out], _softmax_gradient)


def _softmax_gradient(cotangent: Value, x: Value, out: Value) -> Sequence[Value | None]:
    return (cotangent - g.reduce_sum(cotangent * out, [-1], keep=True)) * out, None


def _logsoftmax(x: Value) -> Value:
    shifted = _shifted(x)
    return shifted - g.log(g.reduce_sum(g.exp(shifted), [-1], keep=True))


def _rows(c: Any) -> TensorVariable:
    """As in Theano, a vector becomes a matrix of one row."""
    x = as_tensor_variable(c)
    if not x.ndim:
        raise problem(ValueError, f"softmax needs a vector or a matrix, but {x} is a scalar")
    return cast(shape_padleft(x) if x.ndim == 1 else x, upcast(x.dtype, "float32"))


def softmax(c: Any) -> TensorVariable:
    x = _rows(c)
    return apply(_softmax, [x], x.dtype, x.broadcastable)


def logsoftmax(c: Any) -> TensorVariable:
    x = _rows(c)
    return apply(_logsoftmax, [x], x.dtype, x.broadcastable)


def logits_of(variable: Variable) -> Any:
    """None unless it is a softmax."""
    return node.inputs[0] if (node := made_by(variable, _softmax)) else None
