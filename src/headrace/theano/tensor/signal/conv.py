"""Convolution of plain images, which have no channels."""

from typing import Any

from headrace.theano.problems import problem
from headrace.theano.tensor.nnet import conv
from headrace.theano.tensor.shapes import dimshuffle
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    **kargs: Any,
) -> TensorVariable:
    """Each operand is a matrix or a stack of them, which gives the result an axis. The shapes have no effect."""
    operands = [as_tensor_variable(input), as_tensor_variable(filters)]
    for each in operands:
        if each.ndim not in (2, 3):
            raise problem(
                TypeError, f"signal.conv2d takes tensors of 2 or 3 axes, got a {each.type}", "see nnet.conv2d"
            )
    x, w = (dimshuffle(each, (0, "x", 1, 2) if each.ndim == 3 else ("x", "x", 0, 1)) for each in operands)
    out = conv.conv2d(x, w, border_mode=border_mode, subsample=subsample, **kargs)
    return dimshuffle(out, [*(at for at, each in enumerate(operands) if each.ndim == 3), 2, 3])
