"""Pooling as it was spelt before Theano 0.8."""

from typing import Any

from headrace.theano.tensor.signal.pool import Pool, pool_2d
from headrace.theano.tensor.signal.pool import max_pool_2d_same_size as max_pool_2d_same_size
from headrace.theano.tensor.var import TensorVariable


def max_pool_2d(
    input: Any, ds: Any, ignore_border: bool | None = None, st: Any = None, padding: Any = (0, 0), mode: str = "max"
) -> TensorVariable:
    return pool_2d(input, ds, ignore_border, st, padding, mode)


class DownsampleFactorMax:
    out_shape = staticmethod(Pool.out_shape)

    def __init__(
        self, ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = (0, 0), mode: str = "max"
    ) -> None:
        self.ds, self.ignore_border, self.st, self.padding, self.mode = ds, ignore_border, st, padding, mode

    def __call__(self, x: Any) -> TensorVariable:
        return pool_2d(x, self.ds, self.ignore_border, self.st, self.padding, self.mode)
