"""Products with a logarithm, which are 0 where the factor is."""

from typing import Any

from headrace.theano.tensor.elemwise import eq, le, log, switch
from headrace.theano.tensor.var import TensorVariable


def xlogy0(x: Any, y: Any) -> TensorVariable:
    return x * log(switch(eq(x, 0) & le(y, 0), 1, y))


def xlogx(x: Any) -> TensorVariable:
    return xlogy0(x, x)
