"""All that a new operator needs. The test puts this file in `headrace/ops/`."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ints


@operator(
    "X -> Out",
    gradient="X Out@GRAD -> X@GRAD",
    samples=[Sample(floats(3, 5), gain=2.0).against(lambda x: x * np.tanh(2 * x))],
    rejects=[(Sample(ints(3)), "needs floats")],
)
def headrace_toy(x: Value, *, gain: float = 1.0) -> Value:
    g.require(x.dtype.kind == "f", f"needs floats, got {x}")
    return x * g.tanh(x * gain)
