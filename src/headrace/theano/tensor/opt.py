"""The operations that scripts take from Theano's optimizer. There are no rewrites here to register with."""

from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.shapes import stack
from headrace.theano.tensor.type import dtype_name
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable, constant


def _assert(x: Value, *conditions: Value, message: str) -> Value:
    for condition in conditions:
        x = g.check(x, g.cast(condition, g.BOOL), message.replace("{", "{{").replace("}", "}}"))
    return x


class Assert:
    """Gives its first input, and fails if any element of that is computed while a condition is false."""

    def __init__(self, msg: str = "an assertion failed") -> None:
        self.msg = msg

    def __call__(self, value: Any, *conds: Any) -> TensorVariable:
        value, conditions = as_tensor_variable(value), list(map(as_tensor_variable, conds))
        if any(each.ndim for each in conditions):
            raise problem(TypeError, "an assertion's conditions must be scalars", "use all()")
        return apply(_assert, [value, *conditions], value.dtype, value.broadcastable, message=str(self.msg))


class MakeVector:
    def __init__(self, dtype: str = "int64") -> None:
        self.dtype = dtype_name(dtype)

    def __call__(self, *inputs: Any) -> TensorVariable:
        scalars = list(map(as_tensor_variable, inputs))
        for each in scalars:
            if each.ndim or not np.can_cast(each.dtype, self.dtype):
                raise problem(TypeError, f"a vector of {self.dtype} cannot hold {each}, which is a {each.type}")
        return stack([cast(each, self.dtype) for each in scalars]) if scalars else constant([], dtype=self.dtype)


assert_ = assert_op = Assert()
make_vector = MakeVector()
