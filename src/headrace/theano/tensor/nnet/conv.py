"""`conv2d` as it was before Theano 0.8."""

from typing import Any

from headrace.theano.tensor.nnet.abstract_conv import require_only_hints
from headrace.theano.tensor.nnet.geometry import Geometry
from headrace.theano.tensor.var import TensorVariable


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    **kargs: Any,
) -> TensorVariable:
    """The two shapes have no effect."""
    require_only_hints(kargs)
    return Geometry.of(2, border_mode, subsample).convolve(input, filters)
